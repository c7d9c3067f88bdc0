"""tau2-bench's result files."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from pydantic import Field

from qagent_mlflow.analysis.error_text import Rule
from qagent_mlflow.backends.chat.reasoning import split_reasoning
from qagent_mlflow.config.options import DEFAULT_MAX_ERRORS
from qagent_mlflow.episode import LISTED_TASKS, UNKNOWN_TASK_HASH, Termination
from qagent_mlflow.errors import InputError
from qagent_mlflow.importers.imported import Imported
from qagent_mlflow.importers.keys import keys_in_fields, scrubbed
from qagent_mlflow.importers.shapes import (
    Count,
    Fields,
    Items,
    Shape,
    at,
    parse,
    plain_number,
    stated_sampling,
)
from qagent_mlflow.importers.tau import episodes
from qagent_mlflow.importers.tau.episodes import Attempt, Checked, Ending, Setting
from qagent_mlflow.importers.tau.shapes import GoldAction, Reward, TaskId, Text, Turn
from qagent_mlflow.importers.tau.transcript import Step, to_steps
from qagent_mlflow.importers.tau.user_tools import known_user_tools
from qagent_mlflow.io.hashing import content_hash
from qagent_mlflow.io.json_rows import JsonRow, json_rows
from qagent_mlflow.io.paths import visible_files
from qagent_mlflow.io.redact import redact
from qagent_mlflow.io.text import read_text

_STOPS = {"user_stop": Termination.USER_STOP, "agent_stop": Termination.AGENT_STOP}
_FAILURES = {
    "too_many_errors": Termination.ERROR_BUDGET,
    "max_steps": Termination.MAX_TURNS,
    # A limit on the whole conversation, which an agent that goes round in circles reaches.
    "timeout": Termination.MAX_TURNS,
    "context_window_exceeded": Termination.CONTEXT_OVERFLOW,
    "agent_error": Termination.AGENT_ERROR,
}
_FAULTS = ("infrastructure_error", "unexpected_error", "user_error")
# The other fields are notes for people, and change without the task changing.
_TASK_CONTENT = ("user_scenario", "ticket", "initial_state", "evaluation_criteria")
_LONGEST_LABEL = 200


class _ToldCheck(Shape):
    info: Text = ""
    met: bool = True


class _Assertion(Shape):
    met: bool = True


class _Task(Shape):
    id: TaskId
    domain: str | None = at("user_scenario.instructions.domain")
    gold: Items[GoldAction] = at("evaluation_criteria.actions", default=[])


class _Simulation(Shape):
    task_id: TaskId
    trial: Count | None = None
    seed: int | None = Field(None, gt=-(2**63), lt=2**63)
    duration: float | None = Field(None, allow_inf_nan=False)
    termination_reason: str
    reward: Reward | None = at("reward_info.reward")
    basis: Items[str] = at("reward_info.reward_basis", default=["DB", "COMMUNICATE"])
    db_match: bool | None = at("reward_info.db_check.db_match")
    assertions: Items[_Assertion] = at("reward_info.env_assertions", default=[])
    told: Items[_ToldCheck] = at("reward_info.communicate_checks", default=[])
    messages: list[Turn] | None = None
    error: Text = at("info.error", default="")


class _Results(Shape):
    info: Fields = Field(default_factory=dict)
    tasks: Items[_Task] = Field(default_factory=list)
    simulations: Items[Any] = Field(default_factory=list)
    domain: str | None = at("info.environment_info.domain_name")
    max_errors: Count | None = at("info.max_errors")
    trials: Count | None = at("info.num_trials")
    model: str | None = at("info.agent_info.llm")
    user: str | None = at("info.user_info.implementation")
    user_model: str | None = at("info.user_info.llm")
    agent: Any = at("info.agent_info.implementation")
    agent_arguments: Any = at("info.agent_info.llm_args")
    user_arguments: Any = at("info.user_info.llm_args")
    user_guidelines: Any = at("info.user_info.global_simulation_guidelines")
    policy: Any = at("info.environment_info.policy")
    max_steps: Any = at("info.max_steps")


def recognises(row: dict[str, Any]) -> bool:
    return "simulations" in row or "simulation_index" in row or row.keys() >= {"info", "tasks"}


def read(rows: Iterable[JsonRow], path: Path, rules: Sequence[Rule]) -> Imported:
    document, *others = rows
    if others:
        raise InputError(f"{others[0].where} follows a whole tau2 run. Keep each run in a file of its own.")
    results = parse(_Results, JsonRow(str(path), document.value), "a tau2 result file")
    domain = results.domain or next((task.domain for task in results.tasks if task.domain), None)
    suite = episodes.suite_name("qagent_tau2", domain)
    hashes = {
        task.id: episodes.task_hash({key: content.get(key) for key in _TASK_CONTENT})
        for task, content in zip(results.tasks, document.value.get("tasks") or (), strict=True)
    }
    gold = {task.id: [action.model_dump() for action in task.gold] for task in results.tasks}
    attempts = [_attempt(row, suite, domain, hashes, gold) for row in _simulations(results, path)]
    if not attempts:
        raise InputError(
            f"{path} holds no simulations, so the tau2 run probably stopped before its first one. Run it "
            "again."
        )
    keys = set(keys_in_fields(results.info))
    user_tools = {*known_user_tools(domain), *_user_tools_seen(results.tasks, attempts, rules)}
    setting = Setting(path, rules, _budget(results.max_errors), user_tools, keys, _stated_settings(results))
    found = episodes.to_episodes(attempts, setting)
    if len(found) < (planned := len(results.tasks) * (results.trials or 1)):
        logging.getLogger(__name__).warning(
            "%s has %d of its %d planned episodes. Rates leave out the lost ones, so they may be too high.",
            path,
            len(found),
            planned,
        )
    simulator = "solo" if results.user == "dummy_user" else results.user_model
    model, simulator = scrubbed([name and redact(name) for name in (results.model, simulator)], keys)
    return Imported("tau2", found, model, simulator)


def _stated_settings(results: _Results) -> dict[str, str]:
    """Return the settings that the file states, under the labels that analysis/confounds.py compares."""
    stated = {
        "agent_implementation": results.agent,
        "policy_hash": results.policy and _text_hash(results.policy),
        "max_steps": plain_number(results.max_steps),
        "user_implementation": results.user,
        "user_guidelines_hash": results.user_guidelines and _text_hash(results.user_guidelines),
        LISTED_TASKS: len({task.id for task in results.tasks}) or None,
    }
    for side, arguments in (("agent", results.agent_arguments), ("user", results.user_arguments)):
        if isinstance(arguments, dict):
            stated[f"{side}_sampling"] = stated_sampling(arguments)
    return {label: str(value)[:_LONGEST_LABEL] for label, value in stated.items() if value is not None}


def _text_hash(text: object) -> str:
    return content_hash(str(text).split())[:16]


def _budget(stated: int | None) -> int:
    # The curve has a point for each budget, and people write a huge number to mean none.
    return min(stated or DEFAULT_MAX_ERRORS, 1000)


def _simulations(results: _Results, path: Path) -> Iterator[JsonRow]:
    for number, simulation in enumerate(results.simulations, 1):
        yield JsonRow(f"Simulation {number} of {path}", simulation)
    if not results.simulations:
        # tau2's folder layout, with a file for each simulation.
        for file in visible_files(path.parent, "simulations/*.json"):
            yield from json_rows(read_text(file, "simulation file"), file)


def _attempt(
    row: JsonRow,
    suite: str,
    domain: str | None,
    hashes: dict[str, str],
    gold: dict[str, list[dict[str, Any]]],
) -> Attempt:
    simulation = parse(_Simulation, row, "a tau2 simulation")
    steps = to_steps(simulation.messages or ())
    return Attempt(
        row,
        suite,
        simulation.task_id,
        hashes.get(simulation.task_id, UNKNOWN_TASK_HASH),
        simulation.trial,
        steps,
        _ending(simulation, steps, row.where),
        simulation.seed or 0,
        simulation.duration,
        _checked(simulation, domain, gold[simulation.task_id]) if simulation.task_id in gold else None,
    )


def _checked(simulation: _Simulation, domain: str | None, gold: list[dict[str, Any]]) -> Checked:
    """Only the checks in the reward's basis count. tau2 runs none of them after an early end."""
    state = [simulation.db_match] if "DB" in simulation.basis and simulation.db_match is not None else []
    state += [check.met for check in simulation.assertions if "ENV_ASSERTION" in simulation.basis]
    untold = [check.info for check in simulation.told if not check.met and "COMMUNICATE" in simulation.basis]
    return Checked(domain, gold, all(state) if state else None, untold)


def _ending(simulation: _Simulation, steps: Sequence[Step], where: str) -> Ending:
    reason = simulation.termination_reason.strip().lower()
    if reason in _FAULTS:
        return episodes.unscored(f"tau2 reports {reason}: {simulation.error or 'it gives no reason.'}")
    if reason == "agent_error" and steps and (termination := _unusable(steps[-1])):
        return Ending(termination, simulation.reward or 0)
    if reason in _FAILURES:
        return Ending(_FAILURES[reason], simulation.reward or 0)
    if reason not in _STOPS:
        known = ", ".join([*_STOPS, *_FAILURES, *_FAULTS])
        raise InputError(f"{where} has the termination_reason {reason[:50]!r}. Use one of {known}.")
    if simulation.reward is None:
        return episodes.unscored("tau2 recorded no reward.")
    if simulation.messages is None:
        raise InputError(
            f"{where} has no messages, so its errors cannot be counted. "
            "Give the full results of a text run. Voice runs are not read."
        )
    return Ending(_STOPS[reason], simulation.reward)


def _unusable(last: Step) -> Termination | None:
    if last.turn.role != "assistant" or last.exchanges:
        return None
    if last.turn.finish_reason == "length":
        return Termination.CUT_OFF
    return None if split_reasoning(last.turn.content)[1].strip() else Termination.EMPTY_REPLY


def _user_tools_seen(
    tasks: Iterable[_Task], attempts: Iterable[Attempt], rules: Sequence[Rule]
) -> Iterator[str]:
    """Infer the user's tools in a domain that we do not know. Names that the user made up are left out."""
    yield from (
        action.name for task in tasks for action in task.gold if action.requestor == "user" and action.name
    )
    for step in (step for attempt in attempts for step in attempt.steps if step.turn.role == "user"):
        for exchange in step.exchanges:
            if exchange.call.name and exchange.result and not exchange.failed(rules):
                yield exchange.call.name
