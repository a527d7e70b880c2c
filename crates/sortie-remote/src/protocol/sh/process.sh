# shellcheck shell=sh disable=SC2154
# Finds and ends processes. A process is identified by its pid and start time, because pids are reused.

# PID: sets _pid, _parent, _group, _session and _born. Fails if it is gone or a zombie.
_stat() {
    read -r _line <"/proc/$1/stat" || return
    _pid=${_line%% *}
    # shellcheck disable=SC2086
    set -- ${_line##*) }
    [ $# -ge 20 ] || return
    _parent=$2 _group=$3 _session=$4 _born=${20}
    # A live process whose first thread has ended also shows as a zombie.
    [ "$1" != Z ] || [ "${18}" -gt 1 ]
}

# Sets _pid and _born for the calling subshell, whose $$ is still the lane's.
_identify() {
    # This runs for every step. A process name without spaces needs none of _stat's patterns, which are slow in dash.
    read -r _pid _x _state _x _x _x _x _x _x _x _x _x _x _x _x _x _x _x _x _x _x _born _x </proc/self/stat &&
        [ "$_state" = R ] && return
    _stat self || { _pid=$(exec /bin/sh -c 'echo "$PPID"') _born=0; }
}

# PID BORN
_alive() {
    if [ -r "/proc/$1/stat" ]; then
        _stat "$1" && [ "$_born" = "$2" ]
    else
        # There is no /proc, or it hides other users' processes.
        _error=$(kill -0 "$1" 2>&1) || case $_error in *ermitted*) ;; *) false ;; esac
    fi
}

# SINCE: prints the pid, parent, group, session and start time of each process that started at SINCE or later.
_processes() {
    if [ -r /proc/self/stat ]; then
        for _entry in /proc/[0-9]*; do
            _stat "${_entry#/proc/}" && [ "$_born" -ge "$1" ] &&
                echo "$_pid:$_parent:$_group:$_session:$_born"
        done
    else
        ps -A -o pid= -o ppid= -o pgid= -o stat= | while read -r _pid _parent _group _state; do
            case $_state in Z*) ;; *) echo "$_pid:$_parent:$_group:$_group:0" ;; esac
        done
    fi
}

# TAG: prints the environment's path for each process of _rows that has the tag.
_find_tag() {
    set -- -l -F "SORTIE_STEP=$1" /dev/null
    for _row in $_rows; do set -- "$@" "/proc/${_row%%:*}/environ"; done
    # Some greps stop at a NUL unless given -z, and others don't know -z.
    grep -z "$@" || grep "$@"
}

# LEADER BORN TAG: sets _tree to the step's live processes, each as " PID:BORN:GROUP ". These are the processes found
# earlier, those in the step's session or with its tag, and their descendants.
_find_tree() {
    _known=" $1:$2: $_tree" _tree=' ' _leader=$1
    # A pid is not reused while a session of that number has members.
    if _stat "$1" && [ "$_born" != "$2" ]; then _leader=''; fi
    _rows=$(_processes "$2")
    if [ -z "$_rows" ] && [ ! -r /proc/self/stat ] && { kill -0 "-$1" || kill -0 "$1"; }; then
        _rows=$1:0:$1:$1:0
    fi
    _tagged=$(_find_tag "$3")
    _before=''
    while [ "$_tree" != "$_before" ]; do
        _before=$_tree
        for _row in $_rows; do
            IFS=:
            # shellcheck disable=SC2086
            set -- $_row
            unset IFS
            case $_tree in *" $1:"*) continue ;; esac
            case "$_known| $_leader |$_tagged" in
            *" $1:$5:"* | *"| $4 |"* | *"/$1/"*) ;;
            *) case $_tree in *" $2:"*) ;; *) continue ;; esac ;;
            esac
            _tree="$_tree$1:$5:$3 "
        done
    done
}

# SIGNAL: signals the leader's whole group in one call, so that no member can fork and escape.
_signal_tree() {
    _reached=''
    # BusyBox rejects `--` after it has sent the signal, and dash needs `--` after `-s`.
    case $_tree in *":$_leader "*) kill "-$1" "-$_leader" && _reached=$_leader ;; esac
    for _member in $_tree; do
        [ "${_member##*:}" = "$_reached" ] || kill -s "$1" "${_member%%:*}"
    done
}

# LEADER BORN TAG: sends TERM, and KILL three seconds later. Returns 1 if any process survives.
_kill_tree() {
    _tree='' _sleeps=0 _kills=0
    while _find_tree "$@"; [ "$_tree" != ' ' ]; do
        # Searching is slow on a busy host, so elapsed time counts too, if the host has a clock.
        _clock
        if [ "$_sleeps" -eq 0 ]; then
            _signal_tree TERM
            _signal_tree CONT
            _since=$((${_now%.*} + 1))
        elif [ "$_sleeps" -ge 30 ] || [ "${_now%.*}" -ge $((_since + 3)) ]; then
            [ "$_kills" -lt 50 ] || return 1
            _kills=$((_kills + 1))
            _signal_tree KILL
        fi
        if sleep 0.1; then _sleeps=$((_sleeps + 1)); else sleep 1; _sleeps=$((_sleeps + 10)); fi
    done
}
