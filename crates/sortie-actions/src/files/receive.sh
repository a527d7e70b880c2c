# shellcheck shell=sh
# Receives files on stdin, back to back and followed by their digests, and puts them in place.
#
# A file waits in a stage: a private folder on its own filesystem. Nothing else is touched until
# every file has arrived and been checked. The caller defines `clean`, which removes the stages.

umask 022
digests='' locked=''
trap 'trap "" HUP INT TERM PIPE; unlock; clean' EXIT
trap 'exit 1' HUP INT TERM PIPE

# STAGE...
stage() {
    for folder; do
        # Removes the stages that a crash of the host left behind.
        for old in "${folder%/*}"/.sortie-stage-????????????????; do
            [ ! -d "$old" ] || find "$old" -prune -mtime +0 -exec rm -rf {} + 2>/dev/null || :
        done
    done
    mkdir -m 700 "$@"
    for folder; do
        # BusyBox's -m drops the set-gid bit, which gives new files their folder's group.
        # Only a member of that group could set it again.
        if [ -g "${folder%/*}/" ] && [ ! -g "$folder" ]; then
            rmdir "$folder"
            (umask 077 && mkdir "$folder")
            # A default ACL overrides the umask.
            [ "$(stat -c %a "$folder")" = 2700 ] || chmod go-rwx "$folder"
        fi
    done
}

# BLOCK_SIZE COUNT: copies exactly that much. `head` may read ahead, and a plain `dd` may read short.
blocks() {
    [ "$1" = 0 ] || [ "$2" = 0 ] || dd bs="$1" count="$2" iflag=fullblock status=none
}

# SIZE FILE
receive() {
    if [ "$1" -le 4194304 ]; then
        blocks "$1" 1
    else
        blocks 65536 $(($1 / 65536))
        blocks $(($1 % 65536)) 1
    fi >"$2"
}

# Files are read back to be hashed. Hashing them through `tee` as they arrive costs four times as much.
add_digest() { digests=$digests$(digest "$1" <"$2"); }

add_digests() { digests=$digests$(sha256sum "$@" | cut -c 1-64 | tr -d '\n'); }

verify() { [ "$(cat)" = "$digests" ] || fail "what arrived is not what was sent; did the source change meanwhile?"; }

# [-f] PATH...: waits until those files, or with -f their whole filesystems, are on disk.
flush() {
    output=$(LC_ALL=C sync "$@" 2>&1) && return
    case $output in
    # An old sync takes no option.
    *'invalid option'*) sync ;;
    # Such a filesystem has no disk, or can't be asked to write to it.
    *': Invalid argument' | *' not supported') ;;
    *) fail "$output" ;;
    esac
}

# OLD NEW: carries over an ACL, a security label and other extended attributes, where cp can.
copy_xattrs() { cp --attributes-only --preserve=mode,xattr "$1" "$2" 2>/dev/null || :; }

# NOUN TEST VALUE PATH...: fails unless each path passes this test of find's. chmod and chown may exit 0 and do nothing,
# as on a Windows share.
confirm() {
    noun=$1 test=$2 value=$3
    shift 3
    different=$(find "$@" -prune ! "$test" "$value")
    [ -z "$different" ] || fail "the $noun $value was accepted but not kept for $different"
}

# SCRIPT PATH: runs the step's `validate`, without putting the script in any argv.
validate() {
    # shellcheck disable=SC2016 # The inner shell expands it.
    SORTIE_CHECK=$1 sh -ec 'eval "unset SORTIE_CHECK; $SORTIE_CHECK"' </dev/null >&2 && return
    printf 'rejected %s\n' "$2"
    exit 1
}

# FOLDER/: fails while another script has the folder's lock. A folder that can't be locked counts as free.
try_lock() {
    if has flock; then
        [ -r "$1" ] || return 0
        exec 9<"$1"
        flock -n 9 2>/dev/null || [ $? != 1 ]
    else
        [ -w "$1" ] || return 0
        mkdir "$1.sortie-stage-lock" 2>/dev/null
    fi
}

# FOLDER/: keeps other edits out until this script ends. A lock that lasts ten seconds is not an edit's, or a crash
# has left it, so it is passed.
lock() {
    tries=0
    until try_lock "$1" || [ "$tries" -ge 200 ]; do
        tries=$((tries + 1))
        sleep 0.05
    done
    has flock || locked=$1.sortie-stage-lock
}

unlock() { [ -z "$locked" ] || rmdir "$locked" 2>/dev/null || :; }

# PATH DIGEST: exits unless the file still has DIGEST, or is still absent if DIGEST is empty.
expect() {
    lock "${1%/*}/"
    found=''
    [ ! -e "$1" ] || found=$(digest 0 <"$1")
    [ "$found" = "$2" ] || { echo outdated && exit 1; }
}

# From here on the host changes, so a lost connection must not stop it half way.
commit() {
    trap '' HUP PIPE
    echo committing || :
}

# FOLDER STAGED...
move_into() {
    folder=$1
    shift
    mv -f "$@" "$folder/" 2>/dev/null && return
    for staged; do
        [ -e "$staged" ] || [ -L "$staged" ] || continue
        output=$(LC_ALL=C mv -f "$staged" "$folder/" 2>&1) && continue
        # A bind mount can't be renamed over.
        case $output in *' busy') [ ! -L "$staged" ] ;; *) false ;; esac || fail "$output"
        file=$folder/${staged##*/}
        match_attributes "$staged" "$file"
        overwrite "$staged" "$file"
        flush "$file"
    done
}

# MODEL FILE
match_attributes() {
    wanted=$(stat -c %u:%g "$1")
    [ "$wanted" = "$(stat -c %u:%g "$2")" ] || chown "$wanted" "$2"
    wanted=$(stat -c %a "$1")
    [ "$wanted" = "$(stat -c %a "$2")" ] || chmod "$wanted" "$2"
}

# STAGED FILE: writes into a file that can't be replaced. If the write fails, the old content is put back.
overwrite() {
    trap '' INT TERM
    [ -w "$2" ] || fail "no permission to write $2, or its filesystem is read-only"
    cat "$2" >"${1%/*}.old"
    cat "$1" >"$2" && return
    cat "${1%/*}.old" >"$2"
    exit 1
}
