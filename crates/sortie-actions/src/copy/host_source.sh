# shellcheck shell=sh disable=SC2154 # `path` and `size` are set in path_state.sh.

# PATH LONGEST: reports a folder's tree, or a file's digest, and its content unless that is too long.
describe_source() {
    locate "$1"
    follow
    describe
    if [ -d "$path" ]; then
        cd "$path" || exit
        list_source
    elif [ -f "$path" ]; then
        inspect "$size" '' "$2"
    fi
}

# PATH: prints where it is or would be, without links, and with a last slash.
real_path() {
    if [ -d "$1" ]; then
        set -- "$(cd -P "$1" && pwd)"
        printf '%s/' "${1%/}"
    else
        printf '%s%s/' "$(real_path "$(dirname "$1")")" "${1##*/}"
    fi
}

# SOURCE DELETES: fails if each run would copy the last run's copy, or would delete its own source.
keep_apart() {
    from=$(real_path "$1") to=$(real_path "$path")
    case $to in "$from"?*) fail "$path is inside $1, which is copied" ;; esac
    if "$2"; then
        case $from in "$to"?*) fail "\`delete\` would remove $1, which is copied" ;; esac
    fi
}
