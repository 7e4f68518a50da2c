#!/usr/bin/env bash
# Says what this machine lacks for the real nodes, before anything is built. The argument is the
# story to be played; none means all.
set -euo pipefail

# Each program, and Debian's package for it.
needed=(
  buildah:buildah ip:iproute2 mke2fs:e2fsprogs mmdebstrap:mmdebstrap qemu-system-x86_64:qemu-system-x86
  ssh:openssh-client unshare:util-linux
)
if [[ ${1:-fence} == fence ]]; then
  needed+=(ceph:ceph-common ceph-mds:ceph-mds ceph-mon:ceph-mon ceph-osd:ceph-osd)
fi
if [[ ${1:-growth} =~ ^(growth|gates|game-day)$ ]]; then
  needed+=(prometheus:prometheus)
fi

problems=()
[[ $(uname -sm) == "Linux x86_64" ]] || problems+=("Linux on x86-64")
((EUID == 0)) || problems+=("root, for a network namespace and the nodes' disk")
for entry in "${needed[@]}"; do
  PATH=$PATH:/usr/sbin:/sbin type -P "${entry%:*}" >/dev/null ||
    problems+=("the program ${entry%:*}, from Debian's package ${entry#*:}")
done

if ((${#problems[@]})); then
  printf 'error: the real nodes need %s\n' "${problems[@]}" >&2
  exit 1
fi
