#!/usr/bin/env bash
# Fails if cargo-semver-checks finds that a library crate has broken the API that it had at its
# commit in compat/baselines.txt. Left to itself, the tool would build each crate twice with
# dependencies of its own, so it is given rustdoc's JSON of whole trees.
set -euo pipefail
cd "$(dirname "$0")/.."

baselines=compat/baselines.txt
CARGO_TARGET_DIR=$(realpath -m "${CARGO_TARGET_DIR:-target}")
export CARGO_TARGET_DIR PATH=$PATH:$PWD/.tools/bin
# rustdoc's JSON has another format in each toolchain.
work=$CARGO_TARGET_DIR/semver/$(rustdoc --version | cut -d ' ' -f 2)

fail() {
  echo "check-semver: $1" >&2
  exit 1
}

# Writes the JSON of the workspace in the folder $1 to the folder $2/json.
document() {
  mkdir -p "$2"
  # Cargo gives two checkouts the same artifacts and goes by mtimes, so it could take one's for the
  # other's. A wrapper's path is part of an artifact's hash, which keeps them apart.
  printf '#!/bin/sh\nexec "$@"\n' >"$2/rustc"
  # JSON is unstable. Setting RUSTC_BOOTSTRAP for cargo would rebuild the dependencies.
  cat >"$2/rustdoc" <<'EOF'
#!/bin/sh
RUSTC_BOOTSTRAP=1 exec rustdoc "$@" -Z unstable-options --output-format json \
  --document-private-items --document-hidden-items --cap-lints allow
EOF
  chmod +x "$2/rustc" "$2/rustdoc"
  # If cargo then skips a crate, its JSON is missing and not stale.
  rm -rf "$CARGO_TARGET_DIR"/doc/holdkeeper* "$2/json" "$2/json.new"
  (
    cd "$1"
    # The consumer stops compiling when an item is removed, which would hide the tool's report.
    RUSTC_WORKSPACE_WRAPPER=$2/rustc RUSTDOC=$2/rustdoc \
      cargo doc --locked --no-deps --workspace --exclude holdkeeper-consumer --lib
  )
  mkdir "$2/json.new"
  mv "$CARGO_TARGET_DIR"/doc/holdkeeper*.json "$2/json.new"
  mv "$2/json.new" "$2/json"
}

crates=()
declare -A commit_of
while read -r crate revision; do
  crates+=("$crate")
  commit_of[$crate]=$(git rev-parse --quiet --verify "$revision^{commit}") ||
    fail "this checkout lacks '$revision', the baseline of $crate"
done < <(grep -Ev '^[[:space:]]*(#|$)' "$baselines")

for library in crates/*/src/lib.rs; do
  crate=$(sed -n '/^name = /{s/.*"\(.*\)".*/\1/p;q}' "${library%/src/lib.rs}/Cargo.toml")
  [[ -n ${commit_of[$crate]:-} ]] || fail "$crate has no baseline in $baselines"
done

command -v cargo-semver-checks >/dev/null || fail "cargo-semver-checks is missing; .ci/run shows how to install it"

present=$work/tree-$(cksum <<<"$PWD" | cut -d ' ' -f 1)
document . "$present"

broken=()
for crate in "${crates[@]}"; do
  commit=${commit_of[$crate]}
  baseline=$work/$commit
  # A commit never changes, so its JSON is kept for the next run.
  if [[ ! -d $baseline/json ]]; then
    mkdir -p "$baseline/source"
    git archive "$commit" | tar -x -C "$baseline/source"
    document "$baseline/source" "$baseline"
    rm -r "$baseline/source"
  fi
  json=json/${crate//-/_}.json
  [[ -f $baseline/$json ]] || fail "$crate is not a library at ${commit:0:7}"
  [[ -f $present/$json ]] || fail "$crate is no longer a library"
  echo "$crate, against ${commit:0:7}"
  cargo semver-checks --release-type minor --baseline-rustdoc "$baseline/$json" --current-rustdoc "$present/$json" ||
    broken+=("$crate")
done
((${#broken[@]} == 0)) || fail "failed for ${broken[*]}"
