"""--concurrency auto: finds how many requests keep an endpoint busy, and backs off when it is loaded.

A server that has room answers each request as quickly as it does a single one. Once it is full, more requests
only wait. So the limit is the number of requests that would be in flight at the throughput that was just
measured, if each took twice the shortest time that has been seen. That doubles the limit while nothing waits,
and lowers it when this run's own requests or anybody else's make replies slower.
"""

from math import ceil, inf, sqrt

FEWEST, MOST = 4, 512
# How many times slower than on an idle server a reply may be. Above 1, so that the server never runs dry.
_SLOWDOWN = 2.0
# The limit changes after this many replies, or after one for each request in flight if that is more.
_FEWEST_REPLIES = 16
# One slow round may be chance, so the limit falls to no less than this share in one step.
_LEAST_KEPT = 0.75
# After this many rounds at the lowest limit, the replies are slow whatever this run does.
_ROUNDS_TO_ACCEPT_SLOWNESS = 8
# After a refusal, the limit that is tried again grows by this factor in each round.
_PROBING = 1.02


class AdaptiveLimit:
    """Computes the limit from the requests' starts and ends. The caller gives the time, in seconds."""

    def __init__(self) -> None:
        self.count = FEWEST
        self._in_flight = 0
        self._clock = 0.0
        # Of the current round: the seconds that requests were in flight, and the replies with their tokens.
        self._busy = 0.0
        self._replies = self._tokens = 0
        self._was_full = self._was_refused = False
        # Seconds for each token on an idle server.
        self._idle_pace = inf
        self._slow_rounds = 0
        self._ceiling = float(MOST)

    def started(self, now: float) -> None:
        self._advance(now)
        self._in_flight += 1
        self._was_full |= self._in_flight >= self.count

    def ended(self, now: float, tokens: int | None) -> None:
        """Note a request's end. `tokens` is the length of its reply, or None if it got none."""
        self._advance(now)
        self._in_flight -= 1
        if tokens is not None:
            self._replies += 1
            self._tokens += max(tokens, 1)
        if self._replies >= max(self.count, _FEWEST_REPLIES):
            self._end_round()

    def refused(self) -> None:
        """Note that the server has said that it is overloaded. Refusals count once in each round."""
        if not self._was_refused:
            self._was_refused = True
            self._ceiling = max(min(self.count, self._in_flight) * _LEAST_KEPT, 1)
            self.count = int(self._ceiling)

    def _advance(self, now: float) -> None:
        self._busy += self._in_flight * (now - self._clock)
        self._clock = now

    def _end_round(self) -> None:
        pace = self._busy / self._tokens
        self._slow_rounds = self._slow_rounds + 1 if self.count <= FEWEST else 0
        if self._slow_rounds > _ROUNDS_TO_ACCEPT_SLOWNESS:
            self._idle_pace, self._slow_rounds = inf, 0
        # The least of many noisy rounds would be too low, so each counts with the top of its likely range.
        self._idle_pace = min(self._idle_pace, pace * (1 + 2 / sqrt(self._replies)))
        factor = min(max(_SLOWDOWN * self._idle_pace / pace, _LEAST_KEPT), _SLOWDOWN) if pace else _SLOWDOWN
        if not self._was_full:
            # The run did not use the limit that it had, so nothing speaks for a higher one.
            factor = min(factor, 1)
        if not self._was_refused:
            self._ceiling = min(self._ceiling * _PROBING, MOST)
        self.count = min(max(ceil(self.count * factor), FEWEST), int(self._ceiling))
        self._busy, self._replies, self._tokens = 0.0, 0, 0
        self._was_full = self._was_refused = False
