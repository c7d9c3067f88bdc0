"""Reads a problem's own files and no others, so that a package cannot make the judge read the machine."""

import os
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any

from qagent_mlflow.errors import InputError
from qagent_mlflow.io.text import read_text
from qagent_mlflow.io.yaml_files import load_yaml
from qagent_mlflow.judge.blob import FileBlob

LFS_POINTER = b"version https://git-lfs."
# Git LFS keeps its pointers under this size, so larger files need not be opened.
LFS_POINTER_BYTES = 1024


class Folder:
    """A problem's folder. Its files are named by relative POSIX paths."""

    def __init__(self, path: Path) -> None:
        self.path = Path(os.path.abspath(path))  # noqa: PTH100 (a linked folder keeps the link's name)
        self._real = path.resolve()

    def has(self, name: str) -> bool:
        return os.path.lexists(self.path / name)

    def blob(self, name: str) -> FileBlob:
        path = self._inside(name)
        if not path.is_file():
            state = "is not a file" if path.exists() else "is missing"
            raise InputError(f"{path} {state}. Restore it, or correct its name in the problem's settings.")
        try:
            size = path.stat().st_size
            with path.open("rb") as stream:
                if size < LFS_POINTER_BYTES:
                    refuse_lfs_pointer(stream.read(), str(path))
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}. Check its permissions.") from None
        return FileBlob(path, size)

    def text(self, name: str) -> str:
        return read_text(self.blob(name).path, "problem file")

    def yaml(self, name: str) -> dict[str, Any]:
        document = load_yaml(self.text(name), self.path / name)
        if document is not None and not isinstance(document, dict):
            raise InputError(f"{self.path / name} is not a YAML mapping. Write it as lines of 'key: value'.")
        return document or {}

    def children(self, name: str) -> list[str]:
        """Return what a subfolder holds, sorted and without hidden files.

        Empty if there is no such folder.
        """
        path = self._inside(name)
        try:
            found = [child.name for child in path.iterdir()] if path.is_dir() else []
        except OSError as error:
            raise InputError(f"Cannot list {path}: {error.strerror}. Check its permissions.") from None
        return [str(PurePosixPath(name, child)) for child in sorted(found) if not is_clutter(child)]

    def is_folder(self, name: str) -> bool:
        path = self._inside(name)
        if path.is_dir() and any(parent.samefile(path) for parent in path.parents):
            raise InputError(f"{path} is a link to a folder that holds it. Remove the link.")
        return path.is_dir()

    def walk(self, name: str = "") -> list[str]:
        """Return every file under a subfolder."""
        return [
            file
            for child in self.children(name)
            for file in (self.walk(child) if self.is_folder(child) else [child])
        ]

    def unsupported(self, name: str, feature: str, fix: str = "") -> InputError:
        return InputError(
            f"{self.path / name} uses {feature}, which qagent cannot judge faithfully. "
            f"{fix or 'Leave this problem out'}."
        )

    def _inside(self, name: str) -> Path:
        if leaves_folder(name):
            raise InputError(
                f"The path {name!r} leaves the problem's folder {self.path}. "
                "Move the file into the folder, and name it by a relative path."
            )
        path = self.path / name
        if not Path(os.path.realpath(path)).is_relative_to(self._real) and not self._in_hub_cache(path):
            raise InputError(
                f"{path} is a link that leaves the problem's folder. Replace it with a copy of its target."
            )
        return path

    def _in_hub_cache(self, path: Path) -> bool:
        """Return whether the path is a link from REPO/snapshots into REPO/blobs in the hub's cache."""
        if not path.is_symlink():
            return False
        target = Path(os.path.normpath(path.parent.resolve() / path.readlink()))
        repository = target.parent.parent
        return (
            target.parent.name == "blobs"
            and repository.name.startswith("datasets--")
            and self._real.is_relative_to(repository / "snapshots")
        )


def leaves_folder(name: str) -> bool:
    # Windows paths know both separators, and drive letters.
    path = PureWindowsPath(name)
    return bool(path.anchor) or ".." in path.parts or "\0" in name


def is_clutter(name: str) -> bool:
    """Return whether this is a file that editors, archivers or interpreters leave behind."""
    return any(
        part.startswith(".") or part in ("__MACOSX", "__pycache__") for part in PurePosixPath(name).parts
    )


def refuse_lfs_pointer(start: bytes, where: str) -> None:
    if start.startswith(LFS_POINTER):
        raise InputError(
            f"{where} is a Git LFS pointer in place of the data. "
            "Run `git lfs install` and `git lfs pull` in the clone that it came from."
        )
