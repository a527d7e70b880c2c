# shellcheck shell=sh disable=SC2154 # `path` is set in path_state.sh, and `format` by the caller.

# TEST...: lists what passes these tests of find's. A folder that does not exist holds nothing.
search() {
    only_in_turn
    (describe >/dev/null)
    [ -e "$path" ] || return 0
    [ -d "$path" ] || fail "$path is not a folder"
    # Two slashes end an entry.
    while :; do case $path in *//*) path=${path%%//*}/${path#*//} ;; *) break ;; esac done
    printf 'entries '
    { errors=$(LC_ALL=C find "${path%/}/" "$@" -exec stat -c "$format" {} + 2>&1 >&3) || :; } 3>&1
    printf '\0'
    # A file may go while it is listed.
    errors=$(printf '%s' "$errors" | grep -v 'No such file') || return 0
    fail "$errors"
}
