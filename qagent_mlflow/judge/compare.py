"""Compares a program's output with the answer, a line at a time."""

import math
import operator
import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain, zip_longest

from qagent_mlflow.judge.problem import Floats, KattisDefault, Standard

Lines = Iterable[bytes]
Same = Callable[[bytes, bytes], bool]

_TOKEN = re.compile(rb"\S+")
_TOKEN_OR_SPACE = re.compile(rb"\S+|\s+")
# float() alone would also take nan, inf and 1_000.
_NUMBER = re.compile(rb"[+-]?(?:\d++\.?\d*+|\.\d++)(?:[eE][+-]?\d++)?")
_LONG_LINE = 2**20


def matches(rule: Standard | Floats | KattisDefault, output: Lines, answer: Lines) -> bool:
    match rule:
        case Standard():
            return _by_line(output, answer, operator.eq)
        case Floats(precision, error):
            tolerance = 10.0**-precision
            absolute = 0 if error == "relative" else tolerance
            relative = 0 if error == "absolute" else tolerance
            return _by_line(output, answer, partial(_close, absolute, relative))
        case KattisDefault():
            return _kattis(rule, output, answer)


def _by_line(output: Lines, answer: Lines, same: Same) -> bool:
    """Return whether both have the same tokens on the same lines.

    Blank lines and extra spaces are ignored.
    """

    def same_line(given: bytes, expected: bytes) -> bool:
        return _pairwise(_tokens(given), _tokens(expected), same)

    return _pairwise(_filled(output), _filled(answer), same_line)


def _kattis(rule: KattisDefault, output: Lines, answer: Lines) -> bool:
    absolute, relative = rule.float_absolute_tolerance, rule.float_relative_tolerance
    same: Same = operator.eq
    if absolute is not None or relative is not None:
        same = partial(_close, absolute or 0, relative or 0)
    if not rule.case_sensitive:
        output, answer = map(bytes.lower, output), map(bytes.lower, answer)
    split = partial(_found, _TOKEN_OR_SPACE) if rule.space_change_sensitive else _tokens
    return _pairwise(chain.from_iterable(map(split, output)), chain.from_iterable(map(split, answer)), same)


def _pairwise(output: Iterable[bytes], answer: Iterable[bytes], same: Same) -> bool:
    pairs = zip_longest(output, answer, fillvalue=b"")
    return all(given == expected or same(given, expected) for given, expected in pairs)


def _filled(lines: Lines) -> Iterator[bytes]:
    return filter(None, map(bytes.strip, lines))


def _tokens(line: bytes) -> Iterable[bytes]:
    # Splitting a line of 24 MiB would take hundreds of megabytes.
    return line.split() if len(line) < _LONG_LINE else _found(_TOKEN, line)


def _found(pattern: re.Pattern[bytes], line: bytes) -> Iterator[bytes]:
    return (found[0] for found in pattern.finditer(line))


def _close(absolute: float, relative: float, given: bytes, expected: bytes) -> bool:
    if not (_NUMBER.fullmatch(given) and _NUMBER.fullmatch(expected)):
        return False
    error = abs(float(given) - float(expected))
    return math.isfinite(error) and error <= max(absolute, relative * abs(float(expected)))
