#!/usr/bin/env bash
# Builds the image and the chart of the last release into .tools/lab, for the story `upgrade`. A
# commit never changes, so that is done once.
set -euo pipefail
cd "$(dirname "$0")/.."

release=d37071c
out=$PWD/.tools/lab/released
[[ -f $out/commit && $(<"$out/commit") == "$release" ]] && exit

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
git archive "$release" | tar -x -C "$work"
rm -rf "$out"
mkdir -p "$out"

source scripts/private-store.sh
use_private_store "$work"
image=localhost/holdkeeper:released
# In one build folder, cargo could take this checkout's crates for the release's.
CARGO_TARGET_DIR=$work/target BUILDER=buildah "$work/scripts/image.sh" Containerfile "$image" >/dev/null
buildah push --quiet "$image" "docker-archive:$out/image.tar:$image"
helm package "$work/charts/holdkeeper" --destination "$work/chart" >/dev/null
mv "$work"/chart/*.tgz "$out/chart.tgz"
echo "$release" >"$out/commit"
