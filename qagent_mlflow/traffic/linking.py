"""Finds which of a log's exchanges are one conversation, from a few numbers for each.

A request continues the exchange whose messages and reply it repeats. Many conversations open with the same
words, so an exchange is continued by at most one request, and those conversations stay apart.
"""

from array import array
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from qagent_mlflow.traffic.conversation import Exchange, short_hash

Hashes = NDArray[np.uint64]
Numbers = NDArray[np.int32]

# How many replies back a request may find the exchange before it, if those between were not logged.
_LONGEST_GAP = 8
_BLOCK = 2**18


@dataclass(frozen=True)
class Links:
    # For each exchange, the number of its conversation.
    conversation: Numbers
    # For each conversation, a hash of its content.
    identity: Hashes
    # The exchanges that continue another, and those others.
    continuations: tuple[Numbers, Numbers]

    def identities_so_far(self, contents: Hashes) -> Hashes:
        """Return, for each exchange, the hash that its conversation had when the log ended with it."""
        later, before = self.continuations
        added = contents.copy()
        added[later] -= contents[before]
        order = np.argsort(self.conversation, kind="stable")
        of_earlier_conversations = np.cumsum(self.identity) - self.identity
        so_far = np.empty_like(contents)
        so_far[order] = np.cumsum(added[order]) - of_earlier_conversations[self.conversation[order]]
        return so_far


class Linker:
    def __init__(self) -> None:
        self.contents = array("Q")
        self._ends = array("Q")
        # The hashes of each exchange's earlier replies, and the exchange that each belongs to.
        self._earlier, self._earlier_of = array("Q"), array("i")
        # The same for its session and its trace.
        self._groups, self._groups_of = array("Q"), array("i")

    def add(self, exchange: Exchange) -> None:
        number, session = len(self._ends), short_hash(exchange.session) if exchange.session else 0
        *earlier, end = exchange.prefixes.values()
        self.contents.append(content_of(exchange))
        self._ends.append(end ^ session)
        for digest in earlier[-_LONGEST_GAP:]:
            self._earlier.append(digest ^ session)
            self._earlier_of.append(number)
        if exchange.session or exchange.trace:
            self._groups.append(session or short_hash(exchange.trace))
            self._groups_of.append(number)

    def links(self) -> Links:
        later, before = self._continuations()
        _, firsts, groups = np.unique(np.asarray(self._groups), return_index=True, return_inverse=True)
        members = np.asarray(self._groups_of)
        conversation = _components(
            len(self._ends),
            np.concatenate([later, members]),
            np.concatenate([before, members[firsts][groups]]),
        )
        # An exchange that another repeats adds nothing, so a transcript and its requests hash alike.
        contents = np.array(self.contents)
        contents[before] = 0
        identity = np.zeros(conversation.max(initial=-1) + 1, np.uint64)
        np.add.at(identity, conversation, contents)
        return Links(conversation, identity, (later, before))

    def _continuations(self) -> tuple[Numbers, Numbers]:
        """Return the exchanges that continue another, and those others."""
        by_end = np.argsort(np.asarray(self._ends), kind="stable").astype(np.int32)
        ends = np.asarray(self._ends)[by_end]
        # For each exchange, the place in `ends` of the latest of its earlier replies that was logged.
        wanted: Numbers = np.full(len(ends), -1, np.int32)
        for start in range(0, len(self._earlier), _BLOCK):
            earlier = np.asarray(self._earlier[start : start + _BLOCK])
            places = np.searchsorted(ends, earlier).clip(max=len(ends) - 1)
            found = ends[places] == earlier
            owners = np.asarray(self._earlier_of[start : start + _BLOCK])[found]
            is_latest = np.diff(owners, append=-1) != 0
            wanted[owners[is_latest]] = places[found][is_latest]
        later = np.argsort(wanted, kind="stable")[np.count_nonzero(wanted < 0) :].astype(np.int32)
        wanted = wanted[later]
        # The second request that repeats a reply gets the second exchange that ends in it, and so on.
        places = wanted + np.arange(len(later)) - np.searchsorted(wanted, wanted)
        is_free = (places < len(ends)) & (ends[places.clip(max=len(ends) - 1)] == ends[wanted])
        return later[is_free], by_end[places[is_free]]


def content_of(exchange: Exchange) -> int:
    return exchange.end ^ exchange.prompt


def shuffled(identity: Hashes, seed: int) -> NDArray[np.intp]:
    """Return the distinct conversations in an order that depends only on their content and the seed."""
    keys = identity ^ np.uint64(short_hash(seed))
    # The last steps of SplitMix64, which spread each bit of the seed over the whole key.
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        keys = (keys ^ (keys >> np.uint64(shift))) * np.uint64(factor)
    return np.asarray(np.unique(keys, return_index=True)[1])


def _components(count: int, first: Numbers, second: Numbers) -> Numbers:
    # SciPy's graph routines take 40 MB to import, which only a log with links needs to spend.
    if not len(first):
        return np.arange(count, dtype=np.int32)
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    graph = coo_array((np.ones(len(first), np.bool_), (first, second)), shape=(count, count))
    return np.asarray(connected_components(graph, directed=False)[1], np.int32)
