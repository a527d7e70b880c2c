# shellcheck shell=sh disable=SC2154 # The caller sets `user`, and for a change `old`.

has crontab || fail 'the host has no crontab: install cron'
me=$(id -un)
user=${user:-$me}

# Prints the crontab. Only root may name a user, even itself.
list() {
    if [ "$user" = "$me" ]; then set --; else set -- -u "$user"; fi
    { said=$(LC_ALL=C crontab "$@" -l 2>&1 >&3) && return; } 3>&1
    case $said in *'no crontab for '* | *'No such file'*) ;; *) fail "$said" ;; esac
}

probe() {
    report user "$user"
    [ "$user" = "$me" ] || report other_user ''
    [ -n "$(entry passwd "$user")" ] || { report no_user '' && return; }
    case $(readlink -f "$(command -v crontab)") in */busybox* | */bbsuid) report busybox '' ;; esac
    printf 'content\0'
    list
}

# Fails unless the crontab is still the one that was edited. Other runs wait until this script ends.
expect_old() {
    if has flock && [ -r "$(command -v crontab)" ]; then
        exec 9<"$(command -v crontab)"
        flock -w 10 9 2>/dev/null || :
    fi
    found=$(list && echo .)
    [ "$found" = "$old." ] || fail 'something else has just changed the crontab; try again'
}
