#!/usr/bin/env bash
# Builds a statically linked binary, and an image around it.
#
# BUILDER picks docker, podman or buildah. TRIPLE and PROFILE are as for build-static.sh. BINARY
# names a binary to use in place of building one.
set -euo pipefail
cd "$(dirname "$0")/.."

usage="usage: image.sh CONTAINERFILE IMAGE"
containerfile=${1:?$usage}
image=${2:?$usage}

fail() {
  echo "error: $1" >&2
  exit 1
}

builder=${BUILDER:-$(type -P docker podman buildah | head -n 1 || true)}
[[ -n $builder ]] || fail "found none of docker, podman and buildah"

triple=${TRIPLE:-$(rustc --print host-tuple)}
case $triple in
  x86_64-*-linux-*) platform=linux/amd64 ;;
  aarch64-*-linux-*) platform=linux/arm64 ;;
  *) fail "cannot build an image for $triple; set TRIPLE to an x86_64 or aarch64 Linux target" ;;
esac

binary=${BINARY:-$(scripts/build-static.sh)}

context=$(mktemp -d)
trap 'rm -rf "$context"' EXIT
install -m 755 "$binary" "$context/holdkeeper"
install -m 644 LICENSE "$containerfile" "$context"
"$builder" build --platform "$platform" --file "$context/$containerfile" --tag "$image" "$context"
