# shellcheck shell=sh disable=SC2154,SC2030,SC2031 # The caller sets `scratch`, and only `unpack` calls the helpers.
# This runs on a host, or on the controller.

# ARCHIVE: unpacks it into "$scratch/files". The folder above that is private, whatever modes the archive has.
unpack() (
    unset TAR_OPTIONS UNZIP UNZIPOPT
    umask 022
    archive=$1
    mkdir "$scratch/files"
    cd "$scratch/files" || exit
    magic=$(od -An -N 3 -t x1 "$archive" | tr -d ' \n')
    if [ "$magic" = 504b03 ] || [ "$magic" = 504b05 ]; then
        has unzip || fail "$archive is a zip archive, and unzip is not installed"
        # In another locale, unzip changes the names that are not ASCII.
        export LC_ALL=C.UTF-8
        # unzip takes a name for a pattern.
        ln -s "$archive" ../archive.zip
        attempt unzip -qql ../archive.zip
        sed 's/^ *[0-9]*  *[^ ]*  *[^ ]*   //; s,\\,/,g' ../output | refuse_names
        # With a password, even an empty one, Info-ZIP asks for none.
        if unzip -v >/dev/null 2>&1; then set -- -P ''; else set --; fi
        attempt unzip -qo "$@" ../archive.zip
    else
        # Some builds of BusyBox must be told the compression.
        case $magic in 1f8b*) set -- -z ;; 425a68) set -- -j ;; fd377a) set -- -J ;; *) set -- ;; esac
        attempt tar "$@" -tf "$archive"
        refuse_names <../output
        attempt tar "$@" -xof "$archive"
    fi
    find . -type d ! -perm -700 -exec chmod u+rwx {} \;
)

# COMMAND...: fails with the first thing that it says. unzip counts a Windows archive's backslashes as a warning.
attempt() {
    "$@" >../output 2>../errors && return
    if [ $? = 1 ] && grep -q 'uses\? backslashes' ../output ../errors; then return; fi
    fail "can't unpack $archive: $(cat ../errors ../output | grep -v -e '^$' -e '^\[' | head -n 1)"
}

# Reads names. tar and unzip would move such a name into the folder, and not say so.
refuse_names() {
    name=$(grep -a -E -m 1 '^/.|(^|/)\.\.(/|$)') || return 0
    fail "$archive holds $name, which is outside of \`dest\`"
}

# ARCHIVE DIGEST
unpack_again() {
    size=$(stat -c %s "$1")
    digest "$size" <"$1"
    [ "$digest" = "$2" ] || fail "$1 changed while it was read"
    unpack "$1"
}
