"""What qagent can know of a command's code without running it. A change in that code changes the test.

It starts from the files that the command and the tasks' ids name. From there it follows Python's imports,
pytest's conftest.py, and quoted names of other files, such as a prompt or an MCP server's script.
"""

import os
import re
import subprocess
from collections.abc import Iterable, Iterator
from importlib import metadata
from pathlib import Path

from qagent_mlflow.envs.imports import imports_in, source_hash

_CODE = {".py", ".js", ".mjs", ".cjs", ".ts", ".mts", ".sh", ".rb", ".go"}
# Any other file counts only if git tracks it, since it may be one that the command writes.
_PROMPTS = {".md", ".prompt", ".j2", ".jinja", ".jinja2", ".yaml", ".yml", ".toml"}
_PATH = re.compile(r"[\w./@-]+")
_QUOTED_PATH = re.compile(r"""(?<=["'`])[\w./@-]{1,200}(?=["'`])""")
_INSTALLED = {"site-packages", "dist-packages", "node_modules"}
_LARGEST_FILE = 16 * 2**20


def code_versions(words: Iterable[str], folder: Path, program: Path, task_file: Path) -> dict[str, str]:
    """Return the hash of each of the team's files, and the version of each package that they import."""
    tracked = {folder / name for name in _git(folder, "ls-files", "-z").split("\0") if name}
    names = {name for word in words for name in (word.partition("::")[0], *_PATH.findall(word))}
    waiting = [path for name in names for path in _named(name, [folder, folder / "src"])]
    found: dict[str, str] = {}
    packages: set[str] = set()
    visited = {task_file}
    while waiting:
        path = Path(os.path.normpath(waiting.pop()))
        if path in visited:
            continue
        visited.add(path)
        if not _is_source(path, tracked):
            continue
        content = path.read_bytes()
        found[os.path.relpath(path, folder)] = source_hash(content)
        above = [parent for parent in path.parents if parent.is_relative_to(folder)] or [path.parent]
        roots = [*above, folder, folder / "src"]
        if path.suffix in _CODE:
            pattern = _PATH if path.suffix == ".sh" else _QUOTED_PATH
            for name in set(pattern.findall(content.decode(errors="replace"))):
                waiting += _mentioned(name, roots, tracked)
        if path.suffix == ".py":
            waiting += [parent / "conftest.py" for parent in above]
            package = ".".join(path.parent.relative_to(above[-1]).parts) or None
            for module in set(imports_in(content, package)):
                waiting += _module_files(module, roots)
                packages.add(module.partition(".")[0])
    return dict(sorted(found.items())) | _package_versions(packages, program)


def commit_of(folder: Path) -> str | None:
    """Return the folder's git commit, which ends in -dirty if tracked files have changed since."""
    return _git(folder, "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*").strip() or None


def _named(name: str, roots: Iterable[Path]) -> Iterator[Path]:
    """A word of the command may be a path, or a module as in `python -m`."""
    for root in roots:
        yield root / name
        if all(part.isidentifier() for part in name.split(".")):
            yield from _module_files(name, [root])
            yield root.joinpath(*name.split("."), "__main__.py")


def _mentioned(name: str, roots: Iterable[Path], tracked: set[Path]) -> Iterator[Path]:
    for root in roots:
        yield root / name
        if name.startswith("."):
            # JavaScript and TypeScript leave the suffix out of an import.
            yield from (root / f"{name.removesuffix('.js')}{suffix}" for suffix in (".js", ".ts"))
    if Path(name).suffix in _PROMPTS | {".txt"}:
        # Code often joins a path from its parts, as in HERE / "prompts" / "system.md".
        yield from (path for path in tracked if path.name == name)


def _module_files(module: str, roots: Iterable[Path]) -> Iterator[Path]:
    for root in roots:
        place = root.joinpath(*module.split("."))
        yield place.with_name(f"{place.name}.py")
        yield place / "__init__.py"


def _is_source(path: Path, tracked: set[Path]) -> bool:
    is_prompt = path.suffix in _PROMPTS or (path.suffix == ".txt" and "prompt" in path.name.lower())
    if not (path in tracked or path.suffix in _CODE or is_prompt) or _INSTALLED.intersection(path.parts):
        return False
    return os.path.isfile(path) and os.access(path, os.R_OK) and path.stat().st_size <= _LARGEST_FILE  # noqa: PTH113


def _package_versions(packages: set[str], program: Path) -> dict[str, str]:
    """The command's Python may be another than qagent's. Its packages are beside its programs."""
    places = [str(place) for place in program.parent.parent.glob("lib/python*/site-packages")]
    versions = {}
    for distribution in metadata.distributions(path=places):
        files = (distribution.read_text("RECORD") or "").splitlines()
        if not packages.isdisjoint(re.split(r"[/.,]", line, maxsplit=1)[0] for line in files):
            versions[f"package {distribution.name}"] = distribution.version
    return dict(sorted(versions.items()))


def _git(folder: Path, *arguments: str) -> str:
    """Return nothing where there is no git, or no repository."""
    try:
        done = subprocess.run(["git", *arguments], cwd=folder, capture_output=True, check=True)
    except (OSError, subprocess.CalledProcessError):
        return ""
    return os.fsdecode(done.stdout)
