# shellcheck shell=sh disable=SC2154 # The caller sets `hash` and `primary`, and number_of sets `number`.
# Reports an account's `entry`, each `missing_group`, whether it `has_home`, and the `tools` that change accounts.

# NAME: prints the ids of the groups that list it as a member.
other_groups() {
    # shellcheck disable=SC2046 # They are numbers.
    set -- "$1" $(id -G "$1")
    case ,$(entry group "$2" | cut -d : -f 4), in *",$1,"*) shift ;; *) shift 2 ;; esac
    echo "$*"
}

# NAME
compare_password() {
    [ -r /etc/shadow ] || fail 'no permission to read /etc/shadow'
    found=$(entry shadow "$1")
    found=${found#*:}
    [ "${found%%:*}" = "$hash" ] || report other_password ''
}

# NAME: reports if its home is another's, or holds another account's. Many system accounts have /, /bin or /var/www.
describe_home() {
    home=$(printf '%s\n' "$account" | cut -d : -f 6)
    [ -e "$home" ] || return 0
    [ "$(stat -c %u "$home")" = "$(id -u "$1")" ] || report foreign_home ''
    while IFS=: read -r other _ _ _ _ theirs _; do
        case $other:$theirs/ in "$1":*) ;; *:"${home%/}"/*) report foreign_home '' ;; esac
    done </etc/passwd
}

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
        # The old primary group is left if the step names another.
        joined=$(id -G "$1")
        [ -z "$primary" ] || joined=$(other_groups "$1")
        [ -z "$hash" ] || compare_password "$1"
        describe_home "$1"
    fi
    if [ -n "$primary" ]; then
        number_of group group "$primary"
        report gid "$number"
        joined="$joined $number"
    fi
    name=$1
    if [ -e "$2" ]; then report has_home ''; fi
    shift 2
    own_group=$(entry group "$name")
    [ -z "$own_group" ] || report own_group ''
    for group; do
        # A new account gets the group of its own name.
        [ -n "$account$primary" ] || [ "$group" != "$name" ] || continue
        number_of group group "$group"
        case " $joined " in *" $number "*) ;; *) report missing_group "$group" ;; esac
    done
}
