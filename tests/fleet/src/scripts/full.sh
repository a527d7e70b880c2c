#!/bin/sh
# Mounts a full disk over the folder $1, with the same owner and mode.
set -eu
disk=$(mktemp -d /run/full.XXXXXX)
mount -t tmpfs -o "size=64k,$(stat -c 'mode=%a,uid=%u,gid=%g' "$1")" full "$disk"
head -c 65536 /dev/zero >"$disk/filler"
chown --reference="$1" "$disk/filler"

# The fleet's own folders must stay visible.
fleet=${FLEET_SHARED%/*}
case $fleet in "${1%/}"/*)
    inside=$disk${fleet#"${1%/}"}
    mkdir -p "$inside"
    mount --rbind "$fleet" "$inside"
    ;;
esac
mount --move "$disk" "$1"
