# shellcheck shell=sh
# Tells an account's `entry`, the groups that it `lacks`, whether it `has_home`, and the `tools` that change accounts.

# NAME HOME [GROUP...]
look() {
    if has useradd; then
        say tools shadow
    elif has adduser; then
        say tools busybox
    fi
    account=$(entry passwd "$1")
    joined=''
    if [ -n "$account" ]; then
        say entry "$account"
        joined=$(id -G "$1")
    fi
    name=$1
    if [ -e "$2" ]; then say has_home ''; fi
    shift 2
    namesake=$(entry group "$name")
    [ -z "$namesake" ] || say namesake ''
    for group; do
        # A new account gets the group of its own name.
        [ -n "$account" ] || [ "$group" != "$name" ] || continue
        number_of group group "$group"
        # shellcheck disable=SC2154 # number_of sets it.
        case " $joined " in *" $number "*) ;; *) say lacks "$group" ;; esac
    done
}
