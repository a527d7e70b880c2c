# shellcheck shell=sh
# Prints a host's facts as NAME=VALUE lines. The caller sets $facter and $classes to 1 for those parts.
set +e
PATH=$PATH:/usr/local/sbin:/usr/sbin:/sbin:/opt/puppetlabs/bin
has() { command -v "$1" >/dev/null 2>&1; }
say() { printf '%s=%s\n' "$1" "$2"; }

node=$(uname -n)
say hostname "${node%%.*}"
fqdn=$(hostname -f 2>/dev/null)
say fqdn "${fqdn:-$node}"
say system "$(uname -s)"
say kernel "$(uname -r)"
say arch "$(uname -m)"
say cpus "$(getconf _NPROCESSORS_ONLN 2>/dev/null || nproc 2>/dev/null)"

# The source address of the default route, which is only looked up; else the one that we came in by.
address=$(ip route get 192.0.2.1 2>/dev/null | sed -n 's/.* src \([^ ]*\).*/\1/p')
if [ -z "$address" ]; then
    address=${SSH_CONNECTION#* * }
    address=${address%% *}
fi
[ -n "$address" ] || address=$(hostname -i 2>/dev/null)
say ip "${address%% *}"

[ -r /proc/meminfo ] && while read -r name size _; do
    [ "$name" = MemTotal: ] && say memory_mb $((size / 1024)) && break
done </proc/meminfo
[ -r /proc/uptime ] && read -r seconds _ </proc/uptime && say uptime_s "${seconds%.*}"

for release in /etc/os-release /usr/lib/os-release; do
    [ -r "$release" ] || continue
    (
        # shellcheck source=/dev/null
        . "$release"
        say os_id "$ID"
        say os_like "$ID_LIKE"
        say os_version "$VERSION_ID"
    )
    break
done

if [ "${classes-}" = 1 ] && has puppet; then
    # For a user other than root, Puppet names a file in the home folder, so the system's are tried too.
    found=
    for file in "$(puppet config print classfile --section agent 2>/dev/null)" \
        /opt/puppetlabs/puppet/cache/state/classes.txt /var/cache/puppet/state/classes.txt /var/lib/puppet/state/classes.txt; do
        if [ -r "$file" ]; then
            while read -r class || [ -n "$class" ]; do say class "$class"; done <"$file"
            found=1
            break
        fi
    done
    [ -n "$found" ] || [ "$(id -u)" = 0 ] || say classes_hidden 1
fi

if [ "${facter-}" = 1 ] && has facter; then
    set --
    if [ "$(id -u)" != 0 ]; then
        # Only root gets the system's external facts unasked.
        for folder in /etc/facter/facts.d /etc/puppetlabs/facter/facts.d /opt/puppetlabs/facter/facts.d "$HOME/.facter/facts.d"; do
            [ -d "$folder" ] && set -- "$@" --external-dir "$folder"
        done
    elif has puppet; then
        set -- --puppet
    fi
    say facter
    facter --json --show-legacy "$@"
fi
exit 0
