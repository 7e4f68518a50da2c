#!/usr/bin/env bash
# Replaces dist/ with the files of a release, for this machine's architecture.
#
# PROFILE picks another cargo profile than release. BINARY names a binary to use in place of
# building one.
set -euo pipefail
shopt -s inherit_errexit
cd "$(dirname "$0")/.."

fail() {
  echo "error: $1" >&2
  exit 1
}

for program in buildah helm kustomize; do
  type -P "$program" >/dev/null || fail "$program is not on PATH"
done
glibc_license=${GLIBC_LICENSE:-/usr/share/common-licenses/LGPL-2.1}
[[ -f $glibc_license ]] || fail "$glibc_license is missing; set GLIBC_LICENSE to the text of the LGPL 2.1"
triple=$(rustc --print host-tuple)
case $triple in
  x86_64-*-linux-gnu) platform=linux-amd64 ;;
  aarch64-*-linux-gnu) platform=linux-arm64 ;;
  *) fail "cannot build a release on $triple; use x86_64 or aarch64 Linux with glibc" ;;
esac
if [[ -n $(git status --porcelain 2>/dev/null) ]]; then
  echo "warning: the checkout has changes, which the commit in --version does not name" >&2
fi

# Panic messages hold their source file's path, which would name this machine's folders and its
# registry. Naming the target keeps these flags from making other builds compile again.
build() {
  local folder flags=()
  "${CARGO:-cargo}" fetch --locked --target "$triple"
  # Of the prefixes that match, the last one counts.
  local prefixes=(
    "$PWD=."
    "$(realpath -m "${CARGO_TARGET_DIR:-target}")=target"
    "$(rustc --print sysroot)=rust"
  )
  for folder in "${CARGO_HOME:-$HOME/.cargo}"/registry/src/*; do prefixes+=("$folder=deps"); done
  flags=("${prefixes[@]/#/--remap-path-prefix=}")
  CARGO_ENCODED_RUSTFLAGS=$(IFS=$'\x1f' && echo "${flags[*]}") TRIPLE=$triple scripts/build-static.sh
}
binary=${BINARY:-$(build)}

version=$(sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
out=$work/dist
name=$out/holdkeeper-$version
mkdir "$out"

install -m 755 "$binary" "$name-$platform"
install -m 644 LICENSE "$out"
"${PYTHON:-python3}" scripts/sbom.py "$triple" "$name-$platform" >"$name-$platform.cdx.json"
"${PYTHON:-python3}" scripts/notices.py "$triple" "$name-$platform.cdx.json" "$glibc_license" >"$out/NOTICES.txt"
helm package charts/holdkeeper --destination "$out" >/dev/null
kustomize build config/base >"$name.yaml"
tar --create --gzip --owner=0 --group=0 --numeric-owner --file "$name-config.tar.gz" config

source scripts/private-store.sh
use_private_store "$work"
image=holdkeeper:$version
BINARY=$name-$platform BUILDER=buildah TRIPLE=$triple scripts/image.sh Containerfile "$image" >/dev/null
buildah push --quiet "$image" "oci-archive:$name-$platform.oci.tar:$image"

(cd "$out" && sha256sum -- *) >"$work/SHA256SUMS"
mv "$work/SHA256SUMS" "$out"
rm -rf dist
mv "$out" dist
ls -lh dist
