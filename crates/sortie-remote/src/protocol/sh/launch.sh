# shellcheck shell=sh disable=SC2154
# Starts a step, and enforces its timeout.

# LAUNCHER: runs the step in the foreground, where it inherits no ignored signal.
# Sets _ending to: status, whether it timed out, whether processes survived that, start, end.
_supervise() {
    _path=/dev/fd/5
    if [ "$_via" = file ]; then
        if [ -n "$_record" ] && printf %b "$_text" >"$_base.run"; then
            _path=$_base.run
        else
            _via=pipe
        fi
    fi
    if [ -n "$_timeout" ]; then
        # The step's side and the watchdog each print their variables, in either order.
        _parts=$({ { "$1" 9>&1 >/dev/null; echo "_status=$?" >&6; } | _watchdog; } 6>&1)
        _status=137 _timed_out=0 _survivors=0
        eval "$_parts"
    else
        "$1"
        _status=$? _timed_out=0 _survivors=0
    fi
    [ -z "$_locks" ] || _leave_locks
    [ "$_via" != file ] || rm -f "$_path"
    _clock
    _ending="$_status $_timed_out $_survivors $_began $_now"
}

# Kills the step when it times out. It reads the step's process from stdin, which ends when the step does.
_watchdog() {
    trap '' HUP
    exec 4>&- 7>&- 8>&- 9>&-
    _copy_stdin
    read -r _step_process _step_born || return
    # Some versions of sleep accept only whole seconds.
    case $_timeout in *.*) sleep 0.0 || _timeout=$((${_timeout%.*} + 1)) ;; esac
    sleep "$_timeout" 6>&- &
    _sleeper=$!
    { read -r _rest <&5; kill -s KILL "$_sleeper"; } 6>&- &
    _canceller=$!
    wait "$_sleeper" || return
    kill -s KILL "$_canceller"
    _kill_tree "$_step_process" "$_step_born" "$_tag"
    echo "_timed_out=1 _survivors=$?" >&6
    # The lane is stuck waiting for a step that can't be killed, so the result is recorded for a second lane to find.
    if [ -n "$_record" ] && _alive "$_step_process" "$_step_born"; then
        _clock
        _stream_state o ''
        _o=$_state
        _stream_state e ''
        _note result 137 1 1 "$_began" "$_now" "$_o" "$_state"
    fi
}

_launch() {
    if [ "$_via" = pipe ]; then
        _feed "$_text" | { _copy_stdin; _launch_with_input; }
    else
        _launch_with_input
    fi
}

_launch_with_input() {
    if [ -n "$_input" ]; then
        _feed "$_input" | (_exec_step)
    else
        (_exec_step) </dev/null
    fi
}

# Like _launch, but the step reads the caller's stdin.
_launch_fed() {
    if [ "$_via" = pipe ]; then
        (_copy_stdin; exec 3<&5; _feed "$_text" | (_copy_stdin; exec <&3; _exec_step))
    else
        (_exec_step)
    fi
}

# Writes in the background, so that a daemon which holds the pipe without reading it blocks nothing.
_feed() {
    exec 3>&- 4>&- 5>&- 6>&- 7>&- 8>&- 9>&- </dev/null
    printf %b "$1" &
}

# Turns this subshell into the step.
_exec_step() {
    _identify
    _note pid "$_pid" "$_born"
    [ -z "$_timeout" ] || echo "$_pid $_born" >&9
    [ -z "$_locks" ] || _join_locks "$_pid" "$_born"
    if [ -n "$_had_locale" ]; then LC_ALL=$_locale; else unset LC_ALL; fi
    exec >&7 2>&8 3>&- 4>&- 6>&- 7>&- 8>&- 9>&-
    export SORTIE_STEP="$_tag"
    _start
}

# STATUS MESSAGE
_fail() {
    printf 'sortie: %s\n' "$2" >&2
    exit "$1"
}

_enter() {
    [ -d "$1" ] || _fail 126 "the working directory $1 does not exist"
    cd "$1" 2>/dev/null || _fail 126 "no permission to enter the working directory $1"
}

_need() {
    command -v -- "$1" >/dev/null || [ -e "$1" ] || _fail 127 "$1: not found"
}
