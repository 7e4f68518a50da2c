#!/usr/bin/env bash
# Builds a statically linked binary, and prints its path.
#
# TRIPLE picks another Linux target than this machine's, whose linker must be set up for cargo.
# PROFILE picks another cargo profile than release.
set -euo pipefail
cd "$(dirname "$0")/.."

profile=${PROFILE:-release}
# Only the last link differs from an ordinary build, whose dependencies are reused.
"${CARGO:-cargo}" rustc --locked --profile "$profile" ${TRIPLE:+--target "$TRIPLE"} \
  --package holdkeeper --bin holdkeeper -- -C target-feature=+crt-static >&2
realpath "${CARGO_TARGET_DIR:-target}/${TRIPLE:+$TRIPLE/}${profile/#dev/debug}/holdkeeper"
