# shellcheck shell=sh

# /tmp is often in memory, and too small for an archive.
scratch=$(mktemp -d "${TMPDIR:-/var/tmp}/.sortie-stage-XXXXXXXXXXXXXXXX")
trap 'trap "" HUP INT TERM PIPE; chmod -R u+rwx "$scratch"; rm -rf "$scratch"' EXIT
trap 'exit 1' HUP INT TERM PIPE
