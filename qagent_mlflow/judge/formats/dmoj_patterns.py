"""Pairs inputs with answers by their names, for an init.yml that does not list its cases."""

import re
from collections.abc import Iterable
from pathlib import Path

from qagent_mlflow.errors import InputError
from qagent_mlflow.judge.formats.settings import Settings, parse

# The batch, which is the case's own number where there is none, and the case.
Position = tuple[str, str]


class _Formats(Settings):
    input_format: re.Pattern[str] | None = None
    output_format: re.Pattern[str] | None = None


def infer_cases(names: Iterable[str], settings: object, file: Path) -> list[dict[str, str]]:
    formats = parse(_Formats, settings, file, "test_cases")
    cases: dict[Position, dict[str, str]] = {}
    for name in sorted(names):
        for role, pattern in (("in", formats.input_format), ("out", formats.output_format)):
            position = _by_pattern(name, pattern, file) if pattern else _by_usual_names(name, role)
            if position and (other := cases.setdefault(position, {}).setdefault(role, name)) != name:
                raise InputError(
                    f"{file} does not list its cases, and {other} and {name} have the same number. "
                    "List the cases under test_cases."
                )
    for case in cases.values():
        if "in" not in case:
            raise InputError(
                f"{file} does not list its cases, and the answer {case['out']} has no input. "
                "Add the input, or list the cases under test_cases."
            )
    return [cases[position] for position in sorted(cases, key=lambda parts: tuple(map(_order, parts)))]


def _by_pattern(name: str, pattern: re.Pattern[str], file: Path) -> Position | None:
    if not (match := re.match(pattern.pattern, name, re.IGNORECASE)):
        return None
    groups = match.groupdict()
    if not groups.get("case"):
        raise InputError(f"The format {pattern.pattern} in {file} finds no case. Add a (?P<case>...) group.")
    return _position(groups.get("batch"), groups["case"])


def _by_usual_names(name: str, role: str) -> Position | None:
    """Find a case's position from a usual name, such as 7.in, sum.2.7.out or input7.txt."""
    name = name.lower()
    # The ending decides first, or interval7.out would be an input too.
    if name.endswith((".in", ".out")):
        fits = name.endswith(f".{role}")
    else:
        fits = f".{role}" in name or name.startswith(role)
    numbers = list(re.finditer(r"\d+", name))
    if not fits or not numbers:
        return None
    # Digits that end a word, as in day2.7.in, are not a batch.
    batched = len(numbers) > 1 and not re.search(r"\w$", name[: numbers[-2].start()])
    return _position(numbers[-2][0] if batched else None, numbers[-1][0])


def _position(batch: str | None, case: str) -> Position:
    batch = batch or case
    return str(int(batch)) if batch.isdecimal() else batch, str(int(case)) if case.isdecimal() else case


def _order(part: str) -> tuple[bool, int, str]:
    return (True, int(part), "") if part.isdecimal() else (False, 0, part)
