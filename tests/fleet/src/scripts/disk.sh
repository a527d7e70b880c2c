#!/bin/sh
# Makes a machine's disk at $1, in memory, and keeps it until stdin closes.
# Runs in a mount namespace of its own, so the mounts are seen nowhere else.
set -eu
umask 022
mount -n -t tmpfs -o mode=755 disk "$1"
cd "$1"
mkdir upper work root home dev dev/pts dev/shm
mkdir -m 1777 tmp
mkdir -m 700 root-home
mount -n -t overlay -o "lowerdir=/,upperdir=$1/upper,workdir=$1/work" overlay root

# The machine gets only devices that can do no harm, so no disk, console or watchdog.
cp -a /dev/null /dev/zero /dev/full /dev/random /dev/urandom /dev/tty \
    /dev/fd /dev/stdin /dev/stdout /dev/stderr dev
ln -s pts/ptmx dev/ptmx

echo ready
read -r _
