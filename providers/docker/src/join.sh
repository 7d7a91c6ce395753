#!/bin/sh
# Comes before the node image's own entrypoint, which is in the arguments, and joins the cluster once containerd runs.
set -eu

# kind's nodes are privileged. Of the kernel's settings, only the network's are this container's own.
mount --bind /proc/sys /proc/sys
mount -o remount,bind,ro /proc/sys
mount --bind /proc/sys/net /proc/sys/net
mount -o remount,bind,rw /proc/sys/net

(umask 077 && printenv PLIMSOLL_JOIN >/etc/plimsoll-join.json)
unset PLIMSOLL_JOIN
(
  until [ -S /run/containerd/containerd.sock ]; do sleep 0.1; done
  for archive in /plimsoll/images/*.tar; do
    [ ! -e "$archive" ] || ctr --namespace k8s.io images import "$archive"
  done
  # A container that is started again has joined already.
  [ -e /etc/kubernetes/kubelet.conf ] || kubeadm join --config /etc/plimsoll-join.json --skip-phases preflight
) &
exec "$@"
