#!/bin/sh
# Runs a machine whose process 1 is systemd, from one boot until stdin closes or systemd ends.
# $1 is the machine's folder, and the rest is the command that boots it. Prints "reboot" if asked to.
set -eu
trap '' PIPE
folder=$1
shift

# systemd takes over the cgroup that it starts in, so it gets one below ours.
hierarchy=$(findmnt --noheadings --first-only --types cgroup2 --output TARGET) ||
    { echo 'a systemd host needs cgroup2 to be mounted' >&2 && exit 1; }
cgroup=$(mktemp -d "$hierarchy$(sed -n 's/^0:://p' /proc/self/cgroup)/sortie-fleet-XXXXXX")
chmod 755 "$cgroup"
echo "$cgroup" >"$folder/cgroup"

exec 3<&0
(echo 0 >"$cgroup/cgroup.procs" && exec "$@" 3<&-) &
machine=$!
(read -r _ <&3 || kill -KILL "$machine") >/dev/null &
tether=$!

status=0
wait "$machine" || status=$?
kill "$tether" 2>/dev/null || :
wait
# A cgroup can't be removed until its last process has ended.
while [ -d "$cgroup" ]; do
    find "$cgroup" -depth -type d -delete 2>/dev/null || sleep 0.02
done
: >"$folder/failed"
if [ "$status" = 133 ]; then echo reboot; fi
