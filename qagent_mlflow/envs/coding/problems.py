"""The starter problems: small stdin/stdout exercises, each family with constants drawn from the seed."""

import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from qagent_mlflow.agent.protocols import Task

_DRAWN_CASES = 5
_WORDS = """
    banana cabbage level apricot noon garden melon radar pepper tomato lemon orange planet river
    stone winter
""".split()


@dataclass(frozen=True)
class InputShape:
    """A kind of input: what the statement calls it, and how to make test inputs of it."""

    given: str
    draw: Callable[[random.Random], Any]
    # Inputs on and beside the problem's constant, where the off-by-one errors are.
    edges: Callable[[int], list[Any]]
    # Problems with a sample ask the agent to run it, so that even a tiny model shows both solve paths.
    sample: str | None = None


NUMBER = InputShape("an integer n", lambda rng: rng.randint(1, 99), lambda k: [k - 1, k, k + 1, 3 * k])
PAIR = InputShape(
    "two integers a and b from one line",
    lambda rng: [rng.randint(1, 60), rng.randint(1, 60)],
    lambda k: [[k, k + 3], [k + 4, k]],
    sample="7 3",
)
NUMBERS = InputShape(
    "a list of integers from one line",
    lambda rng: [rng.randint(1, 30) for _ in range(rng.randint(3, 8))],
    lambda k: [[k, k + 1, k - 1, k], [k + 2]],
    sample="1 5 2",
)
WORD = InputShape("a word", lambda rng: rng.choice(_WORDS), lambda k: ["a", "abc"])


@dataclass(frozen=True)
class Family:
    name: str
    shape: InputShape
    goal: str
    solve: Callable[[Any, int], object]
    constants: range = range(2, 20)


FAMILIES = (
    Family("add", NUMBER, "n plus {k}", lambda n, k: n + k),
    Family("subtract", NUMBER, "n minus {k}", lambda n, k: n - k),
    Family("multiply", NUMBER, "n times {k}", lambda n, k: n * k),
    Family("remainder", NUMBER, "the remainder of n divided by {k}", lambda n, k: n % k, range(2, 10)),
    Family("quotient", NUMBER, "n divided by {k}, rounded down", lambda n, k: n // k),
    Family("power", NUMBER, "n to the power of {k}", lambda n, k: n**k, range(2, 7)),
    Family("at_least", NUMBER, "the larger of n and {k}", lambda n, k: max(n, k)),
    Family("above", NUMBER, "YES if n is greater than {k}, else NO", lambda n, k: "YES" if n > k else "NO"),
    Family(
        "divisible", NUMBER, "YES if n is divisible by {k}, else NO", lambda n, k: "NO" if n % k else "YES"
    ),
    Family("triangle", NUMBER, "the sum of the integers from 1 to n", lambda n, k: n * (n + 1) // 2),
    Family("pair_product", PAIR, "a times b", lambda p, k: p[0] * p[1]),
    Family("pair_sum", PAIR, "a plus b plus {k}", lambda p, k: p[0] + p[1] + k),
    Family("pair_smaller", PAIR, "the smaller of the two", lambda p, k: min(p)),
    Family("pair_distance", PAIR, "the absolute difference of a and b", lambda p, k: abs(p[0] - p[1])),
    Family("largest", NUMBERS, "the largest one", lambda v, k: max(v)),
    Family("smallest", NUMBERS, "the smallest one", lambda v, k: min(v)),
    Family("scaled_sum", NUMBERS, "their sum times {k}", lambda v, k: sum(v) * k),
    Family("occurrences", NUMBERS, "how many times {k} occurs in it", lambda v, k: v.count(k)),
    Family("count_above", NUMBERS, "how many are greater than {k}", lambda v, k: sum(x > k for x in v)),
    Family("length", WORD, "its length", lambda w, k: len(w)),
    Family("upper", WORD, "it in upper case", lambda w, k: w.upper()),
    Family("reverse", WORD, "it reversed", lambda w, k: w[::-1]),
    Family("prefix", WORD, "its first {k} letters", lambda w, k: w[:k], range(2, 5)),
    Family("repeat", WORD, "it repeated {k} times, with nothing between", lambda w, k: w * k, range(2, 7)),
)


def statement(shape: InputShape, goal: str, *, can_run: bool) -> str:
    trial = f" Run it on {shape.sample} first." if shape.sample and can_run else " Reply with the code."
    return f"Write a Python program that reads {shape.given} and prints {goal}.{trial}"


def generate(seed: int, *, can_run: bool) -> Iterator[Task]:
    """Yield every distinct problem, one from each family in turn, so that any first few are varied."""
    rng = random.Random(f"code/{seed}")
    queues = [
        (family, rng.sample(family.constants, len(family.constants)) if "{k}" in family.goal else [10])
        for family in rng.sample(FAMILIES, len(FAMILIES))
    ]
    while queues:
        for family, constants in queues:
            yield _task(family, constants.pop(), seed, can_run)
        queues = [(family, constants) for family, constants in queues if constants]


def _task(family: Family, k: int, seed: int, can_run: bool) -> Task:
    name = f"{family.name}-{k}" if "{k}" in family.goal else family.name
    rng = random.Random(f"code/{seed}/{name}")
    values = [*family.shape.edges(k), *(family.shape.draw(rng) for _ in range(_DRAWN_CASES))]
    cases = [[f"{_written(value)}\n", f"{family.solve(value, k)}\n"] for value in values]
    return Task(name, statement(family.shape, family.goal.format(k=k), can_run=can_run), {"cases": cases})


def _written(value: object) -> str:
    return " ".join(map(str, value)) if isinstance(value, list) else str(value)
