# shellcheck shell=sh disable=SC2154 # `number` is set in common.sh, and `digest` in digest.sh.
# Looks at files, and changes nothing. Most functions work on `path`, which `locate` sets.

kernel=false foreseen='' ids=''
newline='
'

# Sets `ids` to what id prints, and `me` to the user's number.
find_ids() {
    [ -n "$ids" ] || ids=$(LC_ALL=C id)
    me=${ids#uid=}
    me=${me%%[!0-9]*}
}

# OWNER GROUP: looks up their ids, unless they are empty.
identify() {
    owner_id='' group_id=''
    if [ -n "$1" ]; then number_of passwd user "$1" && owner_id=$number; fi
    if [ -n "$2" ]; then number_of group group "$2" && group_id=$number; fi
}

report_owner() {
    report owner "$owner_id"
    report group "$group_id"
}

locate() {
    case $1 in /*) path=$1 ;; *) path=$PWD/${1#./} ;; esac
    trim
    located=$path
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
            find_ids
            case $(stat -c %u "$path") in
            0 | "$me") ;;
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
    set --
    if [ -e "$path" ] || [ -L "$path" ]; then set -- "$path"; fi
    if [ "$path" = "$located" ] && [ "${foreseen%%:*}" = $# ]; then
        above=${foreseen#*:}
    else
        # If nothing is known of the folders above, they count as private.
        above=$(stat_from "$base" "$@" 2>/dev/null) || above=${1:+$newline$(stat -c '%f %u %g %s' "$1")}
    fi
    [ $# = 1 ] || { report above "$above" && return; }
    report above "${above%"$newline"*}"
    meta=${above##*"$newline"}
    find_ids
    report me "$me"
    report groups "${ids#* }"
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

# FOLDER [PATH]: describes the real folder and its ancestors, and then PATH. It replaces its shell, so run it in a subshell.
stat_from() {
    cd -P "$1" || return
    shift
    folder=$PWD
    while [ -n "$folder" ]; do
        set -- "$folder" "$@"
        folder=${folder%/*}
    done
    exec stat -c '%f %u %g %s' / "$@"
}

# PATH...: does the work of `stat_from` for many paths with one program, but not for those that lead through a link.
# It sets foreseen_1 and so on to EXISTS:LINES.
foresee() {
    total=$# counts=''
    for given; do
        locate "$given"
        count=$# exists=1
        while [ -n "$path" ] && [ ! -e "$path" ] && [ ! -L "$path" ]; do path=${path%/*} exists=0; done
        folder=$path
        while [ -e "$folder" ] && [ ! -L "$folder" ]; do folder=${folder%/*}; done
        case $path/ in */../*) folder=.. ;; esac
        if [ -z "$folder" ]; then
            while [ -n "$path" ]; do set -- "$@" "$path" && path=${path%/*}; done
            set -- "$@" /
        fi
        counts="$counts $exists:$(($# - count))"
    done
    shift "$total"
    case $counts in *' 1:'*) find_ids ;; esac
    lines=''
    [ $# = 0 ] || lines=$(stat -c '%f %u %g %s' "$@") || lines=''
    IFS=$newline
    # shellcheck disable=SC2086 # It holds only numbers.
    set -- $lines
    unset IFS
    total=0
    for count in $counts; do
        total=$((total + 1)) exists=${count%:*} count=${count#*:} lines=''
        while [ "$count" -gt 0 ] && [ $# -gt 0 ]; do
            lines=$1${lines:+$newline$lines} count=$((count - 1))
            shift
        done
        eval "foreseen_$total=\${lines:+\$exists:\$lines}"
    done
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
    [ "$size" -le 1048576 ] || only_in_turn
    if [ "$size" = "$1" ] || { "$kernel" && [ -n "$1" ]; }; then
        digest "$size" <"$path"
        report digest "$digest"
        [ "$digest" != "$2" ] || return 0
    fi
    if [ "$size" -le "$3" ]; then
        printf 'content\0'
        cat "$path"
    fi
}
