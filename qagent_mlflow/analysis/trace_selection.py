"""Selects the episodes that are most worth logging as traces."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from qagent_mlflow.analysis.run import Run

Key = tuple[str, str, int]


def select_traces(runs: Sequence[Run], count: int) -> set[Key]:
    """Return those whose outcome differs between the runs, then those whose errors do, then failures.

    Among equals, suites take turns and every task comes before any task's second trial.
    """
    seen: dict[Key, list[tuple[bool, int]]] = defaultdict(list)
    for run in runs:
        for episode in run.facts:
            if episode.scored:
                seen[episode.key].append((episode.success, len(episode.signatures)))
    ranks: dict[Key, tuple[int, int, int]] = {}
    turns = Counter[tuple[object, ...]]()
    for key in sorted(seen):
        outcomes, errors = (set(values) for values in zip(*seen[key], strict=True))
        dullness = [len(outcomes) > 1, len(errors) > 1, False in outcomes, True].index(True)
        repeat = turns[dullness, *key[:2]]
        ranks[key] = dullness, repeat, turns[dullness, repeat, key[0]]
        turns.update([(dullness, *key[:2]), (dullness, repeat, key[0])])
    return set(sorted(ranks, key=ranks.__getitem__)[:count])
