# shellcheck shell=sh disable=SC2154 # `digest` is set in digest.sh.

# FILE SIZE: prints a file on stdout, and the digest of what was sent on stderr, since a log may be growing. The final
# `cat` adds a pipe, because under sudo the session's own pipe can't be opened again by name.
send() {
    [ -r "$1" ] || fail "no permission to read $1"
    { tee /dev/fd/3 <"$1" | { digest "$2" && printf %s "$digest" >&2; }; } 3>&1 | cat
}
