"""Scores the scripted user on models' messages that it was not tuned on.

    python -m tests.envs.users.held_out

Each line of held_out.jsonl is one conversation: the agent's calls that worked, and its messages, each with
what it `wants`. Those are model-labelled, without sight of the user's replies:

| Label | The message | The user must |
|---|---|---|
| A topic, such as `email` | Asks for that detail | Give it |
| A tool, such as `set_vpn:False` | Asks for that step. With `?` in front, the step is optional. | Take it |
| `consent` | Asks for a yes, or makes an offer | Agree or decline |
| `status`, `request` | Asks whether it works, or what the user wants | Say so |
| `acting` | Announces an action | Let the agent go on |
| `nothing` | Reports, refuses or says goodbye | |
| `other` | Asks for something that no task's script holds | This always counts as not understood |

If the rules are changed because of these messages, they are tuning data, and the figures need new ones.
"""

import json
import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path

from qagent_mlflow.envs.domain.task import Detail, Step
from qagent_mlflow.envs.retail.domain import RETAIL
from qagent_mlflow.envs.telecom.suite import TELECOM
from qagent_mlflow.envs.telecom.topics import CHECKS
from qagent_mlflow.envs.users import scripted
from qagent_mlflow.envs.users.topics import USUAL_TOPICS
from tests.envs.users.library import Chat

FILE = Path(__file__).with_name("held_out.jsonl")
DOMAINS = {"retail": RETAIL, "telecom": TELECOM}
DETAILS = tuple(Detail(topic=topic, says=f"<{topic}>") for topic in USUAL_TOPICS if topic != "transfer")
SIGNS = {
    "consent": "go ahead|No, thank you",
    "acting": "go ahead|still",
    "status": "still|working now|shows|speed test|picture message",
    "request": scripted.RESTATE,
    "nothing": "",
    "other": "(?!)",
    **{detail.topic: detail.says for detail in DETAILS},
}


@dataclass(frozen=True)
class Reading:
    source: str
    text: str
    wants: list[str]
    reply: str
    understood: bool
    said_it_was_unsure: bool
    left_early: bool
    gave_a_false_yes: bool
    made_an_unasked_change: bool


def readings():
    for conversation in map(json.loads, FILE.read_text().splitlines()):
        domain = DOMAINS[conversation["domain"]]
        task = next(task for task in domain.tasks(conversation["seed"]) if task.id == conversation["task"])
        task = task.model_copy(update={"details": DETAILS, "follow_ups": ()})
        chat = Chat(task, domain)
        for move in conversation["moves"]:
            if chat.ending:
                # The recorded conversation went on, as with a later request.
                chat = Chat(task.model_copy(update={"state": chat.world.state}), domain)
            if "tool" in move:
                chat.world.act(Step(**move))
            else:
                yield read(conversation["source"], chat, move["text"], move["wants"].split())


def read(source, chat, text, wants):
    reply = chat(text)
    taken = {":".join([call.name, *map(str, call.arguments.values())]) for call in chat.last.calls}
    steps = {each for each in wants if each not in SIGNS}
    unasked = taken - {each.removeprefix("?") for each in steps} - set(CHECKS.values())
    false_yes = "consent" not in wants and bool(re.search(r"\byes\b", reply, re.IGNORECASE))
    is_answered = all(re.search(SIGNS[each], reply) for each in wants if each in SIGNS)
    is_followed = taken >= {each for each in steps if not each.startswith("?")}
    return Reading(
        source,
        text,
        wants,
        reply,
        understood=chat.last.understood and is_answered and is_followed and not (unasked or false_yes),
        said_it_was_unsure=not chat.last.understood,
        left_early=wants != ["nothing"] and chat.ending is not None,
        gave_a_false_yes=false_yes,
        made_an_unasked_change=bool(unasked),
    )


def figures(found):
    counts = defaultdict(Counter)
    for each in found:
        for source in (each.source, "all", *["all that want something"] * (each.wants != ["nothing"])):
            counts[source].update(
                messages=1,
                understood=each.understood,
                unsure=each.said_it_was_unsure,
                misread_silently=not (each.understood or each.said_it_was_unsure),
                left_early=each.left_early,
                false_yes=each.gave_a_false_yes,
                unasked_change=each.made_an_unasked_change,
            )
    return counts


if __name__ == "__main__":
    found = list(readings())
    for each in found:
        if not each.understood or each.left_early:
            print(f"{each.source}: {each.text!r}\n  wants {' '.join(each.wants)}, and got: {each.reply}")
    for source, counts in sorted(figures(found).items()):
        print(f"{source}: " + ", ".join(f"{name} {int(count)}" for name, count in counts.items()))
