# shellcheck shell=sh disable=SC2154 # The caller sets the request's variables, and `scratch`.

# FILE: writes the answer's body there and its headers to "$scratch/headers", and sets `status`.
request() {
    has curl || fail 'the host needs curl for this request'
    at=$url
    for _ in 0 1 2 3 4 5 6 7 8 9 10; do
        case $at/ in "$origin"[/?#]*) own=$own_options ;; *) own='' ;; esac
        # curl makes no file for an empty body.
        : >"$1"
        said=$(printf 'url = "%s"\n%s%s' "$(printf '%s\n' "$at" | sed 's/[\\"]/\\&/g')" "$options" "$own" | {
            printf %s "$body" |
                curl -q -gsS -K /dev/fd/3 -o "$1" -D "$scratch/headers" -w '%{http_code} %{redirect_url}' 2>&1
        } 3<&0) || fail "$(printf '%s\n' "$said" | sed -n 's/.*curl: ([0-9]*) //p')"
        said=$(printf '%s\n' "$said" | tail -n 1)
        status=${said%% *} next=${said#* }
        [ -n "$next" ] && "$follows" || return 0
        case ${at%%:*}:$next in https:[Hh][Tt][Tt][Pp]:*) fail 'the server redirects from https to http' ;; esac
        at=$next
    done
    fail 'the server redirects more than ten times'
}

# FILE: writes the URL's content there, or fails.
fetch() {
    if ! has curl && has wget && "$is_plain"; then
        case $own_options in *noproxy*) set -- "$1" -Y off ;; esac
        said=$(wget -S -O "$@" -- "$url" 2>&1) || fail "$(printf '%s\n' "$said" | grep -v '^$' | tail -n 1)"
        case $url in https:*) ! printf '%s\n' "$said" | grep -qi '^ *location: *http:' ;; esac && return
        fail 'the server redirects from https to http'
    fi
    request "$1"
    [ "$status" = 200 ] || fail "the server answered with the status $status"
}
