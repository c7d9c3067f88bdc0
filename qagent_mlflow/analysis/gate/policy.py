"""A gate's policy: what its file may say, and the rules that follow for a suite."""

import re
from collections.abc import Callable
from difflib import get_close_matches
from functools import cache
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from qagent_mlflow.analysis.coding import SolvePath
from qagent_mlflow.analysis.confounds import Aspect
from qagent_mlflow.analysis.gate.rules import (
    GROUPED,
    KIND_SUCCESS,
    TOOL_AGREEMENT,
    Rule,
    RuleKind,
    more_is_better,
)
from qagent_mlflow.analysis.measures import AGENT_CHANNELS, is_share
from qagent_mlflow.analysis.replay.measures import AGREEMENTS, is_replay_measure
from qagent_mlflow.config.fields import Names, Options, Switch
from qagent_mlflow.config.loading import key_name, read_settings, validated
from qagent_mlflow.config.shares import parse_number, parse_share
from qagent_mlflow.episode import FailureCause, SuiteKind, Termination, Verdict
from qagent_mlflow.errors import InputError
from qagent_mlflow.io.hashing import content_hash
from qagent_mlflow.io.paths import user_path

DEFAULT_POLICY_FILE = Path(__file__).with_name("default_policy.yaml")
# A file is laid over the defaults of its own schema, so that it keeps its meaning and its hash.
_DEFAULTS = {1: DEFAULT_POLICY_FILE.with_name("default_policy_schema_1.yaml"), 2: DEFAULT_POLICY_FILE}
_NEWEST = max(_DEFAULTS)
# Old and imported runs may not record these.
_MAY_BE_UNKNOWN = ("failure/", KIND_SUCCESS, "output_tokens")
_OFF = ("off", "none", "false", "no")
_CODING = ("path/", "verdict/", "executor/")
_REPLAY = (*AGREEMENTS, TOOL_AGREEMENT, "ungrounded_ids")
# Traffic may hold no call, or no schema to check one against.
_MAY_NOT_APPLY = (*AGREEMENTS[1:], TOOL_AGREEMENT, "errors/bad_arguments", "incidence/bad_arguments")
_KINDS: tuple[SuiteKind, ...] = ("tools", "coding", "replay")
_PROPER_ENDINGS = (Termination.AGENT_STOP, Termination.USER_STOP, Termination.SETUP_FAULT)
_MEASURES = (
    "success",
    "budget/2",
    "output_tokens",
    "turns",
    KIND_SUCCESS,
    *_REPLAY,
    *(f"failure/{cause}" for cause in FailureCause),
    "executor/valid",
    "executor/attempted",
    *(f"errors/{name}" for name in (*AGENT_CHANNELS, "tool_name", "all")),
    *(f"incidence/{channel}" for channel in AGENT_CHANNELS),
    *(f"path/{path}" for path in (*SolvePath, "loop")),
    *(f"verdict/{verdict}" for verdict in Verdict),
    *(f"termination/{reason}" for reason in Termination if reason not in _PROPER_ENDINGS),
)

Share = Annotated[float, BeforeValidator(parse_share), Field(le=1)]


class Section(Options):
    """One section of a policy file, as text. `load_policy` checks its measures and amounts."""

    margins: dict[str, str] = Field(default_factory=dict)
    relative_margins: dict[str, str] = Field(default_factory=dict)
    tripwires: dict[str, str] = Field(default_factory=dict)
    floors: dict[str, str] = Field(default_factory=dict)
    warn_only: Names = ()


class Settings(Section):
    version: int = Field(1, alias="schema", ge=1, le=_NEWEST)
    alpha: Annotated[Share, Field(ge=1e-4, le=0.2)]
    min_tasks: int = Field(gt=0)
    max_unscored: Share
    max_baseline_cut_off: Share
    required_suites: Names
    allow_differences: Names
    # These defaults are how schema 1 behaves.
    allow_identical: Switch = True
    credit_improvements: Switch = False
    tools: Section = Section()
    coding: Section = Section()
    replay: Section = Section()
    suites: dict[str, Section] = Field(default_factory=dict)


class Policy:
    def __init__(
        self,
        settings: Settings,
        default: "Policy | None",
        where: str,
        name: str = "",
        written: dict[str, Any] | None = None,
    ) -> None:
        self.settings = settings
        # What a report calls it, as in "the gate used the default policy".
        self.name = name or where
        # What its file says, from which `restore_policy` makes it again.
        self.written = {"schema": settings.version} if written is None else written
        self.allowed = {_aspect(name, where) for name in settings.allow_differences}
        self.required_suites = {key_name(name) for name in (*settings.required_suites, *settings.suites)}
        # Keyed by kind and by suite. A later layer overrides an earlier one, and None is `off`.
        layers = {"": _Layer(settings, where, "")}
        layers |= {kind: _Layer(getattr(settings, kind), where, f"{kind}.") for kind in _KINDS}
        layers |= {
            f"/{name}": _Layer(each, where, f"suites.{name}.") for name, each in settings.suites.items()
        }
        self._stack: list[dict[str, _Layer]] = [*(default._stack if default else ()), layers]

    def rules(self, suite: str, kind: SuiteKind) -> list[Rule]:
        scopes = ("", kind, f"/{key_name(suite)}")
        amounts: dict[tuple[RuleKind, str], float | None] = {}
        warned: set[str] = set()
        for scope, layer in (
            (scope, each[scope]) for each in self._stack for scope in scopes if scope in each
        ):
            # A rule at the top applies only to the suites that have its measure.
            amounts |= {key: value for key, value in layer.amounts.items() if scope or _has(kind, key[1])}
            warned |= layer.warned
        rules = [
            Rule(*key, amount, key[1] not in warned) for key, amount in amounts.items() if amount is not None
        ]
        return sorted(rules, key=lambda rule: rule.kind is RuleKind.TRIPWIRE)

    def may_skip(self, measure: str) -> bool:
        """Return whether a rule is skipped, and does not prevent a PASS, if a run lacks its measure."""
        return measure in _MAY_NOT_APPLY or (
            self.settings.version > 1 and measure.startswith(_MAY_BE_UNKNOWN)
        )

    @property
    def outdated_note(self) -> str | None:
        """For a policy of an older schema, one line that says what it does not check."""
        if self.settings.version == _NEWEST:
            return None
        return (
            "The policy has schema 1, which by default does not check wrong writes, kinds of task, output "
            "tokens, turns, a coder's tool errors or identical replies. "
            f"Put `schema: {_NEWEST}` in it to check those."
        )

    def meaning(self) -> dict[str, Any]:
        """Return all that decides a verdict, without the file's layout and comments."""
        limits = {"alpha", "min_tasks", "max_unscored", "max_baseline_cut_off"}
        # A policy of schema 1 that does not use the newer keys has the hash that it always had.
        newer = {"version", "allow_identical", "credit_improvements"}
        limits |= {
            name for name in newer if getattr(self.settings, name) != Settings.model_fields[name].default
        }
        return self.settings.model_dump(include=limits) | {
            "allow_differences": sorted(self.allowed),
            "required_suites": sorted(self.required_suites),
            "rules": {
                f"{suite}/{kind}": sorted(
                    [each.kind, each.measure, each.amount, each.blocking] for each in rules
                )
                for suite in ("*", *self.settings.suites)
                for kind in _KINDS
                for rules in [self.rules(suite, kind)]
            },
        }

    def _changes_replay(self) -> bool:
        """Return whether the file says something of replays that its rules for other suites do not show."""
        defaults, own = self._stack[0], self._stack[-1]
        usual = defaults["replay"].amounts
        shadowed = own[""].amounts.keys()
        return (
            any(usual.get(key) != value or key in shadowed for key, value in own["replay"].amounts.items())
            or bool(own["replay"].warned)
            or any(
                measure in _REPLAY
                for scope in own.keys() - {"replay"}
                for measure in (*(key[1] for key in own[scope].amounts), *own[scope].warned)
            )
        )

    @property
    def hash(self) -> str:
        meaning = self.meaning()
        # A policy that leaves the checks of a replay as they are has the hash that it had without them.
        if not self._changes_replay():
            rules = meaning["rules"].items()
            meaning["rules"] = {scope: each for scope, each in rules if not scope.endswith("/replay")}
        return content_hash(meaning)


def load_policy(path: str | Path | None = None) -> Policy:
    if path is None:
        return _default(_NEWEST)
    # A value that a template left empty must not drop its check.
    sections = [f"{kind}s" for kind in RuleKind]
    written = read_settings(user_path(path), "policy file", "margins: {success: 5%}", required=sections)
    return _laid_over_default(written, str(path), f"the policy in {Path(path).name}")


def default_policy_with(success_margin: float) -> Policy:
    written = {"schema": _NEWEST, "margins": {"success": f"{success_margin:.12f}"}}
    name = f"the default policy with a margin of {100 * success_margin:g} points on success"
    return _laid_over_default(written, "--margin", name)


def restore_policy(written: dict[str, Any], name: str, where: str) -> Policy:
    """Make a policy from the `written` and `name` of an earlier one, which were stored in `where`."""
    return _laid_over_default(written, where, name)


def _laid_over_default(written: dict[str, Any], where: str, name: str) -> Policy:
    def over(schema: int) -> Settings:
        limits = {
            key: value for key, value in _default_settings(schema).items() if not isinstance(value, dict)
        }
        return validated(Settings, limits | written, where)

    schema = over(1).version
    return Policy(over(schema), _default(schema), where, name, written)


@cache
def _default(schema: int) -> Policy:
    settings = validated(Settings, _default_settings(schema), "the default policy")
    return Policy(settings, None, "the default policy")


def _default_settings(schema: int) -> dict[str, Any]:
    return read_settings(_DEFAULTS[schema], "default policy")


class _Layer:
    def __init__(self, section: Section, where: str, prefix: str) -> None:
        self.amounts: dict[tuple[RuleKind, str], float | None] = {}
        for kind in RuleKind:
            place = f"In {where}: {prefix}{kind}s"
            for name, text in getattr(section, f"{kind}s").items():
                measure = _measure(name, place)
                if prefix == "tools." and measure.startswith(_CODING):
                    raise InputError(
                        f"{place} has {measure}, which only coding suites have. Move it to coding."
                    )
                if prefix in ("tools.", "coding.") and measure in _REPLAY:
                    raise InputError(f"{place} has {measure}, which only a replay has. Move it to replay.")
                if prefix == "replay." and not _has("replay", measure):
                    raise InputError(f"{place} has {measure}, which a replay does not measure. Remove it.")
                try:
                    self.amounts[kind, measure] = _amount(kind, measure, text.strip().lower())
                except ValueError as error:
                    raise InputError(f"{place}.{measure} cannot be {text!r}: {error}.") from None
        self.warned = {_measure(name, f"In {where}: {prefix}warn_only") for name in section.warn_only}


def _has(kind: SuiteKind, measure: str) -> bool:
    if kind == "replay":
        return measure in _REPLAY or is_replay_measure(measure)
    return not measure.startswith((*_REPLAY, *(("failure/",) if kind == "coding" else _CODING)))


def _measure(name: str, place: str) -> str:
    name = key_name(name)
    if re.fullmatch(r"budget/[1-9][0-9]{0,5}", name):
        return name
    known = {measure.lower(): measure for measure in _MEASURES}
    if name in known:
        return known[name]
    group = name.partition("/")[0]
    if siblings := [each.partition("/")[2] for each in _MEASURES if each.startswith(f"{group}/")]:
        choices = "a whole number" if group == "budget" else f"one of {', '.join(siblings)}"
        advice = f"After {group}/ comes {choices}."
    else:
        near = get_close_matches(name, _MEASURES, n=1)
        advice = f"Did you mean {near[0]}?" if near else "`qagent policy` lists the measures."
    raise InputError(f"{place} has the unknown measure {name!r}. {advice}")


def _amount(kind: RuleKind, measure: str, text: str) -> float | None:
    if text in _OFF:
        return None
    if measure in GROUPED and kind is not RuleKind.TRIPWIRE:
        raise ValueError("it takes only a tripwire, because one kind or tool has too few tasks for a bound")
    if kind is RuleKind.TRIPWIRE:
        if text.endswith("%") or (factor := parse_number(text.removesuffix("x"))) < 1:
            raise ValueError("a tripwire is a factor of 1 or more, such as 1.25")
        return factor
    if kind is RuleKind.FLOOR and not more_is_better(measure):
        raise ValueError("less of it is better, so it takes a margin or a tripwire, and no floor")
    relative = kind is RuleKind.RELATIVE_MARGIN
    if text.endswith("%") and not (relative or is_share(measure)):
        raise ValueError("it is a count, so give a number an episode, or move it to relative_margins")
    read: Callable[[str], float] = parse_share if relative or is_share(measure) else parse_number
    amount = round(read(text), 12)
    if amount >= 1 and (more_is_better(measure) if relative else is_share(measure)):
        raise ValueError(
            "no evidence could " + ("show that" if kind is RuleKind.FLOOR else "fail that; write off")
        )
    return amount


def _aspect(name: str, where: str) -> Aspect:
    try:
        return Aspect(name.strip().lower())
    except ValueError:
        raise InputError(
            f"In {where}: allow_differences has {name!r}. It takes {', '.join(Aspect)}."
        ) from None
