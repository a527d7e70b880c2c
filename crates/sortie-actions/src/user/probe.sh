# shellcheck shell=sh
# Reports an account's `entry`, each `missing_group`, whether it `has_home`, and the `tools` that change accounts.

# NAME HOME [GROUP...]
probe() {
    if has useradd; then
        report tools shadow
    elif has adduser; then
        report tools busybox
    fi
    account=$(entry passwd "$1")
    joined=''
    if [ -n "$account" ]; then
        report entry "$account"
        joined=$(id -G "$1")
    fi
    name=$1
    if [ -e "$2" ]; then report has_home ''; fi
    shift 2
    own_group=$(entry group "$name")
    [ -z "$own_group" ] || report own_group ''
    for group; do
        # A new account gets the group of its own name.
        [ -n "$account" ] || [ "$group" != "$name" ] || continue
        number_of group group "$group"
        # shellcheck disable=SC2154 # number_of sets it.
        case " $joined " in *" $number "*) ;; *) report missing_group "$group" ;; esac
    done
}
