"""Groups a run's unscored episodes by their cause."""

import re
from collections import Counter
from collections.abc import Iterable

# How many causes a message lists.
MOST_CAUSES = 8
_LONGEST_CAUSE = 400
# Request ids, addresses and token counts differ between errors that have one cause. An HTTP status is kept.
_VARYING = re.compile(r"(?<!HTTP )\b[\w-]*\d[\w-]*")


def unscored_causes(faults: Iterable[str | None]) -> list[tuple[str, int]]:
    """Return one example of each cause, in the server's own words, with its count. The commonest is first."""
    examples: dict[str, str] = {}
    counts = Counter[str]()
    for fault in faults:
        text = (fault or "no cause was recorded")[:_LONGEST_CAUSE]
        counts[examples.setdefault(_VARYING.sub("#", text)[: _LONGEST_CAUSE // 2], text)] += 1
    return counts.most_common()
