"""A precision has the same colour and marker in every chart and report."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

# Okabe and Ito's palette and two of Tol's, which readers with any common colour blindness can tell apart.
_COLOURS = {
    "bf16": "#0072B2",
    "gptq4": "#D55E00",
    "gptq8": "#009E73",
    "awq4": "#CC79A7",
    "rtn4": "#E69F00",
    "fp8": "#56B4E9",
    "fp32": "#000000",
    "fp16": "#332288",
    "rtn8": "#999933",
}
_MARKERS = "osD^vPX*p"


@dataclass(frozen=True)
class SeriesStyle:
    colour: str
    marker: str
    # For a run whose colour an earlier one has, such as the same precision of another model.
    hatch: str


def looks(names: Iterable[str]) -> dict[str, SeriesStyle]:
    """Give each run a colour and a marker. A name that holds no precision takes the first free colour."""
    order = list(_COLOURS)
    known = {
        name: next((order.index(word) for word in re.split(r"[\W_]", name.lower()) if word in order), None)
        for name in names
    }
    taken = [index for index in known.values() if index is not None]
    found: dict[str, SeriesStyle] = {}
    for name, index in known.items():
        if index is None:
            taken.append(index := min(range(len(order)), key=taken.count))
        colour = _COLOURS[order[index]]
        earlier = sum(look.colour == colour for look in found.values())
        found[name] = SeriesStyle(
            colour, _MARKERS[(index + earlier) % len(_MARKERS)], ("", "////", "....")[earlier % 3]
        )
    return found
