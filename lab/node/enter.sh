#!/bin/sh
# The first process of the real node's namespaces. Takes the one folder of the host that stays writable, and a command.
set -eu
[ $$ -eq 1 ] || { echo 'Run "make test-node", which starts this in namespaces of its own.' >&2; exit 2; }
logs=$1
shift

# The kubelet would otherwise change the host's cgroups and kernel settings. The host's files are closed as well.
for path in /proc/sys/vm /proc/sys/kernel "$logs"; do mount --bind "$path" "$path"; done
findmnt --list --noheadings --uniq --output TARGET | while read -r target; do
  case $target in
    "$logs" | /proc | /dev | /dev/* | /run/* | /var/lib/*) ;;
    *) mount -o remount,bind,ro "$target" ;;
  esac
done
for path in /run /var/lib /var/log; do mount -t tmpfs tmpfs "$path"; done
# buildah starts itself again with an empty environment, so the loader must know the unpacked libraries.
ldconfig -X -C /run/ld.so.cache "$UNPACKED_LIBRARIES"
mount --bind /run/ld.so.cache /etc/ld.so.cache
mount --make-rshared /

# One bridge carries the pod network, the node's address and the default route. Nothing leads out of it.
hostname node
ip link set lo up
ip link add cni0 type bridge
ip address add 10.88.0.1/16 dev cni0
ip link set cni0 up
ip route add default dev cni0
echo 1 >/proc/sys/net/ipv4/ip_forward

export HOME=/var/lib/home TMPDIR=/var/lib/tmp
mkdir "$HOME" "$TMPDIR"
# Not exec: this shell stays, to reap the container runtime's orphans.
"$@"
