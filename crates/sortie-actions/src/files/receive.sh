# shellcheck shell=sh
# Puts files in place. Unless they are inside the script, they come on stdin, back to back and followed by their digests.
#
# A file waits in a stage: a private folder on its own filesystem. Nothing else is touched until
# every file has arrived and been checked. The caller defines `clean`, which removes the stages.

umask 022
digests='' marker=''
trap 'trap "" HUP INT TERM PIPE; [ ! -e "$marker" ] || rm -f "$marker"; clean' EXIT
trap 'exit 1' HUP INT TERM PIPE

# FOLDER...: makes stages, and the folders inside them.
stage() {
    for folder; do
        # Removes the stages and markers that a crash of the host left behind.
        for old in "${folder%/*}"/.sortie-stage-????????????????; do
            [ ! -e "$old" ] || find "$old" -prune -mtime +0 -exec rm -rf {} + 2>/dev/null || :
        done
    done
    mkdir -m 700 "$@"
    for folder; do
        # BusyBox's -m drops the set-gid bit, which gives new files their folder's group.
        # Only a member of that group could set it again.
        if [ ! -d "$folder" ] || { [ -g "${folder%/*}/" ] && [ ! -g "$folder" ]; }; then
            rm -rf "$folder"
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

# ESCAPED FILE: writes a file that came inside the script. dash does not say why a write failed, so cat tries it again.
put() { printf %b "$1" 2>/dev/null >"$2" || printf %b "$1" | cat >"$2"; }

# Files are read back to be hashed. Hashing them through `tee` as they arrive costs four times as much.
add_digest() {
    digest "$1" <"$2"
    digests=$digests$digest
}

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

# FOLDER/: keeps other edits out until this script ends. It gives up after ten seconds, since other programs lock
# folders too.
lock() {
    [ -r "$1" ] || return 0
    exec 9<"$1"
    tries=0
    until flock -n 9 2>/dev/null; do
        if [ $? != 1 ] || [ "$tries" -ge 200 ]; then break; fi
        tries=$((tries + 1))
        sleep 0.05
    done
}

# FOLDER/ ID: leaves a marker until this script ends, and fails if another edit has one. Each edit has its own, so
# that one left by a crash can expire without being taken over.
mark() {
    marker=$1.sortie-stage-edit$2
    true 2>/dev/null >"$marker" || return 0
    [ -z "$(find "$1".sortie-stage-edit* -prune ! -mmin +1 ! -name "*$2" 2>/dev/null)" ]
}

outdated() { echo outdated && exit 1; }

# PATH DIGEST ID: exits unless the file still has DIGEST, or is still absent if DIGEST is empty.
expect() {
    if has flock; then lock "${1%/*}/"; else mark "${1%/*}/" "$3" || outdated; fi
    digest=''
    [ ! -e "$1" ] || digest 0 <"$1"
    [ "$digest" = "$2" ] || outdated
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
