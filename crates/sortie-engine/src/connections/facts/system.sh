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

# Take the source address of the default route, which sends no packet. Otherwise take the address that SSH reached.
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
        say os_long_version "$VERSION"
        say os_codename "${VERSION_CODENAME:-$UBUNTU_CODENAME}"
    )
    break
done

# Puppet gives each user other than root a separate home, and creates it on any call. For such a user, look for the
# system's agent where packages install it.
agent_homes='/opt/puppetlabs/puppet/cache /var/cache/puppet /var/lib/puppet'
is_root() { [ "$(id -u)" = 0 ]; }

if [ "${classes-}" = 1 ] && has puppet; then
    file=
    if is_root || [ -d "$HOME/.puppet" ] || [ -d "$HOME/.puppetlabs" ]; then
        file=$(puppet config print classfile --section agent) || exit
    fi
    is_root || for home in $agent_homes; do
        [ -r "$file" ] || file=$home/state/classes.txt
    done
    if [ -r "$file" ]; then
        while read -r class || [ -n "$class" ]; do say class "$class"; done <"$file"
    elif ! is_root; then
        say classes_hidden 1
    fi
fi

if [ "${facter-}" = 1 ] && has facter; then
    set --
    if ! is_root; then
        # By default, only root gets the system's external facts and the facts of Puppet's modules.
        for folder in /etc/facter /etc/puppetlabs/facter /opt/puppetlabs/facter $agent_homes \
            "$HOME/.facter" "$HOME/.puppetlabs/opt/facter"; do
            [ -r "$folder/facts.d" ] && set -- "$@" --external-dir "$folder/facts.d"
        done
        for home in $agent_homes; do
            [ -r "$home/lib/facter" ] && export RUBYLIB="$home/lib${RUBYLIB:+:$RUBYLIB}"
        done
    elif has puppet; then
        set -- --puppet
    fi
    say facter
    facter --json --show-legacy "$@"
fi
exit 0
