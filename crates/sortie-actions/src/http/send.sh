# shellcheck shell=sh disable=SC2154 # The caller sets `longest`, `method` and `scratch`, and request.sh sets `status`.

# Makes the request, and reports the answer.
send() {
    request "$scratch/body"
    [ "$(wc -c <"$scratch/body")" -le "$longest" ] || fail "the answer has over $longest bytes: use \`download\`"
    report status "$status"
    report headers "$(cat "$scratch/headers")"
    printf 'content\0'
    # For HEAD, curl writes the headers in place of a body.
    [ "$method" = HEAD ] || cat "$scratch/body"
}
