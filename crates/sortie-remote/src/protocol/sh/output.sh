# shellcheck shell=sh disable=SC2154
# Keeps a step's output within its limit, and sends it.
#
# A stream is kept in segments. Each is named by its offset plus _origin, so that the names sort. Only the first segment
# and the last two are kept. All but the last hold at least half of _max. A drainer is a background process that copies
# one stream from a FIFO to its segments.
_origin=1000000000000000
_newline='
'

# Makes what _open_output needs, because a failure in _open_output would end the lane.
_prepare_output() {
    # Overwritten, since some filesystems sync a file that was truncated.
    echo "$_id $_max" 1<>"$_spool/next" && { _have_drainers || _start_drainers; }
}

_have_drainers() {
    [ -n "$_o_pid" ] && _has_drainer o "$_o_pid" && _has_drainer e "$_e_pid"
}

# STREAM PID: checks the drainer's descriptors, because kill -0 also succeeds for a zombie.
_has_drainer() {
    [ -p "$_spool/$1" ] || return
    if [ -d /proc/self/fd ]; then [ -p "/proc/$2/fd/6" ]; else kill -0 "$2"; fi
}

# The drainers serve one step after another, until the lane closes descriptor 9.
_start_drainers() {
    _stop_drainers
    set -- "$_spool/go" "$_spool/o" "$_spool/e" "$_spool/o.dd" "$_spool/e.dd"
    if [ -z "$_awake" ]; then
        mkfifo "$_spool/wake" "$@" && exec 3<>"$_spool/wake" && _awake=1 || return
    else
        rm -f "$@" && mkfifo "$@" || return
    fi
    exec 9<>"$_spool/go"
    exec 5<"$_spool/go"
    _drainer o &
    _o_pid=$!
    _drainer e &
    _e_pid=$!
    exec 5<&-
}

_stop_drainers() {
    exec 9>&-
    _o_pid=''
}

_open_output() {
    # Each drainer reads one byte. Neither reads again before the step has run.
    printf '\n\n' >&9
    # Opening a FIFO waits for its drainer. BusyBox stops waiting when any child ends, so this retries.
    for _round in 1 2 3 4 5 6 7 8; do command exec 7>"$_spool/o" && break; done || exit
    for _round in 1 2 3 4 5 6 7 8; do command exec 8>"$_spool/e" && break; done || exit
}

# Sets _o and _e to none, some or lost, and _o_size and _e_size where they are known.
_close_output() {
    exec 7>&- 8>&-
    _o='' _e='' _o_size='' _e_size=''
    _wait_for_drainers
    _stream_state o "$_o"
    _o=$_state
    _stream_state e "$_e"
    _e=$_state
}

# STREAM: drains the stream for each step, and tells the lane how it ended.
_drainer() {
    trap '' HUP
    exec 4>&- 9>&- 6<>"$_spool/$1.dd"
    cd / || :
    while read -r _rest <&5; do
        read -r _id _max <"$_spool/next"
        _base=$_spool/$_id
        exec <"$_spool/$1"
        _drain "$1"
        # The FIFO is closed before the lane is told, so that the lane's next open waits for this drainer.
        [ "$_state" != closed ] || exec </dev/null
        [ "$_at" = "$_origin" ] || _size=''
        echo "$_id $1 $_state $_size" >&3
        # A daemon's writes must go on succeeding.
        [ "$_state" = closed ] || exec cat 3>&- 5>&- 6>&-
    done
}

# STREAM: copies stdin to segments. Sets _state, and _size to that of the last one if it is known.
_drain() {
    _at=$_origin _older='' _size=0
    while :; do
        _state=''
        [ ! -e "$_base.end" ] || _state=held
        # Unlike head, dd writes each read at once and never reads more than it writes.
        if ! dd bs=65536 count=16 2>&6 >>"$_base.$1.$_at"; then
            _state=lost
            return
        fi
        _read_counts
        _size=${_bytes:+$((_size + ${_bytes:-0}))}
        [ "$_reads" -eq 16 ] || _state=closed
        [ -z "$_state" ] || return
        [ -n "$_size" ] || _size=$(($(wc -c <"$_base.$1.$_at") + 0))
        if [ $((_size * 2)) -gt "$_max" ] && [ ! -e "$_base.end" ]; then
            [ -z "$_older" ] || rm -f "$_base.$1.$_older"
            [ "$_at" = "$_origin" ] || _older=$_at
            _at=$((_at + _size)) _size=0
        fi
    done
}

# Sets _reads and _bytes from dd's report. Some versions of dd don't count bytes. The report comes through a FIFO
# because `$(dd)` costs a fork, whereas a plain command costs a vfork.
_read_counts() {
    echo . >&6
    _reads=0 _bytes=''
    while read -r _count _unit _rest <&6 && [ "$_count" != . ]; do
        case "$_unit $_rest" in
        'records in') _reads=$((${_count##*[!0-9+]})) ;;
        byte*) _bytes=$_count ;;
        esac
    done
}

# Waits until all that the step wrote is in the spool. Sets _o and _e to the drainers' states. The streams usually close
# at once. If a daemon holds a stream open, a mark shows where the step ended.
_wait_for_drainers() {
    _pause=0.2 _ticks=0
    # One timer serves many quick steps, so the first tick may be an earlier step's.
    [ -z "$_ticking" ] || _ticks=-1
    while [ -z "$_o" ] || [ -z "$_e" ]; do
        if [ -z "$_ticking" ]; then
            _ticking=1
            { trap '' HUP; exec 4>&- 9>&-; _sleep "$_pause"; echo tick >&3; } &
        fi
        read -r _who _stream _state _size <&3
        case "$_who $_stream" in
        "$_id o") _o=$_state _o_size=$_size ;;
        "$_id e") _e=$_state _e_size=$_size ;;
        'tick ')
            _ticking='' _ticks=$((_ticks + 1))
            [ "$_ticks" -gt 0 ] || continue
            _pause=0.02
            [ -n "$_o" ] || _o=$(_look_for_end o "$_o_pid")
            [ -n "$_e" ] || _e=$(_look_for_end e "$_e_pid")
            ;;
        esac
    done
    # A daemon's output, or an end mark that is not written yet, must not reach the next step.
    if [ "$_o $_e" != 'closed closed' ] || [ "$_ticks" -gt 0 ]; then _stop_drainers; fi
}

# STREAM DRAINER: writes the end mark at the first tick. Later, prints the stream's state once it is known.
_look_for_end() {
    if [ "$_ticks" -eq 1 ]; then
        true >"$_base.end"
        [ -p "$_spool/$1" ] || return
        { exec 1<>"$_spool/$1" 4>&- 9>&-; _end_mark; } &
    elif [ ! -e "$_base.end" ] || [ ! -p "$_spool/$1" ]; then
        echo lost
    elif grep -q -F "sortie-end-$_tag" "$_base.$1".*; then
        echo held
    elif ! kill -0 "$2" && [ "$_ticks" -gt 3 ]; then
        echo lost
    fi
}

_end_mark() {
    printf '\001sortie-end-%s\001' "$_tag"
}

# STREAM DRAINER_STATE: sets _state to none, some or lost.
_stream_state() {
    if [ "$2" = lost ] || [ ! -e "$_base.$1.$_origin" ]; then
        _state=lost
    elif [ -s "$_base.$1.$_origin" ]; then
        _state=some
    else
        _state=none
    fi
}

# STREAM STATE SIZE: records how much the spool holds, since it is not synced.
_note_size() {
    [ "$2" != some ] || _note "size-$1" "${3:-$(_stored_size "$1")}"
}

_stored_size() {
    echo $(($(cat "$_base.$1".* | wc -c) + 0))
}

# STREAM SIZE: sends the whole of a short stream without starting cat. Fails if it sent nothing.
_send_short() {
    [ "${2:-0}" -gt 0 ] && [ "$2" -le 1024 ] || return
    _kept='' _line=''
    while IFS= read -r _line; do _kept=$_kept$_line$_newline; done <"$_base.$1.$_origin"
    _kept=$_kept$_line
    # A shell drops the bytes that it can't hold.
    [ "${#_kept}" -eq "$2" ] || return
    printf '%s at %s 0\n%s' "$_marker" "$1" "$_kept" >&4 || :
}

# STREAM OFFSET: sends what the spool holds from that offset on.
_send() {
    [ -s "$_base.$1.$_origin" ] || return 0
    for _file in "$_base.$1".*; do
        _at=$((${_file##*.} - _origin))
        if [ "$2" -gt "$_at" ]; then
            _say at "$1" "$2"
            tail -c "+$(($2 - _at + 1))" "$_file" >&4
        else
            _say at "$1" "$_at"
            cat "$_file" >&4
        fi
    done
}

# Empties the step's segments without starting a program.
_erase() {
    for _file in "$_base".[oe].*; do
        [ ! -s "$_file" ] || true >"$_file"
    done
}

# SPOOL ID
_erase_output() {
    _base=$1/$2
    for _file in "$_base".[oe].*; do
        # Whatever a daemon of the step prints later must be discarded too.
        if _ours "$1" && [ -f "$_file" ]; then ln -sf /dev/null "$_file" || true >"$_file"; fi
    done
    _say idle
}

# SENDER: sends descriptor 5 for as long as the controller listens, and then discards it.
_forward() {
    trap '' HUP PIPE
    exec <&5 5<&- 7>&-
    "$1"
    exec cat 4>&-
}

_send_raw() {
    cat >&4
}

# Sends stdin in frames so short that they can't mix with raw output.
_send_hex() {
    while dd bs=65536 count=1 | od -A n -v -t x1 | _send_lines; do :; done
}

_send_lines() {
    _status=1
    while read -r _line; do
        [ -n "$_line" ] || continue
        _say hex "$_line" || return
        _status=0
    done
    return "$_status"
}
