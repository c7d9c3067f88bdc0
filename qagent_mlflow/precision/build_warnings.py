"""What a reader must know about how a checkpoint's build went."""

from collections.abc import Iterator, Mapping
from typing import Any

from qagent_mlflow.manifest import BuildCheck

_MOST_NAMED = 3


def build_warnings(recipe: Mapping[str, Any] | None, check: BuildCheck | None) -> Iterator[str]:
    if check and check.is_broken:
        yield (
            f"The checkpoint is a broken build: {check}. Its results show a fault of the quantizer, not the "
            "cost of fewer bits."
        )
    if rounded := (recipe or {}).get("rounded_modules"):
        more = f", and {len(rounded) - _MOST_NAMED:,} more" if len(rounded) > _MOST_NAMED else ""
        yield (
            "These modules could not be calibrated, and fell back to plain rounding: "
            f"{', '.join(map(str, rounded[:_MOST_NAMED]))}{more}. More calibration text may reach them."
        )
