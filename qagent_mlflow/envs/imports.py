"""Finds the modules that a team's code imports, because a change in one of them changes the test."""

import ast
import hashlib
import sys
from collections.abc import Iterator
from importlib import metadata
from importlib.machinery import PathFinder
from importlib.util import find_spec, resolve_name
from pathlib import Path

_HASH_DIGITS = 16


def imported_modules(source: str) -> dict[str, str]:
    """Return the hash of each of the team's own modules, and the version of each installed package.

    Imports inside functions count, and so do those of the team's modules. No module is run.
    """
    found: dict[str, str] = {}
    installed: set[str] = set()
    waiting = list(imports_in(source, None))
    while waiting:
        name = waiting.pop()
        top = name.partition(".")[0]
        if name in found or top in sys.stdlib_module_names or top == "qagent_mlflow":
            continue
        if not (file := _source_file(name)):
            continue
        if {"site-packages", "dist-packages"} & set(file.parts):
            installed.add(top)
        elif file.suffix == ".py":
            content = file.read_bytes()
            found[name] = source_hash(content)
            waiting += imports_in(content, name if file.stem == "__init__" else name.rpartition(".")[0])
    if installed:
        owners = metadata.packages_distributions()
        found |= {
            top: ", ".join(sorted(set(map(metadata.version, owners.get(top, ()))))) for top in installed
        }
    return dict(sorted(found.items()))


def source_hash(content: bytes) -> str:
    """Return the hash of a source file, whichever line ends the checkout gave it."""
    return hashlib.sha256(content.replace(b"\r\n", b"\n")).hexdigest()[:_HASH_DIGITS]


def imports_in(source: str | bytes, package: str | None) -> Iterator[str]:
    """Yield every name that an import statement could load as a module, with the packages above it."""
    try:
        tree = ast.parse(source)
    except SyntaxError:
        # The module fails when the team's code imports it.
        return
    for node in ast.walk(tree):
        for name in _imported_names(node, package):
            parts = name.split(".")
            for length in range(1, len(parts) + 1):
                yield ".".join(parts[:length])


def _imported_names(node: ast.AST, package: str | None) -> list[str]:
    if isinstance(node, ast.Import):
        return [alias.name for alias in node.names]
    if not isinstance(node, ast.ImportFrom):
        return []
    try:
        module = resolve_name("." * node.level + (node.module or ""), package)
    except ImportError:
        # A script may try a relative import first, and fall back on a plain one.
        return []
    return [f"{module}.{alias.name}" for alias in node.names]


def _source_file(name: str) -> Path | None:
    top, *inner = name.split(".")
    try:
        spec = find_spec(top)
    except ValueError:
        # A module that was made in memory has no file.
        return None
    # find_spec would import the packages above a dotted name.
    for part in inner:
        folders = spec and spec.submodule_search_locations
        spec = PathFinder.find_spec(part, list(folders)) if folders else None
    return Path(spec.origin) if spec and spec.has_location and spec.origin else None
