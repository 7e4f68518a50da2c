#!/usr/bin/env python3
"""Prints the CycloneDX bill of materials of the static binary.

Usage: sbom.py TRIPLE BINARY

It asks `cargo tree` about the package holdkeeper alone. Tools that read `cargo metadata`
see the features of the whole workspace, and so list crates that only the tests use.
Build scripts' dependencies and procedural macros are not linked, and are left out.
"""

import hashlib
import json
import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path
from urllib.parse import quote

ROOT = Path(__file__).resolve().parent.parent
# Depth, name, version, the folder of a workspace member, and the licence.
LINE = re.compile(r"(\d+)(\S+) v(\S+)(?: \(.*\))?\|(.+?)(?: \(\*\))?")

Component = dict[str, object]


def output(*command: str) -> str:
    """What a command prints."""
    return subprocess.check_output(command, cwd=ROOT, text=True).strip()


def library(name: str, version: str, licence: str) -> Component:
    """A component. Old crates write a choice of licences with a slash."""
    return {
        "type": "library",
        "bom-ref": f"{name}@{version}",
        "name": name,
        "version": version,
        "licenses": [{"expression": re.sub(r" */ *", " OR ", licence)}],
    }


def sha256(digest: str) -> list[dict[str, str]]:
    """A component's hashes."""
    return [{"alg": "SHA-256", "content": digest}]


def crates(triple: str) -> tuple[dict[str, Component], dict[str, set[str]]]:
    """The linked crates, the binary's own first, and what each depends on."""
    lock = tomllib.loads((ROOT / "Cargo.lock").read_text())
    checksums = {(p["name"], p["version"]): p.get("checksum") for p in lock["package"]}
    tree = output(
        os.environ.get("CARGO", "cargo"),
        *["tree", "--locked", "--package", "holdkeeper", "--target", triple],
        *["--edges", "normal,no-proc-macro", "--color", "never"],
        *["--prefix", "depth", "--format", "{p}|{l}"],
    )
    components: dict[str, Component] = {}
    edges: dict[str, set[str]] = {}
    ancestors: list[str] = []
    for line in tree.splitlines():
        match = LINE.fullmatch(line)
        if not match:
            sys.exit(f"error: no crate with a licence in cargo tree's line {line!r}")
        depth, name, version, licence = match.groups()
        component = library(name, version, licence)
        # The workspace's own crates have none, and are in no registry.
        if checksum := checksums[name, version]:
            component["purl"] = f"pkg:cargo/{name}@{quote(version)}"
            component["hashes"] = sha256(checksum)
        ref = str(component["bom-ref"])
        components[ref] = component
        edges.setdefault(ref, set())
        del ancestors[int(depth) :]
        if ancestors:
            edges[ancestors[-1]].add(ref)
        ancestors.append(ref)
    return components, edges


def toolchain() -> list[Component]:
    """What the static link takes from this machine, which cargo does not know of."""
    rust = output("rustc", "--version").split()[1]
    glibc = output("getconf", "GNU_LIBC_VERSION").split()[1]
    gcc = output("gcc", "-dumpfullversion")
    return [
        library("rust-std", rust, "MIT OR Apache-2.0"),
        library("glibc", glibc, "LGPL-2.1-or-later"),
        library("libgcc", gcc, "GPL-3.0-or-later WITH GCC-exception-3.1"),
    ]


def main() -> None:
    """Prints the same document for the same binary: it has no time and no serial number."""
    if len(sys.argv) != 3:
        sys.exit("usage: sbom.py TRIPLE BINARY")
    components, edges = crates(sys.argv[1])
    root = next(iter(components))
    for component in toolchain():
        components[str(component["bom-ref"])] = component
        edges[root].add(str(component["bom-ref"]))
    digest = hashlib.sha256(Path(sys.argv[2]).read_bytes()).hexdigest()
    binary = components.pop(root) | {"type": "application", "hashes": sha256(digest)}
    document = {
        "bomFormat": "CycloneDX",
        "specVersion": "1.6",
        "version": 1,
        "metadata": {"component": binary},
        "components": [components[ref] for ref in sorted(components)],
        "dependencies": [
            {"ref": ref, "dependsOn": sorted(edges[ref])} for ref in sorted(edges)
        ],
    }
    print(json.dumps(document, indent=2))


if __name__ == "__main__":
    main()
