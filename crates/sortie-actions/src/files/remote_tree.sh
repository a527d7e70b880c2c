# shellcheck shell=sh disable=SC2154 # `target` is set in path_state.sh, and `digest` in digest.sh.
# Reports what the current folder holds. Names start with `./`.

# A name can't contain `//`, so that marks its end.
format='%f %u %g %s %n//'

# NAME...
list() {
    printf 'entries '
    stat -c "$format" "$@" 2>/dev/null || :
    printf '\0'
}

# TEST...: lists everything, but does not enter the folders that pass this test of find's.
list_all() {
    only_in_turn
    printf 'entries '
    find . \( "$@" \) -prune -exec stat -c "$format" {} + -o -exec stat -c "$format" {} +
    printf '\0'
}

# NAME...: reports the digests of files of up to 4 MiB whose names sha256sum prints as they are.
digest_all() {
    printf 'digests '
    find "$@" -prune -type f -size -8193 -exec sha256sum {} + 2>/dev/null || :
    printf '\0'
}

list_and_digest() {
    list "$@"
    digest_all "$@"
}

# SIZE NAME: reports the digest of any other file, if it has that size.
digest_one() {
    if [ -f "$2" ] && [ -r "$2" ] && [ "$(stat -c %s "$2")" = "$1" ]; then
        digest "$1" <"$2"
        report digest_of "$digest  $2"
    fi
}

# NAME...: if `inside` is set, only a link to a folder under that path counts as leading to a folder.
links() {
    for name; do
        [ -L "$name" ] || continue
        read_link "$name"
        report link "$name//$target"
        [ -d "$name" ] || continue
        [ -z "${inside-}" ] || case $(cd -P "$name" && pwd)/ in "$inside"*) ;; *) continue ;; esac
        report leads_to_folder "$name"
    done
}

# Lists everything, with each file's digest and each link's target.
# shellcheck disable=SC2016 # The inner shells expand them.
list_source() {
    list_all -name '.sortie-stage-*'
    # Each sha256sum prints such names in its own way.
    odd=$(printf '*[\\\\\n\r]*')
    printf 'digests '
    find . -type f ! -path "$odd" -exec sha256sum {} + 2>/dev/null || :
    printf '\0'
    find . -type f -path "$odd" -exec sh -c \
        'for f; do d=$(sha256sum <"$f") && printf "digest_of %s  %s\0" "${d%% *}" "$f"; done' sh {} +
    find . -type l -exec sh -c 'for l; do printf "link %s//%s\0" "$l" "$(readlink "$l")"; done' sh {} +
}

# PATH...: reports each file's content. A NUL, which would end the record, becomes a byte that no text holds.
texts() {
    for name; do
        printf 'text '
        LC_ALL=C tr '\0' '\377' <"$name" || printf '\377'
        printf '\0'
    done
}
