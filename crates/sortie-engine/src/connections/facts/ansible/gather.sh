# shellcheck shell=sh
# Prints what Ansible's facts are made from, as NAME=VALUE lines. The caller sets $parts to the parts that it wants,
# and $interpreter to the command of the host's Python if the inventory names one.
(
    set +e
    wants() { case " ${parts-} " in *" $1 "*) ;; *) return 1 ;; esac }
    has() { command -v "$1" >/dev/null 2>&1; }
    say() { printf '%s=%s\n' "$1" "$2"; }
    each() { sed "s/^/$1=/"; }
    show() { say "$1" "$(cat "$2")"; }
    exec 2>/dev/null

    wants env && awk 'BEGIN { for (name in ENVIRON) { text = ENVIRON[name]; gsub(/\n/, "\001", text); print "env=" name "=" text } }'
    PATH=$PATH:/usr/local/sbin:/usr/sbin:/sbin

    if wants basics; then
        node=$(uname -n)
        say nodename "$node"
        say names "$(getent hosts "$(getent ahosts "$node" | awk '{ print $1; exit }')" | head -n 1)"
        say kernel_version "$(uname -v)"
        say bits "$(getconf LONG_BIT)"
        show machine_id /etc/machine-id
        show debian_version /etc/debian_version
        show centos_release /etc/centos-release
        show init /proc/1/comm
        say init_link "$(readlink /sbin/init)"
        say dnf_link "$(readlink -f /usr/bin/dnf)"
        say user "$(getent passwd "$(id -u)")"
        say ids "$(id -ru) $(id -u) $(id -rg) $(id -g)"
        say date "$(date '+%Y %m %d %H %M %S %s %A %w %W %Z %z %N')"
        grep -E '^(processor|physical id|cpu cores|siblings|model name)' /proc/cpuinfo | each cpu
        grep '^SwapTotal' /proc/meminfo | each swap
        show fips /proc/sys/crypto/fips_enabled
        each resolver </etc/resolv.conf
        capsh --print | sed -n 's/^Current: */capabilities=/p'
        show enforce /sys/fs/selinux/enforce
        show policyvers /sys/fs/selinux/policyvers
        each selinux </etc/selinux/config
        each cgroup </proc/1/cgroup
        tr '\0' '\n' </proc/1/environ | grep '^container='
        show systemd_container /run/systemd/container
        show xen /proc/xen/capabilities
        for name in product_name sys_vendor bios_vendor; do show "$name" "/sys/devices/virtual/dmi/id/$name"; done
        grep -E '^(kvm|vboxdrv|virtio) ' /proc/modules | cut -d ' ' -f 1 | each module
        for path in /run/systemd/system /sbin/openrc /etc/init.d /usr/bin/dnf /.dockerenv /proc/vz /proc/xen /sys/kernel/security/apparmor \
            /etc/ansible/facts.d/*.fact; do
            [ -e "$path" ] && say exists "$path"
        done
    fi

    if wants network && has ip; then
        say has_ip 1
        # Asking for a route sends no packet. Ansible asks for these addresses.
        say route4 "$(ip -4 route get 8.8.8.8 | head -n 1)"
        say route6 "$(ip -6 route get 2404:6800:400a:800::1012 | head -n 1)"
        ip -o address | each address
        # Ansible lists addresses in the order that the folder has, which a glob would sort.
        find /sys/class/net -mindepth 1 -maxdepth 1 | while read -r path; do
            [ -d "$path" ] || continue
            kind=$(cat "$path/type")
            [ -e "$path/bridge" ] && kind=bridge
            [ -e "$path/bonding" ] && kind=bonding
            say link "${path##*/} $kind $(cat "$path/mtu") $(cat "$path/operstate") $(cat "$path/flags") $(cat "$path/address")"
        done
    fi

    if wants mounts; then
        while read -r device point kind options dump pass; do
            case $device in /* | *:/*) ;; *) continue ;; esac
            [ "$kind" = none ] && continue
            point=$(printf '%b' "$(printf '%s' "$point" | sed 's/\\/\\0/g')")
            uuid=$(lsblk -ndo UUID "$device")
            sizes=$(timeout 10 stat -f -c '%S %s %b %a %c %d' "$point")
            say mount "$device $kind $options $dump $pass ${uuid:-N/A} ${sizes:-- - - - - -} $point"
        done </proc/mounts
    fi

    if wants lsb; then
        if has lsb_release; then lsb_release -a; else cat /etc/lsb-release; fi | each lsb
    fi

    if wants python; then
        for python in python3.13 python3.12 python3.11 python3.10 python3.9 python3.8 /usr/bin/python3 python3; do
            has "$python" && break
        done
        ${interpreter:-$python} -c 'import sys; print(*sys.version_info, sys.implementation.name, sys.executable)' | each python
    fi

    if wants packages; then
        if has dpkg-query; then
            say packages apt
            # shellcheck disable=SC2016
            dpkg-query -W -f '${db:Status-Status} ${Package} ${Version} ${Architecture} ${Section}\n' |
                sed -n '/^config-files /d; /^not-installed /d; s/^[^ ]* /package=/p'
        elif has rpm; then
            say packages rpm
            rpm -qa --qf 'package=%{NAME} %{VERSION} %{ARCH} %{RELEASE} %{EPOCH}\n'
        fi
    fi

    if wants services; then
        if [ -d /run/systemd/system ]; then
            say services systemd
            systemctl list-units --no-legend --plain --type service --all | each unit
            systemctl list-unit-files --no-legend --type service --all | each unit_file
        fi
        if has service && ! has chkconfig && ! has rc-status; then
            say services sysv
            service --status-all 2>&1 | each script
        fi
    fi
)
