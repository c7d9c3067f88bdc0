"""The role of a run. It has a module of its own, so that the options need not import the manifest."""

from enum import StrEnum


class Role(StrEnum):
    """What a run is for within its sweep."""

    BASELINE = "baseline"
    CANDIDATE = "candidate"
    # The baseline again with another sampling seed, which shows the noise of the set-up.
    CONTROL = "control"
    # A precision with a repair prompt, and the same precision without it on the same held-out tasks.
    REPAIR = "repair"
    REPAIR_CONTROL = "repair_control"
