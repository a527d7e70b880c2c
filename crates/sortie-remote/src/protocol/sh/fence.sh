# shellcheck shell=sh disable=SC2154
# Keeps a controller that has lost its run from doing anything more. The controller sets _fence to the name of its
# session, and a later session makes a link of that name among the locks. The link stays, since nobody knows when a
# frozen controller wakes.

# Ends the lane if its session is fenced.
_check_fence() {
    [ -n "$_fence" ] || return 0
    IFS=$_newline
    for _folder in $_shared; do
        [ ! -L "$_folder/sortie-lock.$_fence.fence" ] || exit
    done
    unset IFS
}

# NAME...: fences these sessions.
_raise_fences() {
    for _name; do
        _found=''
        _each_link "$_name.fence" _visit_fence
        [ -n "$_found" ] || _make_link "$_name.fence" -
    done
}

_visit_fence() {
    [ ! -L "$_entry" ] || _found=1
}
