# shellcheck shell=sh disable=SC2154 # `path` is set in path_state.sh.

# LISTS: reports whether a folder holds anything, and with LISTS what.
look_inside() {
    [ -d "$path" ] && [ ! -L "$path" ] || return 0
    cd "$path" || exit
    first=$(find . ! -name . -prune)
    [ -z "$first" ] || report filled ''
    "$1" || return 0
    [ "$(pwd -P)" != / ] || fail "\`recurse\` would change the whole host"
    list_all -name '.sortie-stage-*'
}
