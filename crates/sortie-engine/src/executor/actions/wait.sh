# shellcheck shell=sh
# Polls a port or a URL once, with whichever program the host has. Each function exits 0 or 1, or 127 if no program is
# there.
set +e
has() { command -v "$1" >/dev/null 2>&1; }

# port HOST PORT
port() {
    if has bash; then
        # shellcheck disable=SC2016 # The inner shell expands them.
        bash -c 'exec 3<>"/dev/tcp/$0/$1"' "$1" "$2" || exit 1
    elif has nc; then
        nc -w 2 "$1" "$2" </dev/null >/dev/null || exit 1
    elif has python3; then
        python3 -c 'import socket, sys; socket.create_connection(sys.argv[1:], 5)' "$1" "$2" || exit 1
    else
        echo "the host has none of bash, nc and python3 to try a port with" >&2
        exit 127
    fi
}

# url SECRECY ROUTE: reads a URL from stdin, to keep it out of any argv, and prints its status. With "public" the URL
# may go in an argv. With "direct" no proxy is used.
url() {
    IFS= read -r address
    proxy=''
    # curl and Python take `*` for every host, but wget needs an option.
    if [ "$2" = direct ]; then export no_proxy='*' && proxy=off; fi
    if has curl; then
        quoted=$(printf '%s\n' "$address" | sed 's/[\\"]/\\&/g')
        printf 'url = "%s"\n' "$quoted" | curl -q -gsS -o /dev/null -m 10 -w '%{http_code}' -K - || exit 1
    elif has python3; then
        printf '%s\n' "$address" | python3 -c '
import sys, urllib.request as web
web.HTTPErrorProcessor.http_response = web.HTTPErrorProcessor.https_response = lambda self, request, response: response
try: print(web.urlopen(input(), timeout=10).status)
except OSError as error: sys.exit(error)' || exit 1
    elif has wget && [ "$1" = public ]; then
        # The poll has its own time limit, and `-T` crashes some builds of BusyBox.
        said=$(wget ${proxy:+-Y "$proxy"} -S -O /dev/null -- "$address" 2>&1)
        status=$(printf '%s\n' "$said" | sed -n 's|^ *HTTP/[0-9.]* \([0-9]*\).*|\1|p' | head -n 1)
        [ -n "$status" ] || { printf '%s\n' "$said" >&2; exit 1; }
        echo "$status"
    else
        echo "the host needs curl or python3 to fetch this URL, or wget if it holds no secret" >&2
        exit 127
    fi
}
