#!/usr/bin/env bash
# Builds what the real nodes run, into .tools/lab. The root disk is built again only when its
# sources have changed. PROFILE picks the cargo profile of Holdkeeper's image, as for `make image`.
set -euo pipefail
cd "$(dirname "$0")/.."

lab=$PWD/.tools/lab
work=$lab/work
mkdir -p "$lab"
exec {lock}>"$lab/lock"
flock "$lock"
# A build that was killed has left its work folder.
rm -rf "$work"
mkdir "$work"
trap 'rm -rf "$work"' EXIT

source scripts/private-store.sh
use_private_store "$work"

# export_image NAME FOLDER: writes the image as containerd imports it.
export_image() {
  rm -f "$2/$1.tar"
  buildah push --quiet "localhost/$1:lab" "docker-archive:$2/$1.tar:localhost/$1:lab"
}

build_pod_images() {
  local context=$work/images name
  cp -R e2e/lab/images "$context"
  cp "$root/usr/bin/busybox" "$context"
  mkdir -p "$context/links" "$root/opt/images"
  for name in bin lib lib64; do ln -s "usr/$name" "$context/links/$name"; done
  for name in pause postgres; do
    buildah build --quiet --file "$context/Containerfile.$name" --tag "localhost/$name:lab" "$context" >/dev/null
    export_image "$name" "$root/opt/images"
  done
}

build_root_disk() {
  local root=$work/root
  local packages=(
    linux-image-cloud-amd64 tiny-initramfs kmod systemd-sysv udev dbus openssh-server
    containerd runc containernetworking-plugins conntrack iproute2 iptables
    busybox-static e2fsprogs mount postgresql-15 procps
  )
  # In a mount namespace of its own, so that a killed build leaves nothing mounted.
  mmdebstrap --quiet --mode=unshare --variant=essential --include="${packages[*]}" \
    --dpkgopt='path-exclude=/usr/share/'{doc,locale,man}'/*' bookworm "$root"

  cp -R e2e/lab/root/. "$root"
  install -m 755 .tools/node/{kubelet,kube-proxy} "$root/usr/local/bin"
  mkdir "$root/etc/node"
  # Each machine gets its name from the kernel's command line, and makes its ID on the first boot.
  rm "$root/etc/hostname"
  truncate --size=0 "$root/etc/machine-id" "$root/etc/resolv.conf"
  chroot "$root" systemctl --quiet enable \
    systemd-network-generator systemd-networkd import-images csi-node kubelet kube-proxy
  # PostgreSQL runs only in pods. The rest would only take CPU time.
  chroot "$root" systemctl --quiet mask \
    postgresql.service getty.target timers.target e2scrub_reap.service
  rm -r "$root/var/lib/postgresql"
  build_pod_images

  chroot "$root" mktirfs -o /initrd -m no -M no --include-modules=virtio_pci,virtio_blk \
    "$(basename "$root"/lib/modules/*)"
  mv "$root/initrd" "$lab/initrd"
  cp "$root"/boot/vmlinuz-* "$lab/kernel"
  rm -f "$lab/root.img"
  mke2fs -q -t ext4 -d "$root" "$lab/root.img" 6G >/dev/null
}

"${PYTHON:-python3}" scripts/fetch-tools.py --nodes

sources=$(find scripts/build-lab.sh e2e/lab .tools/pins/kubelet -type f -exec sha256sum {} + | sort)
if [[ ! -f $lab/root.sources || $(<"$lab/root.sources") != "$sources" ]]; then
  echo "Building the nodes' disk from Debian's packages. That takes a few minutes, once."
  rm -f "$lab/root.sources"
  build_root_disk
  echo "$sources" >"$lab/root.sources"
fi

# Static, since the nodes' C library may be older than this machine's.
"${CARGO:-cargo}" rustc --locked --package holdkeeper-csi-node -- -C target-feature=+crt-static
cp "${CARGO_TARGET_DIR:-target}/debug/csi-node" "$lab"

BUILDER=buildah scripts/image.sh Containerfile localhost/holdkeeper:lab >/dev/null
export_image holdkeeper "$lab"
