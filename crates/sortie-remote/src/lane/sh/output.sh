# shellcheck shell=sh disable=SC2154
# Keeping a step's output within bounds, and sending it.
#
# A stream is kept in segments, each named by its offset plus _origin, so that names sort.
# The first segment stays, and the last two. All but the last hold at least half of _max.
_origin=1000000000000000

# Makes what _open_output needs, whose failure would end the lane.
_prepare_output() {
    if [ "$_via" = lane ]; then
        true >"$_base.o.$_origin" && true >"$_base.e.$_origin"
    elif [ -z "$_awake" ]; then
        mkfifo "$_spool/wake" "$_spool/o" "$_spool/e" && exec 3<>"$_spool/wake" && _awake=1
    else
        { [ -p "$_spool/o" ] && [ -p "$_spool/e" ]; } || mkfifo "$_spool/o" "$_spool/e"
    fi
}

# A simple command prints little and leaves no daemon, so it writes straight to the spool.
_open_output() {
    if [ "$_via" = lane ]; then
        exec 7>>"$_base.o.$_origin" 8>>"$_base.e.$_origin"
        return
    fi
    _drain o &
    _o_pid=$!
    _drain e &
    _e_pid=$!
    exec 7>"$_spool/o" 8>"$_spool/e"
}

# Sets _o and _e to none, some or lost.
_close_output() {
    exec 7>&- 8>&-
    _o='' _e=''
    [ "$_via" = lane ] || _settle
    _judge o "$_o"
    _o=$_state
    _judge e "$_e"
    _e=$_state
}

# STREAM: copies it to segments, then tells the lane how that ended.
_drain() {
    trap '' HUP
    exec <"$_spool/$1" 4>&-
    cd / || :
    _at=$_origin _older=''
    while :; do
        _state=''
        [ ! -e "$_base.end" ] || _state=held
        # Unlike head, dd writes each read at once and never reads more than it writes.
        if ! _reads=$(dd bs=65536 count=16 2>&1 >>"$_base.$1.$_at"); then
            _state=lost
            break
        fi
        _reads=${_reads%% records in*}
        [ $((${_reads##*[!0-9+]})) -eq 16 ] || _state=closed
        [ -z "$_state" ] || break
        _size=$(($(wc -c <"$_base.$1.$_at") + 0))
        if [ $((_size * 2)) -gt "$_max" ] && [ ! -e "$_base.end" ]; then
            [ -z "$_older" ] || rm -f "$_base.$1.$_older"
            [ "$_at" = "$_origin" ] || _older=$_at
            _at=$((_at + _size))
        fi
    done
    echo "$_id $1 $_state" >&3
    # A daemon's writes must go on succeeding.
    [ "$_state" = closed ] || exec cat 3>&-
}

# Waits until all that the step wrote is in the spool. Sets _o and _e to the drainers' states.
# The streams usually close at once. If a daemon holds one, a mark shows where the step ended.
_settle() {
    _pause=0.2 _ticks=0
    # One timer serves many quick steps, so the first tick may be an earlier step's.
    [ -z "$_ticking" ] || _ticks=-1
    while [ -z "$_o" ] || [ -z "$_e" ]; do
        if [ -z "$_ticking" ]; then
            _ticking=1
            { trap '' HUP; exec 4>&-; _nap "$_pause"; echo tick >&3; } &
        fi
        read -r _who _stream _state <&3
        case "$_who $_stream" in
        "$_id o") _o=$_state ;;
        "$_id e") _e=$_state ;;
        'tick ')
            _ticking='' _ticks=$((_ticks + 1))
            [ "$_ticks" -gt 0 ] || continue
            _pause=0.02
            [ -n "$_o" ] || _o=$(_look_for_end o "$_o_pid")
            [ -n "$_e" ] || _e=$(_look_for_end e "$_e_pid")
            ;;
        esac
    done
    if [ "$_o $_e" = 'closed closed' ]; then
        wait "$_o_pid" "$_e_pid"
    else
        rm -f "$_spool/o" "$_spool/e"
    fi
}

# STREAM DRAINER: writes the end mark at the first tick; prints a state once there is one.
_look_for_end() {
    if [ "$_ticks" -eq 1 ]; then
        true >"$_base.end"
        [ -p "$_spool/$1" ] || return
        { exec 1<>"$_spool/$1" 4>&-; _end_mark; } &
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

# STREAM STATE
_judge() {
    if [ "$2" = lost ] || [ ! -e "$_base.$1.$_origin" ]; then
        _state=lost
    elif [ -s "$_base.$1.$_origin" ]; then
        _state=some
    else
        _state=none
    fi
}

# STREAM OFFSET: sends what the spool has from there on.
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
