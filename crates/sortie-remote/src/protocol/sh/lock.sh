# shellcheck shell=sh disable=SC2154
# Locks between runs of any user, made of symbolic links in folders that every user can write. Links are only made,
# listed and read, never followed. No user needs to remove another user's link.
#
#   sortie-lock.KEY.live.HOLDER.KIND.BOOT.PID.BORN.PID.BORN.NONCE
#       HOLDER holds the lock, or is trying to, for as long as either process lives.
#   sortie-lock.KEY.held.TURN.HOLDER -> description
#       HOLDER got the lock. The highest TURN is the latest.
#
# A contender first makes its live link, and then looks for other live links. Of two contenders, at least one sees the
# other, so they never both get the lock. The controller sets _shared to the folders, one on each line.

# NAME TARGET: sets _link.
_make_link() {
    IFS=$_newline
    for _folder in $_shared; do
        _link=$_folder/sortie-lock.$1
        # A long target needs a block, which a full disk doesn't have.
        if ln -s -n -- "$2" "$_link" || ln -s -n -- "${2%% *}" "$_link"; then
            unset IFS
            return
        fi
    done
    unset IFS
    return 1
}

# PATTERN VISITOR: calls the visitor with _entry set, and the name's fields after the key.
_each_link() {
    IFS=$_newline
    for _folder in $_shared; do
        unset IFS
        for _entry in "$_folder"/sortie-lock.$1; do
            _fields=${_entry##*/sortie-lock.}
            case $_fields in *[!0-9a-z.-]*) continue ;; esac
            IFS=.
            # shellcheck disable=SC2086
            _visit "$2" ${_fields#*.*.}
        done
    done
    unset IFS
}

_visit() {
    unset IFS
    "$@"
}

# HOLDER KIND BOOT PID BORN PID BORN
_visit_live() {
    case $4$5$6$7 in *[!0-9]*) return ;; esac
    if [ "$3" = "$_boot" ] && { _alive "$4" "$5" || _alive "$6" "$7"; }; then
        [ "$1" = "$_holder" ] || _contenders="$_contenders $1 "
    else
        rm -f "$_entry"
    fi
}

# TURN HOLDER
_visit_held() {
    case $1 in '' | 0* | *[!0-9]* | ????????????????*) return ;; esac
    [ "$1" -le "$_turn" ] || _turn=$1 _latest=$2 _latest_link=$_entry
}

_visit_older() {
    [ "$1" = "$_turn" ] || rm -f "$_entry"
}

_visit_any() {
    rm -f "$_entry"
}

# KEY HOLDER: sets _contenders to the other live holders, and _latest to the last holder. The last holder waits for
# contenders to leave, which they do when they see its link.
_find_holders() {
    _holder=$2 _round=0
    while :; do
        _contenders='' _turn=0 _latest=''
        _each_link "$1.live.*" _visit_live
        _each_link "$1.held.*" _visit_held
        [ -n "$_contenders" ] && [ "$_latest" = "$2" ] && [ "$_round" -lt 600 ] || return 0
        _round=$((_round + 1))
        _sleep 0.05
    done
}

# KEY HOLDER NONCE DESCRIPTION
_lock() {
    _process=$_lane_pid.$_lane_born
    if ! _make_link "$1.live.$2.lane.$_boot.$_process.$_process.$3" -; then
        _say failed
        return
    fi
    _mine=$_link
    _find_holders "$1" "$2"
    _description=''
    [ -z "$_latest" ] || _description=$(readlink "$_latest_link")
    _description=${_description%%"$_newline"*}
    if [ -n "$_contenders" ]; then
        rm -f "$_mine"
        case $_contenders in
        *" $_latest "*) _say taken "$_description" ;;
        *) _say contended ;;
        esac
    elif [ "$_latest" = "$2" ]; then
        _say held same
    elif _turn=$((_turn + 1)) && _make_link "$1.held.$_turn.$2" "$4"; then
        if [ -n "$_latest" ]; then
            _each_link "$1.held.*" _visit_older
            _say held other "$_description"
        else
            _say held nobody
        fi
    else
        rm -f "$_mine"
        _say failed
    fi
}

# KEY HOLDER: frees the lock, also for the holder's lanes that survived a lost connection.
_unlock() {
    _each_link "$1.live.$2.lane.*" _visit_any
    _say idle
}

# PID BORN: makes the step hold each of _locks (KEY.HOLDER), even if its controller disappears.
_join_locks() {
    for _each in $_locks; do
        _make_link "${_each%.*}.live.${_each#*.}.step.$_boot.$_lane_pid.$_lane_born.$1.$2.$_tag" -
        _find_holders "${_each%.*}" "${_each#*.}"
        if [ -n "$_contenders" ] || [ "${_latest:-$_holder}" != "$_holder" ]; then
            _fail 126 'another run took the lock, so the step was not started' 2>&8
        fi
    done
}

_leave_locks() {
    _each_link "*.live.*.step.*.$_tag" _visit_any
}

_newline='
'
