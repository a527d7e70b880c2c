#!/bin/sh
# A hypervisor whose VMs are namespaces. It runs as root on a fleet's host, in a private network.
#
#   vm node NUMBER HOST_KEY AUTHORIZED_KEYS    makes this host a compute node, at 10.0.NUMBER.2
#   vm create NAME ADDRESS | destroy NAME | list | enter NAME SCRIPT
set -eu
vms=/srv/vms

# serve HOST_KEY
serve() {
    /usr/sbin/sshd -f /dev/null -h "$1" -o PidFile=none -o UsePAM=no -o PasswordAuthentication=no
}

# trust AUTHORIZED_KEYS
trust() {
    install -d -o ops -g ops -m 700 /home/ops /home/ops/.ssh
    install -o ops -g ops -m 600 "$1" /home/ops/.ssh/authorized_keys
}

# The node gets a network of its own, with a link to the controller's and a bridge for its VMs.
node() {
    mkdir "$vms"
    cp "$3" /etc/image_keys
    trust /etc/image_keys
    ip netns add node
    ip link add "node$1" type veth peer name eth0 netns node
    ip address add "10.0.$1.1/24" dev "node$1"
    ip link set "node$1" up
    nsenter --net=/run/netns/node "$0" boot_node "$@"
}

boot_node() {
    ip address add "10.0.$1.2/24" dev eth0
    ip link add br0 type bridge
    ip address add 192.168.122.1/24 dev br0
    for link in lo eth0 br0; do ip link set "$link" up; done
    serve "$2"
}

# Like a real hypervisor, this returns before the VM answers SSH.
create() {
    echo "begin $1" >>/var/log/vm
    mkdir "$vms/$1"
    cp -a /etc "$vms/$1/etc"
    setsid -f unshare --mount --uts --net --pid --fork "$0" boot_vm "$@" </dev/null >"$vms/$1/log" 2>&1
    until [ -s "$vms/$1/pid" ]; do sleep 0.02; done
    ip link add "$1" type veth peer name eth0 netns "$(cat "$vms/$1/pid")"
    ip link set "$1" master br0 up
    ip neighbour flush dev br0
    echo "end $1" >>/var/log/vm
}

boot_vm() {
    read -r outer_pid _ </proc/self/stat
    mount -n -t proc proc /proc
    mount -n --bind "$vms/$1/etc" /etc
    for folder in /home /root /run /tmp /var/tmp /var/log; do mount -n -t tmpfs tmpfs "$folder"; done
    hostname "$1"
    echo "127.0.1.1 $1" >>/etc/hosts
    mkdir -m 755 /run/sshd
    chmod 755 /home
    trust /etc/image_keys
    echo "$outer_pid" >"$vms/$1/pid"
    until ip address add "$2/24" dev eth0; do sleep 0.02; done
    ip link set eth0 up
    sleep 1
    ssh-keygen -q -t ed25519 -N '' -f /etc/host_key
    serve /etc/host_key
    # Waiting also reaps orphans.
    sleep infinity &
    wait
}

destroy() {
    ip link delete "$1"
    kill -s KILL "$(cat "$vms/$1/pid")"
    rm -r "${vms:?}/$1"
}

list() { ls "$vms"; }

enter() { nsenter --target "$(cat "$vms/$1/pid")" --mount --uts --net --pid sh -ec "$2"; }

"$@"
