"""A script that prints which files an interpreter needs, or null if it is not installed.

It runs unconfined, and sees no program. Asking the loader is exact for every kind of install. Granting
/usr/lib or a conda prefix whole would expose the packages and data kept there.
"""

import contextlib
import json
import os
import platform
import shutil
import sys
from pathlib import Path

_PACKAGE_FOLDERS = ("site-packages", "dist-packages")


def survey() -> dict[str, object]:
    import ctypes

    path = [Path(entry) for entry in sys.path if entry]
    library = list(filter(Path.is_dir, path))
    # glibc loads libgcc_s only when a thread is ended early.
    for binary in ["libgcc_s.so.1", *(str(file) for folder in library for file in folder.glob("*.so"))]:
        with contextlib.suppress(OSError):
            ctypes.CDLL(binary)
    mappings = [line.split(maxsplit=5) for line in Path("/proc/self/maps").read_text().splitlines()]
    files = {
        # A Landlock rule has no exceptions, so the library is granted piece by piece.
        *(entry for folder in library for entry in folder.iterdir() if entry.name not in _PACKAGE_FOLDERS),
        *filter(Path.is_file, path),
        *(Path(fields[5]) for fields in mappings if "x" in fields[1] and len(fields) == 6),
        Path("/etc/ld.so.cache"),
    }
    return {
        "executable": str(Path(sys.executable).resolve()),
        "name": platform.python_implementation(),
        "version": platform.python_version(),
        "release": ".".join(map(str, sys.implementation.version[:3])),
        "library": list(map(str, library)),
        "files": sorted(str(file) for file in files if file.is_absolute() and file.exists()),
    }


def main() -> None:
    if len(sys.argv) == 1:
        print(json.dumps(survey()))
    elif interpreter := shutil.which(sys.argv[1]):
        # The same script again, without its argument, under the interpreter to be surveyed.
        os.execv(interpreter, [interpreter, *sys.orig_argv[1:-1]])
    else:
        print("null")


if __name__ == "__main__":
    main()
