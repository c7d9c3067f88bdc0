"""Plays the calls that BFCL's own runner recorded through qagent_bfcl, and compares the verdicts.

    python -m benchmarks.bfcl_agreement SOURCE [SOURCE ...]

Each SOURCE is a folder of BFCL's results. A task is left out if its data has changed since the run: the files
show other user turns, another starting state or another solution.
"""

import sys
from collections import Counter
from contextlib import nullcontext
from pathlib import Path

from benchmarks.common import Targets
from qagent_mlflow.agent.play import EpisodeJob
from qagent_mlflow.agent.protocols import ModelUnderTest
from qagent_mlflow.agent.runner import run_jobs
from qagent_mlflow.config.options import AgentOptions
from qagent_mlflow.envs.bfcl.suite import BfclSuite
from qagent_mlflow.episode import Channel, Episode, Message
from qagent_mlflow.importers import read_results, results_name
from qagent_mlflow.manifest import Engine, Weights

SUITE = BfclSuite(AgentOptions())
TASKS = {task.id: task for task in SUITE.tasks(0, SUITE.default_tasks)}


class Recording:
    """Stands in for the model of one episode."""

    def __init__(self, recorded: Episode) -> None:
        replies = []
        for message in (each for each in recorded.messages if each.role == "assistant"):
            unread = any(call.error is Channel.MALFORMED_CALL for call in message.calls)
            calls = [
                call.model_copy(update={"result": None, "error": None, "id": f"call{number}"})
                for number, call in enumerate(message.calls)
            ]
            # BFCL ends the turn at a reply that it cannot read, so the recording has no second attempt.
            replies.append(Message(role="assistant", content="", calls=() if unread else calls))
        self._replies = iter(replies)

    def connect(self, options):
        return nullcontext(Engine(backend="recording", tool_format="native"))

    async def reply(self, request):
        return next(self._replies, Message(role="assistant", content=""))

    def forget(self, conversation):
        pass


def play_again(recorded: Episode) -> Episode:
    job = EpisodeJob("qagent_bfcl", SUITE, TASKS[recorded.task_id], 0)
    tested = ModelUnderTest(Recording(recorded), Weights(model="recording"))
    return run_jobs(tested, [job], AgentOptions(), None)[0]


def has_changed(recorded: Episode, hashes: set[str]) -> bool:
    """Return whether the task's data is not what the run had. `hashes` are all the runs' for this task."""
    task = TASKS[recorded.task_id]
    said = (each.content for each in recorded.messages if each.role == "user")
    requests = zip(said, task.content["requests"], strict=False)
    return bool(hashes - {task.hash}) or any(now and then != now for then, now in requests)


def main() -> int:
    runs = {results_name(Path(each)): read_results(Path(each)).episodes for each in sys.argv[1:]}
    hashes = {task: set() for task in TASKS}
    for episode in (each for episodes in runs.values() for each in episodes if each.task_hash):
        hashes[episode.task_id].add(episode.task_hash)
    counts = Counter()
    for name, episodes in runs.items():
        for recorded in episodes:
            if not any(each.role == "user" for each in recorded.messages):
                counts["not recorded"] += 1
                continue
            played = play_again(recorded)
            changed = has_changed(recorded, hashes[recorded.task_id])
            agrees = played.reward == recorded.reward
            counts["changed" if changed else "unchanged", "agree" if agrees else "differ"] += 1
            if not agrees:
                cause = played.failure and played.failure.cause
                print(
                    f"{name} {recorded.task_id}: BFCL {recorded.reward:g}, qagent {played.reward} "
                    f"({played.termination}, {cause}){', data changed' * changed}",
                    flush=True,
                )
    print(*(f"{count:6} {what}" for what, count in sorted(counts.items(), key=str)), sep="\n")
    same, other = counts["unchanged", "agree"], counts["unchanged", "differ"]
    targets = Targets()
    targets.check(
        f"{same} of {same + other} verdicts agree (at least 98%)", same >= 0.98 * (same + other) > 0
    )
    return targets.missed


if __name__ == "__main__":
    sys.exit(main())
