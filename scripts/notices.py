#!/usr/bin/env python3
"""Prints the licences of what is linked into the binary, which most of them require.

Usage: notices.py TRIPLE SBOM GLIBC_LICENSE
"""

import json
import os
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PREFIXES = ("license", "licence", "copying", "copyright", "notice")


def source_folders(triple: str) -> dict[str, Path]:
    """Where cargo has unpacked each crate of a registry, by its name in the SBOM."""
    command = [os.environ.get("CARGO", "cargo"), "metadata", "--locked"]
    command += ["--format-version", "1", "--filter-platform", triple]
    packages = json.loads(subprocess.check_output(command, cwd=ROOT))["packages"]
    return {
        f"{it['name']}@{it['version']}": Path(it["manifest_path"]).parent
        for it in packages
        if it["source"]
    }


def licence_texts(folder: Path) -> list[str]:
    """The licences and notices that a crate ships."""
    files = (it for it in sorted(folder.iterdir()) if it.is_file())
    named = (it for it in files if it.name.lower().startswith(PREFIXES))
    return [it.read_text(encoding="utf-8").strip() for it in named]


def main() -> None:
    """Lists each component, and then each text once."""
    if len(sys.argv) != 4:
        sys.exit("usage: notices.py TRIPLE SBOM GLIBC_LICENSE")
    folders = source_folders(sys.argv[1])
    users: dict[str, list[str]] = defaultdict(list)
    print("Holdkeeper's binary contains the following software.\n")
    for component in json.loads(Path(sys.argv[2]).read_bytes())["components"]:
        name = component["bom-ref"]
        print(f"{name}: {component['licenses'][0]['expression']}")
        if name in folders:
            for text in licence_texts(folders[name]):
                users[text].append(name)
        elif component["name"] == "glibc":
            users[Path(sys.argv[3]).read_text(encoding="utf-8").strip()].append(name)
    for text, names in users.items():
        print(f"\n{'=' * 80}\nFrom {', '.join(names)}:\n\n{text}")


if __name__ == "__main__":
    main()
