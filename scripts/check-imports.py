#!/usr/bin/env python3
"""Fails if source files of one crate import each other in a circle.

A file imports the file that defines a name, whichever module re-exports it. Declaring a
module or re-exporting a name is no import. Tests are left out.
"""

import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

Name = tuple[str, ...]

COMMENT_OR_STRING = re.compile(r'//[^\n]*|r#".*?"#|\'"\'|"(?:\\.|[^"\\])*"', re.DOTALL)
INLINE_TESTS = re.compile(r"^#\[cfg\(test\)\]\nmod \w+ \{.*", re.DOTALL | re.MULTILINE)
USE = re.compile(r"^\s*(pub(?:\(\w+\))? )?use ([^;]+);", re.MULTILINE)
MOD = re.compile(r"^(#\[cfg\(test\)\]\n)?(?:pub\S* )?mod (\w+);", re.MULTILINE)
PATH = re.compile(r"(?<![\w:])\w+(?:::\w+)*")


@dataclass
class Module:
    """One source file."""

    file: Path
    aliases: dict[str, Name]
    mentions: set[Name]


def expand(tree: str) -> Iterator[str]:
    """Turns `a::{b, c::{d}}` into `a::b` and `a::c::d`."""
    while group := re.search(r"([\w:]*)\{([^{}]*)\}", tree):
        items = (
            group[1] + item.strip() for item in group[2].split(",") if item.strip()
        )
        tree = tree.replace(group[0], ",".join(items), 1)
    return (item.strip().removesuffix("::self") for item in tree.split(","))


def read(file: Path, name: Name, modules: dict[Name, Module]) -> None:
    """Adds a module and those below it."""
    text = INLINE_TESTS.sub("", COMMENT_OR_STRING.sub("", file.read_text()))
    aliases: dict[str, Name] = {}
    mentions = set(PATH.findall(MOD.sub("", USE.sub("", text))))
    for is_export, tree in USE.findall(text):
        for item in expand(tree):
            path, _, alias = item.partition(" as ")
            aliases[alias or path.split("::")[-1]] = tuple(path.split("::"))
            if not is_export:
                mentions.add(path)
    children = {child for is_test, child in MOD.findall(text) if not is_test}
    # A bare word that is a child's name is a variable or a field.
    paths = {tuple(path.split("::")) for path in mentions - children}
    modules[name] = Module(file, aliases, paths)
    folder = file.with_suffix("") if name else file.parent
    for child in children:
        read(folder / f"{child}.rs", (*name, child), modules)


def resolve(
    path: Name, at: Name, modules: dict[Name, Module], *, local: bool = False
) -> Name | None:
    """The module that defines `path` as it is written in `at`, if it is in this crate."""
    if not path:
        return None
    first, rest = path[0], path[1:]
    steps = {"crate": (), "self": at, "super": at[:-1]}
    alias = modules[at].aliases.get(first)
    if first in steps:
        return resolve(rest, steps[first], modules, local=True)
    if (*at, first) in modules and (rest or not alias):
        return resolve(rest, (*at, first), modules, local=True)
    if alias:
        return None if alias[0] == first else resolve(alias + rest, at, modules)
    return at if local else None


def circles(root: Path) -> set[tuple[Path, ...]]:
    """Each set of files that all reach one another."""
    modules: dict[Name, Module] = {}
    read(root, (), modules)
    reach = {
        name: {
            target
            for path in module.mentions
            if (target := resolve(path, name, modules)) not in (None, name)
        }
        for name, module in modules.items()
    }
    for middle in modules:
        for targets in reach.values():
            if middle in targets:
                targets |= reach[middle]
    return {
        tuple(
            sorted(
                modules[it].file for it in modules if {it} <= mine and name in reach[it]
            )
        )
        for name, mine in reach.items()
        if name in mine
    }


def main() -> None:
    """Checks the crates in the folders that are named."""
    roots = (
        root
        for folder in sys.argv[1:]
        for root in (Path(folder, "src/lib.rs"), Path(folder, "src/main.rs"))
        if root.exists()
    )
    found = sorted(circle for root in roots for circle in circles(root))
    for circle in found:
        print("These files import each other:", *circle, sep="\n  ")
    sys.exit(bool(found))


if __name__ == "__main__":
    main()
