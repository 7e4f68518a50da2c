#!/usr/bin/env bash
# Fails if the files in dist/ are not fit to publish.
set -euo pipefail
cd "$(dirname "$0")/.."

status=0
complain() {
  echo "error: $1" >&2
  status=1
}

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
version=$(sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
name=dist/holdkeeper-$version
binary=$(echo "$name"-linux-a??64)

(cd dist && sha256sum --check --quiet SHA256SUMS) || complain "a checksum is wrong"

headers=$(readelf --program-headers "$binary")
[[ $headers != *INTERP* ]] || complain "the binary is not statically linked"
[[ $("$binary" --version) == "holdkeeper $version ("* ]] || complain "the binary is not version $version"

image="image: \"?holdkeeper:$version\"?$"
helm template "$name.tgz" >"$work/rendered.yaml"
grep -qE "$image" "$work/rendered.yaml" || complain "the chart does not run the image of $version"
grep -qE "$image" "$name.yaml" || complain "the manifest does not run the image of $version"

mkdir "$work/image" "$work/root"
tar -xf "$name.tgz" -C "$work"
tar -xf "$name-config.tar.gz" -C "$work"
tar -xf "$binary.oci.tar" -C "$work/image"
for blob in "$work"/image/blobs/sha256/*; do
  if gzip --test "$blob" 2>/dev/null; then tar -xzf "$blob" -C "$work/root"; fi
done
cmp --quiet "$binary" "$work/root/usr/bin/holdkeeper" || complain "the image has another binary"

# Cargo names each folder of sources after its registry's host.
private=("$PWD"/{crates,charts,config}/ "$(rustc --print sysroot)/" "${CARGO_HOME:-$HOME/.cargo}/")
for folder in "${CARGO_HOME:-$HOME/.cargo}"/registry/src/*; do
  folder=${folder##*/}
  private+=("${folder%-*}")
done
private+=("$(realpath -m "${CARGO_TARGET_DIR:-target}")/")
for text in "${private[@]}"; do
  if files=$(grep -rlF -- "$text" dist "$work"); then complain "$text appears in ${files//$'\n'/, }"; fi
done
exit $status
