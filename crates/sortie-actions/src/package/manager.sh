# shellcheck shell=sh disable=SC2120 # `repository` passes options to refresh_apt.
# Finds the host's package `manager`, and refreshes its lists.

export LC_ALL=C

# A host may have another system's manager installed as a tool, with an empty database.
if has apt-get && [ -s /var/lib/dpkg/status ]; then
    manager=apt
elif has dnf && has rpm; then
    manager=dnf
elif has apk; then
    manager=apk
else
    fail "the host has none of apt, dnf and apk"
fi

refresh() {
    case $manager in
    apt) refresh_apt ;;
    dnf) dnf -y --refresh makecache ;;
    apk) apk --wait 300 update ;;
    esac
    # A refresh that finds nothing new would leave the folder's time as it was.
    find_lists
    touch -c "$lists" 2>/dev/null || :
}

# Sets `lists` to the folder of the package lists, and `sources` to what says where they come from.
find_lists() {
    case $manager in
    apt)
        lists=/var/lib/apt/lists sources='/etc/apt/sources.list /etc/apt/sources.list.d'
        eval "$(apt-config shell lists Dir::State::lists/d)"
        ;;
    dnf)
        lists=/var/cache/dnf sources=/etc/yum.repos.d
        [ ! -d /var/cache/libdnf5 ] || lists=/var/cache/libdnf5
        ;;
    apk) lists=/var/cache/apk sources=/etc/apk/repositories ;;
    esac
}

# SECONDS: reports if there are lists, and they are younger than that and than their sources.
report_if_fresh() {
    find_lists
    [ -n "$(find "$lists/" -name '*Packages*' -o -name repomd.xml -o -name 'APKINDEX*' 2>/dev/null || :)" ] || return 0
    # shellcheck disable=SC2086 # It is a list of paths.
    [ -z "$(find $sources -newer "$lists" 2>/dev/null || :)" ] || return 0
    [ $(($(date +%s) - $(stat -c %Y "$lists"))) -ge "$1" ] || report fresh ''
}

# [OPTION...]: apt does not wait for the lock on the package lists, which a daily timer often holds.
refresh_apt() {
    waited=0
    until output=$(apt-get -q -o APT::Update::Error-Mode=any "$@" update 2>&1); do
        case $output in *'Could not get lock'*) [ "$waited" -lt 300 ] ;; *) false ;; esac || fail "$output"
        sleep 1
        waited=$((waited + 1))
    done
}
