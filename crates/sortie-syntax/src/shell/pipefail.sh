# shellcheck shell=sh disable=SC2154
# What a script needs once its pipelines are rewritten. `a | b` becomes:
#
#   { { STAGE(a) | STAGE(b); } 8>&1 | _sortie_status 2; } 9>&1
#   STAGE(a) = { _sortie_begin 1 2; ( _sortie_enter && :; a ); _sortie_end; }
#
# Stages report on descriptor 8, and the last one prints to 9. Those two digits are replaced by
# descriptors that the script doesn't use, so they mean nothing else here. The lines are joined into
# one, so that the script keeps its line numbers.

# STAGE COUNT: runs in the wrapper, a subshell that outlives its stage and holds the stage's pipes.
_sortie_begin() {
    _sortie_code=$? _sortie_options=$- _sortie_stage=$1 _sortie_writer='' _sortie_pid=''
    _sortie_quieten
    # Each wrapper tells the next its pid, ahead of the data.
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

# A program that ignores SIGPIPE fails with a status of its own when it loses its reader. To tell
# that from a real failure, read on briefly. A writer that ends meanwhile never lost its reader.
_sortie_end() {
    command echo "$_sortie_stage $?" >&8
    exec 9<&0 </dev/null >/dev/null 2>&1
    [ -e "/proc/$_sortie_writer/fd/8" ] || exit 0
    set +f
    # The stage may have left a daemon that is still reading.
    for _sortie_input in /proc/*/fd/0; do
        # shellcheck disable=SC3013
        [ ! "$_sortie_input" -ef /proc/self/fd/9 ] || exit 0
    done
    PATH=/usr/bin:/bin:$PATH _sortie_ticks=0
    unset -f head kill sleep
    _sortie_discard 1 || exit 0
    _sortie_discard 65536
    command echo "unread $((_sortie_stage - 1))" >&8
}

# BYTES: fails if neither they nor the end of the input came within a second or so in all.
_sortie_discard() {
    head -c "$1" <&9 &
    while kill -0 $! && [ "$_sortie_ticks" -lt 100 ]; do
        _sortie_ticks=$((_sortie_ticks + 1))
        sleep 0.01
    done
    ! kill -s KILL $!
}

# COUNT [found]: exits with the highest status of the stages, less those that only lost their reader.
# A wrapper reports before it closes its pipes, so the order of the reports says who left first.
_sortie_status() {
    _sortie_quieten
    _sortie_seen=' ' _sortie_worst=0 _sortie_missing=$1
    while IFS=' ' command read -r _sortie_stage _sortie_code; do
        _sortie_seen="$_sortie_seen$_sortie_stage:$_sortie_code "
        [ "$_sortie_stage" != unread ] || continue
        _sortie_missing=$((_sortie_missing - 1))
        _sortie_require "$_sortie_code"
        case $_sortie_seen in
        *" unread:$_sortie_stage "*) continue ;;
        *" $((_sortie_stage + 1)):"*) [ "$_sortie_code" != 141 ] || continue ;;
        esac
        [ "$_sortie_code" -le "$_sortie_worst" ] || _sortie_worst=$_sortie_code
    done
    [ "$_sortie_missing" = 0 ] || exit 137
    case ${2-}$_sortie_seen in
    found*" $1:0 "*)
        # The shell ignores -e only in a condition.
        (set -e; false; :)
        case $?$_sortie_guard in 0* | *yes) exit 0 ;; esac
        ;;
    esac
    exit "$_sortie_worst"
}

# STATUS: ends a guard if a command could not be run, whatever the guard would make of that.
_sortie_require() {
    case $_sortie_guard$1 in yes126 | yes127) command kill -s USR1 $$ ;; esac
}

# For `command -v` and `type`, which say "no" with 127 in some shells.
_sortie_look_up() {
    "$@" || return 1
}
