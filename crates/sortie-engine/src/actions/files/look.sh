# shellcheck shell=sh disable=SC2154 # `number` is set in common.sh.
# Looks at files, and changes nothing. Most functions work on `path`, which `locate` sets.

# A name holds no `//`, so that ends it whatever else it holds.
format='%f %u %g %s %n//'
kernel=false

# OWNER GROUP: tells who we are, and the ids of those that are not empty.
identify() {
    me=$(id -u)
    say me "$me"
    [ "$me" = 0 ] || say groups "$(id -G)"
    if [ -n "$1" ]; then number_of passwd user "$1" && say owner "$number"; fi
    if [ -n "$2" ]; then number_of group group "$2" && say group "$number"; fi
}

locate() {
    case $1 in /*) path=$1 ;; *) path=$PWD/${1#./} ;; esac
    trim
}

trim() {
    while :; do
        case $path in ?*/) path=${path%/} ;; ?*/.) path=${path%/.} ;; *) break ;; esac
    done
}

# LINK: sets `target`, which may end in a newline.
read_link() {
    target=$(readlink "$1" && echo x)
    target=${target%?x}
}

# Goes on to what a link leads to, which need not exist.
follow() {
    hops=0
    while [ -L "$path" ]; do
        hops=$((hops + 1))
        [ "$hops" -le 40 ] || fail "$path: too many levels of links"
        # The kernel, too, refuses a link that someone else has left in a folder like /tmp.
        if [ -k "${path%/*}/" ]; then
            case $(stat -c %u "$path") in
            0 | "$(id -u)") ;;
            *) fail "$path is another user's link in a shared folder, and is not followed" ;;
            esac
        fi
        read_link "$path"
        case $target in /*) path=$target ;; *) path=${path%/*}/$target ;; esac
        trim
    done
}

# Tells what is at `path`, and its `base`: the nearest thing above it that exists.
describe() {
    say path "$path"
    base=${path%/*}
    while [ -n "$base" ] && [ ! -e "$base" ] && [ ! -L "$base" ]; do base=${base%/*}; done
    say base "${base:=/}"
    [ -d "$base" ] || { say blocked '' && return; }
    [ -x "$base" ] || fail "no permission to look in $base"
    [ -w "$base" ] || say closed "${TMPDIR:-/tmp}"
    say above "$(modes_from "$base" 2>/dev/null || echo 0)"
    [ -e "$path" ] || [ -L "$path" ] || return 0
    meta=$(stat -c '%f %u %g %s' "$path")
    say meta "$meta"
    size=${meta##* }
    if [ -L "$path" ]; then
        read_link "$path" && say target "$target"
    elif is_kernel_file; then
        kernel=true
        say kernel ''
        say closed "${TMPDIR:-/tmp}"
    fi
}

# FOLDER: prints the modes of the real folder and of all above it. It moves, so it needs a subshell.
modes_from() {
    cd -P "$1" || return
    set -- /
    folder=$PWD
    while [ -n "$folder" ]; do
        set -- "$@" "$folder"
        folder=${folder%/*}
    done
    stat -c %a "$@"
}

# The files of proc, sysfs and cgroups claim the size 0 or that of a page, whatever they hold.
is_kernel_file() {
    [ -f "$path" ] || return
    case $size in 0 | 4096 | 16384 | 65536) ;; *) return 1 ;; esac
    case $(stat -f -c %t "$path" 2>/dev/null) in 9fa0 | 62656572 | 27e0eb | 63677270) ;; *) return 1 ;; esac
}

# SIZE DIGEST LONGEST: tells a file's digest if it has SIZE, and its content unless it has DIGEST or is too long.
inspect() {
    [ -f "$path" ] || return 0
    [ -r "$path" ] || fail "no permission to read $path"
    if [ "$size" = "$1" ] || { "$kernel" && [ -n "$1" ]; }; then
        found=$(digest "$size" <"$path")
        say digest "$found"
        [ "$found" != "$2" ] || return 0
    fi
    if [ "$size" -le "$3" ]; then
        printf 'content\0'
        cat "$path"
    fi
}

# USER: sets `path` to the authorized_keys of that account, or of ours if it is empty.
locate_keys() {
    account=$(entry passwd "${1:-$(id -un)}")
    [ -n "$account" ] || { say nobody '' && exit; }
    account=${account#*:*:}
    say owner "${account%%:*}"
    [ "${account%%:*}" = "$me" ] && ours=true || ours=false
    account=${account#*:}
    say group "${account%%:*}"
    home=${account#*:*:}
    home=${home%%:*}
    [ -d "$home" ] || say homeless "$home"
    path=$home/.ssh/authorized_keys
    # Its owner could point it at any file of the host.
    if ! "$ours" && { [ -L "$home/.ssh" ] || [ -L "$path" ]; }; then say linked "$path" && exit; fi
    follow
}

# The rest are for a folder, which is the current one. Names start with `./`.

# NAME...
list() {
    printf 'entries '
    stat -c "$format" "$@" 2>/dev/null || :
    printf '\0'
}

# TEST...: lists everything, but does not look inside what passes this test of find's.
list_all() {
    printf 'entries '
    find . \( "$@" \) -prune -exec stat -c "$format" {} + -o -exec stat -c "$format" {} +
    printf '\0'
}

# NAME...: for files of up to 4 MiB whose names sha256sum prints as they are.
digest_all() {
    printf 'digests '
    find "$@" -prune -type f -size -8193 -exec sha256sum {} + 2>/dev/null || :
    printf '\0'
}

list_and_digest() {
    list "$@"
    digest_all "$@"
}

# SIZE NAME: for any other file.
digest_one() {
    if [ -f "$2" ] && [ -r "$2" ] && [ "$(stat -c %s "$2")" = "$1" ]; then
        say digest_of "$(digest "$1" <"$2")  $2"
    fi
}

# NAME...
links() {
    for name; do
        [ -L "$name" ] || continue
        read_link "$name"
        say link "$name//$target"
        if [ -d "$name" ]; then say leads_to_folder "$name"; fi
    done
}

# PATH...: a NUL becomes a byte that no text holds.
texts() {
    for name; do
        printf 'text '
        LC_ALL=C tr '\0' '\377' <"$name" || printf '\377'
        printf '\0'
    done
}
