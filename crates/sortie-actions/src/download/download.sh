# shellcheck shell=sh disable=SC2154 # The caller sets `algorithm`, `checksum`, `path` and `scratch`.

# FILE: sets `sum`.
sum_of() {
    [ -r "$1" ] || fail "no permission to read $1"
    sum=$("${algorithm}sum" <"$1")
    sum=${sum%% *}
}

# Reports whether the file at `path` is the right one. Without a checksum, only the server can tell.
compare() {
    if [ -z "$checksum" ]; then
        fetch "$scratch/offered"
        sum_of "$scratch/offered"
        checksum=$sum
    fi
    sum_of "$path"
    [ "$sum" != "$checksum" ] || report same ''
}

# FILE
download() {
    fetch "$1"
    [ -n "$checksum" ] || return 0
    sum_of "$1"
    [ "$sum" = "$checksum" ] || fail "the download has the checksum $algorithm:$sum, not $checksum"
}
