# shellcheck shell=sh

# SIZE: sets `digest` to the SHA-256 of stdin. OpenSSL is slower to start, but several times as fast on a large file.
digest() {
    if [ "$1" -gt 4194304 ] && openssl dgst -sha256 -r </dev/null >/dev/null 2>&1; then
        digest=$(openssl dgst -sha256 -r)
    else
        digest=$(sha256sum)
    fi
    digest=${digest%% *}
}
