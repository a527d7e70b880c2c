# shellcheck shell=sh disable=SC2154
# The functions that a script needs once its pipelines are rewritten. `a | b` becomes:
#
#   { { STAGE(a) | STAGE(b); } 8>&1 | _sortie_status 2 all 1; } 9>&1
#   STAGE(a) = { _sortie_begin 1 2; ( _sortie_enter && :; a ); _sortie_end; }
#
# Stages report on descriptor 8, and the last stage prints to 9. Those two digits are replaced by descriptors that the
# script doesn't use, so they must appear nowhere else in this code. The lines are joined into one, so that the script
# keeps its line numbers.

# STAGE COUNT: runs in the wrapper, a subshell that outlives its stage and holds the stage's pipes.
_sortie_begin() {
    _sortie_code=$? _sortie_options=$- _sortie_stage=$1 _sortie_writer='' _sortie_pid=''
    _sortie_quieten
    # Each wrapper sends its pid to the next wrapper, ahead of the data.
    [ "$1" = 1 ] || command read -r _sortie_writer
    if [ "$1" = "$2" ]; then
        exec >&9
    else
        IFS=' ' command read -r _sortie_pid _sortie_rest </proc/self/stat
        command echo "$_sortie_pid"
    fi
}

_sortie_quieten() {
    set +ex
    # shellcheck disable=SC3047
    [ -z "${BASH_VERSION-}" ] || trap - ERR
}

# Gives the stage the options and the `$?` that it would have had.
_sortie_enter() {
    exec 8>&- 9>&-
    case $_sortie_options in *e*) set -e ;; esac
    case $_sortie_options in *x*) set -x ;; esac
    return "$_sortie_code"
}

# A program that ignores SIGPIPE fails with a status of its own when it loses its reader. To tell that from a real
# failure, keep reading briefly. A writer that ends during that time never lost its reader.
_sortie_end() {
    command echo "$_sortie_stage $?" >&8
    exec 9<&0 </dev/null >/dev/null 2>&1
    _sortie_is_my_input "/proc/$_sortie_writer/fd/1" || exit 0
    set +f
    PATH=/usr/bin:/bin:$PATH _sortie_patience=100
    unset -f head kill sed sleep
    for _sortie_process in /proc/*; do
        # The stage may have left a daemon that is still reading.
        ! _sortie_is_my_input "$_sortie_process/fd/0" || exit 0
        # A writer that ignores SIGPIPE runs until its next write anyway. Other writers, such as tail, watch the pipe.
        if _sortie_is_my_input "$_sortie_process/fd/1" && _sortie_ignores_sigpipe; then
            _sortie_patience=2000000000
        fi
    done
    _sortie_discard 1 "$_sortie_patience" || exit 0
    _sortie_discard 65536 100
    command echo "unread $((_sortie_stage - 1))" >&8
}

_sortie_is_my_input() {
    # shellcheck disable=SC3013
    [ "$1" -ef /proc/self/fd/9 ]
}

_sortie_ignores_sigpipe() {
    _sortie_mask=$(sed -n 's/^SigIgn:.*\(....\)$/\1/p' "$_sortie_process/status")
    [ $((0x0$_sortie_mask >> 12 & 1)) = 1 ]
}

# BYTES POLLS: fails if neither BYTES bytes nor the end of the input came in time. A hundred polls take a second.
_sortie_discard() {
    head -c "$1" <&9 &
    _sortie_polls=0
    while kill -0 $! && _sortie_is_my_input "/proc/$_sortie_writer/fd/1" && [ "$_sortie_polls" -lt "$2" ]; do
        _sortie_polls=$((_sortie_polls + 1))
        if [ "$_sortie_polls" -le 100 ]; then sleep 0.01; else sleep 0.2 || sleep 1; fi
    done
    ! kill -s KILL $!
}

# COUNT RULE LINE: exits with the highest status of the stages, ignoring those that only lost their reader. A wrapper
# reports before it closes its pipes, so the order of the reports shows which stage ended first.
_sortie_status() {
    _sortie_seen=' ' _sortie_worst=0 _sortie_missing=$1 _sortie_last=0
    while IFS=' ' command read -r _sortie_stage _sortie_code; do
        _sortie_seen="$_sortie_seen$_sortie_stage:$_sortie_code "
        [ "$_sortie_stage" != unread ] || continue
        _sortie_missing=$((_sortie_missing - 1))
        _sortie_require "$_sortie_code"
        [ "$_sortie_stage" != "$1" ] || _sortie_last=$_sortie_code
        case $_sortie_seen in
        *" unread:$_sortie_stage "*) continue ;;
        *" $((_sortie_stage + 1)):"*) [ "$_sortie_code" != 141 ] || continue ;;
        esac
        [ "$_sortie_code" -le "$_sortie_worst" ] || _sortie_worst=$_sortie_code _sortie_failed=$_sortie_stage
    done
    [ "$_sortie_missing" = 0 ] || exit 137
    [ "$_sortie_worst" != "$_sortie_last" ] || exit "$_sortie_last"
    # The shell ignores -e only in a condition.
    (set -e; false; :)
    case $2:$?:$_sortie_last in
    last:* | last_if_tested:0:*) exit "$_sortie_last" ;;
    all_must_agree:*:0) _sortie_explain "$3"; command kill -s USR2 $$ ;;
    *:1:*) [ "$_sortie_worst" = 127 ] || _sortie_explain "$3" ;;
    esac
    exit "$_sortie_worst"
}

# LINE: says which stage failed, because a stage such as grep fails silently.
_sortie_explain() {
    command echo "sortie: line $1: stage $_sortie_failed of the pipeline exited with code $_sortie_worst; to allow that, write { STAGE || true; }" >&2
}

_sortie_begin_guard() {
    _sortie_guard=yes
    trap 'exit 127' USR1
    trap 'exit 126' USR2
}

# STATUS: ends a guard if a command could not be run, however the guard would handle that status.
_sortie_require() {
    case $_sortie_guard$1 in yes126 | yes127) command kill -s USR1 $$ ;; esac
}

# For `command -v` and `type`, which say "no" with 127 in some shells.
_sortie_look_up() {
    "$@" || return 1
}
