# shellcheck shell=sh disable=SC2154 # `me` is set in path_state.sh.

# USER: sets `path` to the authorized_keys of that account. An empty USER means the current user.
locate_keys() {
    account=$(entry passwd "${1:-$(id -un)}")
    [ -n "$account" ] || { report no_user '' && exit; }
    account=${account#*:*:}
    report uid "${account%%:*}"
    find_ids
    [ "${account%%:*}" = "$me" ] && ours=true || ours=false
    account=${account#*:}
    report gid "${account%%:*}"
    home=${account#*:*:}
    home=${home%%:*}
    [ -d "$home" ] || report no_home "$home"
    path=$home/.ssh/authorized_keys
    # The account's owner could point such a link at any file of the host.
    if ! "$ours" && { [ -L "$home/.ssh" ] || [ -L "$path" ]; }; then report linked "$path" && exit; fi
    follow
}
