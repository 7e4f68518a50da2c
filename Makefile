# Every target builds the whole workspace, so that features resolve alike and dependencies compile once.

CARGO ?= cargo
PYTHON ?= python3
TARGET := $(or $(CARGO_TARGET_DIR),target)/debug
RELEASE := $(abspath $(TARGET)/../release)
VERSION := $(shell sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
PYTHON_FILES := $(shell find scripts e2e -name '*.py')
SHELL_FILES := .ci/run $(shell find config crates e2e scripts -name '*.sh')

export PATH := $(PATH):$(CURDIR)/.tools/bin

.DEFAULT_GOAL := help
.NOTPARALLEL:
.PHONY: help demo playground playground-nodes test test-unit test-full test-nodes game-day soak bench lint generate check-generated check-compat build tools lab check-lab image image-ceph release

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  make %-16s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

demo: tools build ## Play the stories on a local control plane
	$(TARGET)/demo

playground: tools build ## Keep that cluster running, and print its kubeconfig
	$(TARGET)/demo --playground

# `cargo test` alone would not build the binary that the scenarios run.
test: tools ## Run every test, with a sample of the crash points
	$(CARGO) build --locked --workspace --all-targets
	$(CARGO) test --locked --workspace --no-fail-fast

# The long tests, which play thousands of histories or claims, are left to `make test`.
test-unit: ## Run the quick tests that need no control plane
	$(CARGO) test --locked --workspace --no-fail-fast --lib --bins --test robfig -- \
		--skip simulation:: --skip any_history_is_safe --skip ten_times_the_claims

test-full: export HOLDKEEPER_CRASH_POINTS := all
test-full: test ## Run every test, with every crash point

test-nodes: lab ## Play the stories on real nodes in virtual machines, or only STORY; needs root
	$(if $(filter upgrade,$(or $(STORY),upgrade)),scripts/build-released.sh)
	@$(TARGET)/lab $(STORY)

game-day: STORY := game-day
game-day: lab ## Play growth, backups, a hang, reboots and a restore against one database, with SEED (1); needs root
	@$(TARGET)/lab --game-day $(or $(SEED),1)

playground-nodes: lab ## Keep that cluster running, and print how to reach it
	@$(TARGET)/lab --playground

lab: check-lab tools build
	scripts/build-lab.sh

check-lab:
	@scripts/check-lab.sh $(STORY)

bench: tools ## Measure the release binary beside kube-controller-manager
	$(CARGO) build --locked --release --workspace --bin holdkeeper --bin bench
	@HOLDKEEPER_BIN=$(RELEASE)/holdkeeper $(RELEASE)/bench $(BENCH)

soak: export HOLDKEEPER_SOAK_SECONDS ?= 600
soak: export HOLDKEEPER_SOAK_SEED ?= $(shell date +%s)
soak: tools build ## Run all four controllers under random faults, for HOLDKEEPER_SOAK_SECONDS (600)
	$(CARGO) test --locked --workspace --test scenarios interlocks::soak -- --nocapture

lint: tools ## Run rustfmt, clippy, the check for circular imports, ruff, mypy, shellcheck and helm lint
	$(CARGO) fmt --all --check
	$(CARGO) clippy --locked --workspace --all-targets -- -D warnings
	scripts/check-imports.py crates/*
	ruff format --no-cache --check $(PYTHON_FILES)
	ruff check --no-cache $(PYTHON_FILES)
	mypy --strict --cache-dir target/mypy $(PYTHON_FILES)
	shellcheck $(SHELL_FILES)
	helm lint --strict charts/holdkeeper

generate: tools build ## Rewrite the generated files
	scripts/generate.sh $(TARGET) .

check-generated: tools build ## Fail if a generated file is stale
	scripts/generate.sh --check $(TARGET) .

# Building the workspace builds compat/consumer, which checks what cargo-semver-checks cannot, such as types.
check-compat: build ## Fail if something that was written against the release would break
	scripts/check-compat.sh $(TARGET)
	scripts/check-semver.sh

image: ## Build the minimal image, named IMAGE, with Docker, Podman or buildah
	scripts/image.sh Containerfile $(or $(IMAGE),holdkeeper:$(VERSION))

image-ceph: ## Build the image that also has the Ceph programs
	scripts/image.sh Containerfile.ceph $(or $(IMAGE),holdkeeper:$(VERSION)-ceph)

release: tools ## Write the binary, the image, the chart and the other files of a release to dist/
	scripts/release.sh
	scripts/check-release.sh

build: ## Build the binaries, unoptimised
	$(CARGO) build --locked --workspace

tools: ## Fetch etcd, Kubernetes, helm and kustomize into .tools/, unless on PATH
	@$(PYTHON) scripts/fetch-tools.py
