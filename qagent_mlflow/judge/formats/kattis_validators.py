"""A Kattis package's output validator: its own program, or the default one with its flags."""

import math
from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import Any

from qagent_mlflow.errors import InputError
from qagent_mlflow.judge.formats.folder import Folder
from qagent_mlflow.judge.formats.programs import custom_program
from qagent_mlflow.judge.problem import CustomProgram, KattisDefault

_SWITCHES = ("case_sensitive", "space_change_sensitive")
_TOLERANCES = {
    "float_absolute_tolerance": ("float_absolute_tolerance",),
    "float_relative_tolerance": ("float_relative_tolerance",),
    "float_tolerance": ("float_absolute_tolerance", "float_relative_tolerance"),
}


def find(folder: Folder) -> CustomProgram | None:
    for home in ("output_validator", "output_validators"):
        if children := folder.children(home):
            programs = [child for child in children if folder.is_folder(child)]
            if home == "output_validators" and len(children) > 1 and (programs or _several(children)):
                names = ", ".join(PurePosixPath(child).name for child in children)
                raise folder.unsupported(home, f"several validators ({names})", "Merge them into one")
            is_in_subfolder = len(programs) == len(children) == 1
            return _program(folder, programs[0] if is_in_subfolder else home)
    return None


def default(flags: Sequence[str], folder: Folder) -> KattisDefault:
    values: dict[str, Any] = {}
    words = iter(flags)
    for word in words:
        if word in _SWITCHES:
            values[word] = True
        elif word in _TOLERANCES:
            values |= dict.fromkeys(_TOLERANCES[word], _tolerance(word, next(words, ""), folder))
        else:
            raise InputError(
                f"{folder.path} gives the default validator the unknown flag {word!r}. "
                f"Use {', '.join([*_SWITCHES, *_TOLERANCES])}."
            )
    return KattisDefault(**values)


def _several(files: Sequence[str]) -> bool:
    """Return whether these are several validators. In the legacy layout, each file but a header is one."""
    return sum(not file.endswith((".h", ".hpp", ".md", ".txt")) for file in files) > 1


def _program(folder: Folder, home: str) -> CustomProgram:
    files = {name.removeprefix(f"{home}/"): folder.blob(name) for name in folder.walk(home)}
    if "build" in files or "run" in files:
        raise folder.unsupported(home, "a build or run script", "Keep only the source files")
    return custom_program(folder, home, files, "kattis")


def _tolerance(flag: str, text: str, folder: Folder) -> float:
    try:
        if 0 <= float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise InputError(f"{folder.path} gives {flag} the value {text!r}. Follow it with a number such as 1e-6.")
