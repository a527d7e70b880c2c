#!/bin/sh
# Runs as process 1 of a machine, from one boot until stdin closes or it is told to stop. $1 is the machine's folder and
# $2 its name. Prints its outer pid, and later "reboot" if a reboot is requested. If $3 is "systemd", systemd takes over
# once the files are mounted.
set -eu
umask 022
folder=$1
read -r outer_pid _ </proc/self/stat
echo "$2" >/proc/sys/kernel/hostname

cd "$folder/disk"
cat /proc/sys/kernel/random/uuid >boot_id.new
mv boot_id.new boot_id
mount -n --all --fstab "$folder/fstab"
cd root
mkdir -m 755 run/sshd run/old
mkdir -m 1777 run/lock
pivot_root . run/old
cd /

# Use the fleet's own copy of the utilities, since a test may replace the machine's with BusyBox.
system_path=$PATH
PATH=/run/fleet/bin:$PATH
hash -r
umount -n -l /run/old

if [ ! -e "$folder/installed" ]; then
    sh -eu "$folder/install" "$2"
    : >"$folder/installed"
fi

if [ "${3-}" = systemd ]; then
    mount -n -t cgroup2 cgroup2 /sys/fs/cgroup
    echo "$outer_pid"
    exec env -i container=other /lib/systemd/systemd </dev/null >&2
fi

# BusyBox sends these same signals. The pause lets the command that sent the signal return.
trap 'sleep 0.1; echo reboot; exit' TERM
trap 'sleep 0.1; exit' USR1 USR2

# This uses `setsid -f`, because `&` would leave SIGINT ignored in every session.
if [ -x /etc/rc.local ]; then
    setsid -f env -i PATH="$system_path" /etc/rc.local </dev/null >&2
fi
setsid -f env -i PATH="$system_path" /bin/sh "$folder/serve" </dev/null >&2
echo "$outer_pid"

# Waiting, unlike reading, also reaps orphans.
exec 3<&0
cat <&3 >/dev/null &
wait $!
