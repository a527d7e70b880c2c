# shellcheck shell=sh

# FILE SIZE: sends a file on stdout, and on stderr the digest of what was sent, since a log may be growing.
# The last pipe is our own: under sudo, the session's could not be opened again by name.
send() {
    [ -r "$1" ] || fail "no permission to read $1"
    { tee /dev/fd/3 <"$1" | digest "$2" >&2; } 3>&1 | cat
}
