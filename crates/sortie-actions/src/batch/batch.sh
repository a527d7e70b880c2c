# shellcheck shell=sh
# Runs many probes. One that fails ends only its own subshell.

set +e
exec 2>/dev/null
# shellcheck disable=SC2034 # common.sh reads it.
sortie_is_early=true

# Succeeds for the first second or two, and always on a host without /proc.
has_time() {
    read -r clock _ </proc/uptime || return 0
    : "${began:=${clock%.*}}"
    [ $((${clock%.*} - began)) -lt 2 ]
}

began=''
has_time
