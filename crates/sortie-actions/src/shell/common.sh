# shellcheck shell=sh
# Every script of a state action starts with this.

# A login without a terminal often lacks these folders in its PATH.
PATH=$PATH:/usr/local/sbin:/usr/sbin:/sbin

has() { command -v "$1" >/dev/null 2>&1; }

fail() {
    printf '%s\n' "$*" >&2
    exit 1
}

# Comes before work that is slow or uses the network. It ends a probe that was sent ahead, which its step then repeats.
only_in_turn() { [ -z "${sortie_is_early-}" ] || exit 1; }

# KEY VALUE: prints one record of a probe's answer.
report() { printf '%s %s\0' "$1" "$2"; }

# DATABASE NAME: prints the line of passwd or group, or nothing.
entry() {
    if has getent; then
        # The exit code 2 means that there is no such entry.
        getent "$1" "$2" || [ $? = 2 ]
    else
        while IFS= read -r row; do
            case $row in "$2":*) printf '%s\n' "$row" && return ;; esac
        done <"/etc/$1"
    fi
}

# DATABASE NOUN NAME: sets `number` to the id of a user or a group.
number_of() {
    case $3 in
    *[!0-9]*) number=$(entry "$1" "$3") ;;
    *) number=::$3 ;;
    esac
    [ -n "$number" ] || fail "the host has no $2 named $3"
    number=${number#*:*:}
    number=${number%%:*}
}
