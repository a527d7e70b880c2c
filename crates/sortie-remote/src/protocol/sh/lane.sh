# shellcheck shell=sh disable=SC2154
# A lane: a shell that reads requests from stdin and runs each step as a child.
#
# The files of this folder are sent as one script, without indentation and whole-line comments. Every name starts with
# an underscore, to avoid clashes with the environment that steps inherit. A function's comment starts with its
# arguments, in capitals. BORN is a process's start time.
#
# Descriptors: 3 wakes the lane, 4 leads to the controller, 5 carries a program's text,
# 6 how a step ended, 7 and 8 a step's stdout and stderr, and 9 leads to the drainers, or from
# a step to its watchdog.
# What runs in the background closes them with exec: after `f 4>&-` the shell keeps a copy.
#
# A request sets _id, _tag, _chain, _ok, _max, _timeout, _via, _text, _input, _locks and _probe, defines _start, and
# calls _run. It is wrapped in braces, so that an incomplete request does nothing.

_say() {
    printf '%s %s\n' "$_marker" "$*" >&4
}

_sleep() {
    sleep "$1" || sleep 1
}

# Copies stdin to descriptor 5. Under eval or $( ), `5<&0` crashes a bash 5.2 whose script is stdin.
_copy_stdin() {
    if [ -n "${BASH_VERSION-}" ]; then exec 5>&0; else exec 5<&0; fi
}

_clock() {
    read -r _now _rest </proc/uptime || _now=0
}

# MARKER [SPOOL_NAME FOLDER...]
_open() {
    _marker=$1 _spool='' _broken='' _ticking='' _awake='' _o_pid=''
    exec 4>&1 >/dev/null 2>&1
    _had_locale=${LC_ALL+1} _locale=${LC_ALL-}
    export LC_ALL=C
    # An ignored signal would stay ignored in steps, but a caught signal is reset.
    trap : HUP PIPE
    _setsid=$(command -v setsid) || trap : TERM
    # shellcheck disable=SC2164
    [ -x . ] || cd || cd /
    read -r _boot </proc/sys/kernel/random/boot_id || _boot=$(sysctl -n kern.boottime | tr -cd 0-9)
    : "${_boot:=-}"
    _identify
    _lane_pid=$$ _lane_born=$_born
    _check_fence
    # shellcheck disable=SC2086
    _raise_fences $_fenced
    shift
    [ $# -eq 0 ] || _make_spool "$@"
    _say ready "$_boot" "$_lane_pid" "$_lane_born" "$_spool"
}

# NAME FOLDER...: the name is random and used once, so a spool is never shared or made again.
_make_spool() {
    _name=$1
    shift
    for _folder; do
        case $_folder in /*) ;; *) continue ;; esac
        _spool=$_folder/$_name
        mkdir -m 700 "$_spool" || continue
        if printf 1 >"$_spool/intact"; then
            _retire_earlier
            return
        fi
        rm -rf "$_spool"
    done
    _spool=''
}

# A request to a lane that the controller has given up may still be on its way. A step is stopped by its claim, but a
# subshell has none. A spool's name ends in -EPOCH.RANDOM, and the epoch changes when a lane is given up.
_retire_earlier() {
    for _entry in "${_spool%-*}"-*; do
        if [ "${_entry%.*}" != "${_spool%.*}" ] && _ours "$_entry"; then true >"$_entry/retired"; fi
    done
}

# BYTES: reads and runs a long request. Some shells read their input a byte at a time; head does not.
_bulk() {
    _say feed || exit
    eval "$(head -c "$1")"
}

_run() {
    if [ "$_chain" = "$_broken" ] || { [ -n "$_spool" ] && [ -e "$_spool/stop.$_chain" ]; }; then
        _drop
        return
    fi
    # This write fails once the connection is gone, which drops the requests that were sent ahead.
    _say start || exit
    _record=''
    _clock
    _began=$_now
    if [ "$_via" = subshell ]; then
        _run_in_subshell
        return
    fi
    _claim
    case $? in
    0) _run_spooled ;;
    1) _drop ;;
    2) _run_streamed ;;
    *) _say unwritable; exit ;;
    esac
}

# Drops the rest of the chain, unless `_ending` is a success.
_judge() {
    case "$_ok" in *" ${_ending%% *} "*) ;; *) _broken=$_chain ;; esac
    case ${_ending#* } in 0*) ;; *) _broken=$_chain ;; esac
}

# Runs a script that leaves no daemon, so its output can go straight to the controller. It starts no program to do so.
_run_in_subshell() {
    if [ -n "$_spool" ] && { [ -e "$_spool/retired" ] || [ ! -d "$_spool" ]; }; then
        _drop
        return
    fi
    _say at o 0
    _errors=$(_supervise _launch 7>&4 8>&1 >/dev/null; printf '\n%s' "$_ending")
    _ending=${_errors##*"$_newline"}
    _judge
    printf '%s at e 0\n%s%s exit %s none none\n' "$_marker" "${_errors%"$_newline"*}" "$_marker" "$_ending" >&4 || exit
}

_drop() {
    _broken=$_chain
    _say dropped || exit
}

# Returns 0 if the step can be spooled, 1 if its id is taken, and 2 if it must be streamed. Returns 3 if the step must
# not run, because the spool would still say that it never started.
_claim() {
    [ -n "$_spool" ] || return 2
    _base=$_spool/$_id
    set -C
    printf 'began %s\n' "$_max" >"$_base"
    _status=$?
    set +C
    if [ "$_status" -eq 0 ]; then
        _prepare_output && return
        return 2
    fi
    if [ -L "$_base" ] || [ -s "$_base" ]; then
        return 1
    fi
    [ -e "$_base" ] || rm -f "$_spool/intact" || return 3
    return 2
}

# Adds a line to the step's record. Without a record, the line goes to the controller.
_note() {
    if [ -n "$_record" ]; then
        printf '%s\n' "$*" >>"$_record"
    else
        _say "$@"
    fi
}

_run_spooled() {
    _record=$_base
    _open_output
    _supervise _launch
    _note ended
    _close_output
    _note_size o "$_o" "$_o_size"
    _note_size e "$_e" "$_e_size"
    _result="$_ending $_o $_e"
    # A short symbolic link needs no disk block, so it works on a full disk.
    _note result "$_result" || ln -s "$_result" "$_base.result"
    _judge
    _send_short o "$_o_size" || _send o 0
    _send_short e "$_e_size" || _send e 0
    # A probe's output is never requested again, and it may hold a private file.
    [ "$_probe" = 0 ] || [ "$_o $_e" = 'none none' ] || _erase
    _say exit "$_result" || exit
}

# Runs a step without a spool. A daemon may go on writing to the controller, so the lane can't be reused.
_run_streamed() {
    _say streamed
    _stop_drainers
    {
        {
            _supervise _launch
            _end_mark >&7
            _end_mark >&8
            _say exit "$_ending" some some
        } 8>&1 >/dev/null | { _copy_stdin; _forward _send_hex & }
    } 7>&1 | { _copy_stdin; _forward _send_raw & }
    [ -z "$_spool" ] || ln -s streamed "$_base.result"
    exec cat
}

# Runs a request with no record, on the lane's own streams.
# BYTES: how much of the lane's input is the request's; all of it if empty.
_transfer() {
    _record=''
    _say start || exit
    _say streamed
    _say feed
    case $1 in
    '') _relay; exec cat ;;
    0) _relay </dev/null ;;
    *) head -c "$1" | { _relay; cat; } ;;
    esac
    _say idle || exit
}

_relay() {
    _clock
    _began=$_now
    _ending=$({ { _supervise _launch_fed 7>&4; echo "$_ending" >&6; } 8>&1 >/dev/null | _send_hex; } 6>&1)
    _say exit "$_ending" none none
}
