# shellcheck shell=sh disable=SC2154
# What one lane does with another lane's spool: query, check, poll, kill and remove.

# Someone else may have made a folder of the same name after ours was removed.
_ours() {
    # shellcheck disable=SC3067
    [ -d "$1" ] && [ ! -L "$1" ] && [ -O "$1" ]
}

_read_record() {
    _max=0 _step_process='' _ended='' _result='' _killed='' _swept='' _o_noted=0 _e_noted=0
    while read -r _word _rest; do
        case $_word in
        began) _max=$_rest ;;
        pid) _step_process=$_rest ;;
        ended) _ended=1 ;;
        size-o) _o_noted=$_rest ;;
        size-e) _e_noted=$_rest ;;
        result) _result=$_rest ;;
        killed) _killed=$_rest ;;
        swept) _swept=$_rest ;;
        esac
    done <"$_base"
    [ ! -L "$_base.result" ] || _result=$(readlink "$_base.result")
}

# SPOOL ID BOOT LANE_PID LANE_BORN: reports a step's state or result.
_ask() {
    _base=$1/$2
    if ! _ours "$1"; then
        _say unknown gone
        return
    fi
    # The lane is checked first, because a dead lane can write nothing more.
    _lane_lives=''
    [ "$3" = "$_boot" ] && _alive "$4" "$5" && _lane_lives=1
    if [ ! -e "$_base" ] && [ ! -L "$_base" ]; then
        # A power cut loses recent files, including claims.
        if [ "$3" != "$_boot" ] || [ "$_boot" = - ]; then
            _say unknown rebooted
            return
        fi
        # The old lane may still hold the request, so this claims the id first.
        if ! ln -s never "$_base" && [ ! -e "$_base" ] && [ ! -L "$_base" ]; then
            if [ -z "$_lane_lives" ] && [ -e "$1/intact" ]; then _say never; else _say unknown full; fi
            return
        fi
    fi
    if [ ! -L "$_base" ]; then
        _answer "$3"
    elif [ -e "$1/intact" ]; then
        _say never
    else
        _say unknown gone
    fi
}

# BOOT: reports the state or result of a step that was claimed.
# shellcheck disable=SC2086
_answer() {
    _read_record
    if [ "$1" = "$_boot" ] && [ -n "$_killed" ] && [ -z "$_swept" ] && _alive $_killed; then
        _say running
    elif [ "$_result" = streamed ]; then
        _say unknown streamed
    elif [ -n "$_result" ]; then
        [ -z "$_killed" ] || [ -n "$_swept" ] || _read_record
        [ "$1" = "$_boot" ] || _check_output_size $_result
        _say finished "$_max" "${_killed:+killed}${_swept:+$_swept}"
        _send o 0
        _send e 0
        _say exit "$_result"
    elif [ "$1" != "$_boot" ]; then
        _say unknown rebooted
    elif [ "$_swept" = 1 ]; then
        _say unknown unkillable
    elif [ -n "$_step_process" ] && _alive $_step_process; then
        _say running
    elif [ -n "$_lane_lives" ]; then
        # The lane is about to start the step, or to record its result.
        _say between
    else
        _say unknown died
    fi
}

# RESULT...: a power cut may have kept the record and lost the end of the output.
_check_output_size() {
    _o=$6 _e=$7
    [ "$(_stored_size o)" -ge "$_o_noted" ] || _o=lost
    [ "$(_stored_size e)" -ge "$_e_noted" ] || _e=lost
    _result="$1 $2 $3 $4 $5 $_o $_e"
}

# SPOOL ID: says whether a step may be running. A step that has removed its record counts as running.
_check() {
    _base=$1/$2
    if ! _ours "$1" || [ ! -f "$_base" ]; then
        _say running
        return
    fi
    _read_record
    # shellcheck disable=SC2086
    if [ -n "$_step_process" ] && [ -z "$_result" ]; then _check_process $_step_process; else _say idle; fi
}

# SPOOL ID BOOT: says how far a step has got. Unlike _ask, it claims nothing.
_activity() {
    if [ "$3" != "$_boot" ] || ! _ours "$1"; then
        _say idle
    elif [ -f "$1/$2" ]; then
        _check "$1" "$2"
    elif [ -e "$1/intact" ] && [ "$_boot" != - ]; then
        _say unstarted
    else
        _say idle
    fi
}

# PID BORN
_check_process() {
    if _alive "$@"; then _say running; else _say idle; fi
}

# SPOOL ID STDOUT_OFFSET STDERR_OFFSET: sends what a running step has printed since.
_peek() {
    _base=$1/$2
    if _ours "$1"; then
        _send o "$3"
        _send e "$4"
    fi
    _say idle
}

# SPOOL CHAIN: the requests of that chain that have not started never will.
_stop() {
    if _ours "$1" && true >"$1/stop.$2"; then _say idle; else _say failed; fi
}

# SPOOL ID TAG: kills a step by its record.
_kill() {
    _base=$1/$2 _round=0 _step_process='' _ended=''
    while _ours "$1" && [ ! -L "$_base" ] && [ "$_round" -lt 100 ]; do
        _read_record
        [ -z "$_step_process$_ended$_result" ] || break
        _round=$((_round + 1))
        _sleep 0.05
    done
    if [ -z "$_step_process" ] || [ -n "$_ended" ]; then
        _say spared
        return
    fi
    echo "killed $_lane_pid $_lane_born" >>"$_base"
    # shellcheck disable=SC2086
    _kill_tree $_step_process "$3"
    _status=$?
    echo "swept $_status" >>"$_base"
    _say swept "$_status"
}

# PID BORN TAG: kills a step that has no record.
_kill_streamed() {
    if _alive "$1" "$2"; then
        _kill_tree "$@"
        _say swept $?
    else
        _say spared
    fi
}

# PREFIX...: removes this user's spools whose paths start with a prefix.
_remove() {
    _count=$#
    for _prefix; do
        for _entry in "$_prefix"*; do
            ! _ours "$_entry" || set -- "$@" "$_entry"
        done
    done
    shift "$_count"
    if [ $# -eq 0 ] || rm -rf "$@" || rm -rf "$@"; then _say idle; else _say failed; fi
}
