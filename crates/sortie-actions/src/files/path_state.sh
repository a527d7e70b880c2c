# shellcheck shell=sh disable=SC2154 # `number` is set in common.sh.
# Looks at files, and changes nothing. Most functions work on `path`, which `locate` sets.

kernel=false

# OWNER GROUP: reports the current user's ids, and the ids of OWNER and GROUP unless they are empty.
identify() {
    me=$(id -u)
    report me "$me"
    [ "$me" = 0 ] || report groups "$(id -G)"
    if [ -n "$1" ]; then number_of passwd user "$1" && report owner "$number"; fi
    if [ -n "$2" ]; then number_of group group "$2" && report group "$number"; fi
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

# Follows links until `path` is not a link. The final path need not exist.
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

# Reports what is at `path`, and its `base`, which is the nearest ancestor that exists.
describe() {
    report path "$path"
    base=${path%/*}
    while [ -n "$base" ] && [ ! -e "$base" ] && [ ! -L "$base" ]; do base=${base%/*}; done
    report base "${base:=/}"
    [ -d "$base" ] || { report blocked '' && return; }
    [ -x "$base" ] || fail "no permission to look in $base"
    [ -w "$base" ] || report temporary_folder "${TMPDIR:-/tmp}"
    report above "$(modes_from "$base" 2>/dev/null || echo 0)"
    [ -e "$path" ] || [ -L "$path" ] || return 0
    meta=$(stat -c '%f %u %g %s' "$path")
    report stat "$meta"
    size=${meta##* }
    if [ -L "$path" ]; then
        read_link "$path" && report target "$target"
    elif is_kernel_file; then
        kernel=true
        report kernel ''
        report temporary_folder "${TMPDIR:-/tmp}"
    fi
}

# FOLDER: prints the modes of the real folder and of its ancestors. It calls `cd`, so run it in a subshell.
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

# The files of proc, sysfs and cgroups have the size 0 or the size of a page, whatever they hold.
is_kernel_file() {
    [ -f "$path" ] || return
    case $size in 0 | 4096 | 16384 | 65536) ;; *) return 1 ;; esac
    case $(stat -f -c %t "$path" 2>/dev/null) in 9fa0 | 62656572 | 27e0eb | 63677270) ;; *) return 1 ;; esac
}

# SIZE DIGEST LONGEST: reports a file's digest if it has SIZE, and its content unless it has DIGEST or is too long.
inspect() {
    [ -f "$path" ] || return 0
    [ -r "$path" ] || fail "no permission to read $path"
    if [ "$size" = "$1" ] || { "$kernel" && [ -n "$1" ]; }; then
        found=$(digest "$size" <"$path")
        report digest "$found"
        [ "$found" != "$2" ] || return 0
    fi
    if [ "$size" -le "$3" ]; then
        printf 'content\0'
        cat "$path"
    fi
}
