"""The scripted user on public tau-bench messages, which it was tuned on. Run with -s to see the figures.

labels.tsv is model-labelled. A message wants usual topics, a `yes`, some `other` answer or action, or
`nothing`, or it says that the agent is `acting`.
"""

import csv
import json
from collections import Counter
from functools import cache
from pathlib import Path

import pytest

from qagent_mlflow.envs.domain.domain import Domain
from qagent_mlflow.envs.domain.task import DomainTask
from qagent_mlflow.envs.users.hearing import hear, usual_topics
from tests.envs.users.library import Chat
from tests.support.commands import PROJECT

TRAJECTORIES = PROJECT.parent / "shared" / "data" / "trajectories"
BARE = Domain(name="bare", policy="", tools=(), tasks=lambda seed: ())
NO_TOPIC = {"yes", "other", "nothing", "acting"}

pytestmark = pytest.mark.skipif(not TRAJECTORIES.is_dir(), reason=f"no real transcripts in {TRAJECTORIES}")


@cache
def conversations(name):
    results = json.loads((TRAJECTORIES / f"{name}.json").read_text())
    if isinstance(results, list):
        return [episode["traj"] for episode in results]
    return [episode["messages"] for episode in results["simulations"]]


def labelled():
    with (Path(__file__).parent / "labels.tsv").open() as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    for row in rows:
        text = conversations(row["file"])[int(row["episode"])][int(row["message"])]["content"]
        if "react" in row["file"]:
            text = json.loads(text.split("Action:")[-1])["arguments"]["content"]
        yield text, set(row["wants"].split())


def checks(text, wants):
    heard = hear(text)
    found, asked = set(usual_topics(heard)), wants - NO_TOPIC
    chat = Chat(DomainTask(id="any", request="I need some help."), BARE)
    chat(text)
    yield "exactly the topics asked for", found == asked
    yield from (("an asked topic is heard", topic in found) for topic in asked)
    yield from (("a heard topic was asked", topic in asked) for topic in found)
    yield "whether a yes is wanted", bool(heard.proposals) == ("yes" in wants)
    if wants == {"nothing"}:
        for _ in range(2):
            if chat.ending is None:
                chat(text)
        yield "leaves when nothing is wanted", chat.ending is not None
    else:
        yield "stays when something is wanted", chat.ending is None


def test_agreement_with_the_labels():
    agreed, total = Counter(), Counter()
    for text, wants in labelled():
        for name, agrees in checks(text, wants):
            agreed[name] += agrees
            total[name] += 1
    print(*(f"\n{name}: {agreed[name]} of {total[name]}" for name in sorted(total)))
    assert len(total) == 6
    assert {name for name in total if agreed[name] < 0.75 * total[name]} == set()
    assert agreed["stays when something is wanted"] == total["stays when something is wanted"]
