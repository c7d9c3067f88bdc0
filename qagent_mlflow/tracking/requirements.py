"""The pip requirements of a version's model: a wheel of this very qagent, and the libraries that it ran with.

The wheel makes a version load where qagent is not installed, and with the parser that was evaluated.
"""

import base64
import hashlib
import zipfile
from contextlib import suppress
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement
from packaging.version import Version

from qagent_mlflow._version import __version__

_DISTRIBUTION = "qagent-mlflow"
_PACKAGE = Path(__file__).resolve().parents[1]
_WHEEL = "Wheel-Version: 1.0\nGenerator: qagent\nRoot-Is-Purelib: true\nTag: py3-none-any\n"


def write_requirements(folder: Path, extra: str | None) -> list[str]:
    """Write the wheel into the new `folder`, and return the requirements of a model that has that folder."""
    folder.mkdir()
    wheel = _write_wheel(folder)
    return [f"{folder.name}/{wheel.name}" + (f"[{extra}]" if extra else ""), *_pinned_libraries(extra)]


def _pinned_libraries(extra: str | None) -> list[str]:
    pins = []
    for requirement in map(Requirement, metadata.requires(_DISTRIBUTION) or ()):
        if not requirement.marker or requirement.marker.evaluate({"extra": extra or ""}):
            # An engine may be installed in another environment. The wheel's own bounds then apply.
            with suppress(metadata.PackageNotFoundError):
                # A package index has no build such as 2.13+cpu.
                pins.append(f"{requirement.name}=={Version(metadata.version(requirement.name)).public}")
    return sorted(set(pins))


def _write_wheel(folder: Path) -> Path:
    """Pack the installed files. There is no source tree to run a build in, once qagent is installed."""
    stem = f"{_PACKAGE.name}-{__version__}"
    files = {
        path.relative_to(_PACKAGE.parent).as_posix(): path.read_bytes()
        for path in sorted(_PACKAGE.rglob("*"))
        if path.is_file() and not {"__pycache__", "project"} & set(path.relative_to(_PACKAGE).parts)
    }
    installed = metadata.distribution(_DISTRIBUTION)
    for name in ("METADATA", "entry_points.txt"):
        files[f"{stem}.dist-info/{name}"] = (installed.read_text(name) or "").encode()
    files[f"{stem}.dist-info/WHEEL"] = _WHEEL.encode()
    record = [f"{name},sha256={_digest(data)},{len(data)}" for name, data in files.items()]
    files[f"{stem}.dist-info/RECORD"] = "\n".join([*record, f"{stem}.dist-info/RECORD,,", ""]).encode()
    path = folder / f"{stem}-py3-none-any.whl"
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as wheel:
        for name, data in files.items():
            wheel.writestr(name, data)
    return path


def _digest(data: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
