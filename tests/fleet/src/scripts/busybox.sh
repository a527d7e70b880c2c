#!/bin/sh
# Replaces a machine's shell and utilities with BusyBox's, except for the utilities that manage the machine.
set -eu
cd /usr/bin
applets=$(busybox --list)
# shellcheck disable=SC2086 # The names are single words.
busybox rm -f $applets
busybox --install -s /usr/bin
for name in dpkg dpkg-deb run-parts start-stop-daemon reboot halt poweroff; do
    rm -f "$name"
    if [ -e "/run/fleet/bin/$name" ]; then cp -a "/run/fleet/bin/$name" .; fi
done
ln -sf busybox /bin/sh
