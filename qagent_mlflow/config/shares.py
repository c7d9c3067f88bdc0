"""Reads a share as people write it."""

import math


def parse_share(value: object) -> float:
    """Parse `5%` or `0.05`. Raises ValueError for a bare number of 1 or more, which could mean either."""
    text = str(value).strip()
    number = parse_number(text.removesuffix("%"))
    if text.endswith("%"):
        return number / 100
    if number >= 1:
        raise ValueError(f"a bare number is a fraction, so write {number:g}% or {number / 100:g}")
    return number


def parse_number(value: object) -> float:
    try:
        number = float(str(value))
    except ValueError:
        advice = "use a point for decimals" if "," in str(value) else "it is not a number"
        raise ValueError(advice) from None
    if not math.isfinite(number) or number < 0:
        raise ValueError("it must be a number of 0 or more")
    return number
