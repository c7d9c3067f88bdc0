"""A gate's policy: what its file may say, and the rules that follow for a suite."""

from collections.abc import Callable
from dataclasses import astuple
from difflib import get_close_matches
from functools import cache, cached_property
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from qagent_mlflow.analysis.gate.rules import Rule, RuleKind
from qagent_mlflow.analysis.manifest_diff import Aspect
from qagent_mlflow.analysis.measures.lookup import (
    find_measure,
    is_score,
    is_share,
    measure_named,
    more_is_better,
    names_within,
    split_name,
)
from qagent_mlflow.analysis.measures.measure import Grouping
from qagent_mlflow.analysis.measures.table import EVERY_SCORE, MEASURES
from qagent_mlflow.analysis.suite_kinds import KINDS
from qagent_mlflow.config.fields import Names, Options, Switch
from qagent_mlflow.config.loading import key_name, overlay, read_settings, validated
from qagent_mlflow.config.shares import parse_number, parse_share
from qagent_mlflow.episode import SuiteKind
from qagent_mlflow.errors import InputError
from qagent_mlflow.io.hashing import content_hash
from qagent_mlflow.io.paths import user_path
from qagent_mlflow.manifest import StoredPolicy
from qagent_mlflow.migrations import upgrade_policy

DEFAULT_POLICY_FILE = Path(__file__).with_name("default_policy.yaml")
_NEWEST_SCHEMA = 2
_OFF = ("off", "none", "false", "no")
_GATED = tuple(row.name for row in MEASURES if row.gated)

Share = Annotated[float, BeforeValidator(parse_share), Field(le=1)]


class Section(Options):
    """One section of a policy file, as text. `load_policy` checks its measures and amounts."""

    margins: dict[str, str] = Field(default_factory=dict)
    relative_margins: dict[str, str] = Field(default_factory=dict)
    tripwires: dict[str, str] = Field(default_factory=dict)
    allowances: dict[str, str] = Field(default_factory=dict)
    floors: dict[str, str] = Field(default_factory=dict)
    warn_only: Names = ()


class Settings(Section):
    # Both schemas have the same keys and the same defaults.
    version: int = Field(alias="schema", ge=1, le=_NEWEST_SCHEMA)
    alpha: Annotated[Share, Field(ge=1e-4, le=0.2)]
    min_tasks: int = Field(gt=0)
    max_unscored: Share
    max_baseline_cut_off: Share
    required_suites: Names
    allow_differences: Names
    allow_identical: Switch
    credit_improvements: Switch
    tools: Section = Section()
    coding: Section = Section()
    replay: Section = Section()
    command: Section = Section()
    outcomes: Section = Section()
    suites: dict[str, Section] = Field(default_factory=dict)


class Policy:
    def __init__(
        self, settings: Settings, default: "Policy | None", where: str, stored: StoredPolicy
    ) -> None:
        self.settings = settings
        # What its file says, from which `restore_policy` makes it again.
        self.stored = stored
        # What a report calls it, as in "the gate used the default policy".
        self.name = stored.name
        self.allowed = {_aspect(name, where) for name in settings.allow_differences}
        self.required_suites = {key_name(name) for name in (*settings.required_suites, *settings.suites)}
        # Keyed by kind and by suite. A later layer overrides an earlier one, and None is `off`.
        layers = {"": _Layer(settings, where, "")}
        layers |= {kind: _Layer(getattr(settings, kind), where, f"{kind}.", kind) for kind in KINDS}
        layers |= {
            f"/{name}": _Layer(section, where, f"suites.{name}.") for name, section in settings.suites.items()
        }
        self._stack: list[dict[str, _Layer]] = [*(default._stack if default else ()), layers]
        self._rules: dict[tuple[str, SuiteKind], list[Rule]] = {}

    def rules(self, suite: str, kind: SuiteKind) -> list[Rule]:
        if (suite, kind) not in self._rules:
            self._rules[suite, kind] = self._rules_of(suite, kind)
        return list(self._rules[suite, kind])

    def _rules_of(self, suite: str, kind: SuiteKind) -> list[Rule]:
        scopes = ("", kind, f"/{key_name(suite)}")
        amounts: dict[tuple[RuleKind, str], float | None] = {}
        allowances: dict[str, float] = {}
        warned: set[str] = set()
        for layers in self._stack:
            for scope in filter(layers.__contains__, scopes):
                for (rule_kind, measure), amount in layers[scope].amounts.items():
                    # A rule at the top applies only to the suites that have its measure.
                    if scope or kind in measure_named(measure).kinds:
                        amounts[rule_kind, measure] = amount
                allowances |= layers[scope].allowances
                warned |= layers[scope].warned
        rules = []
        for (rule_kind, measure), amount in amounts.items():
            if amount is not None:
                allowance = allowances.get(measure, 0) if rule_kind is RuleKind.TRIPWIRE else 0
                is_warned = measure in warned or (is_score(measure) and EVERY_SCORE in warned)
                rules.append(Rule(rule_kind, measure, amount, not is_warned, allowance))
        return sorted(rules, key=lambda rule: not rule.is_bound)

    def meaning(self) -> dict[str, Any]:
        """Return all that decides a verdict, without the file's layout and comments."""
        limits = {"alpha", "min_tasks", "max_unscored", "max_baseline_cut_off"}
        rules = {}
        for suite in ("*", *self.settings.suites):
            for kind in KINDS:
                rules[f"{suite}/{kind}"] = sorted(list(astuple(rule)) for rule in self.rules(suite, kind))
        return self.settings.model_dump(include=limits | {"allow_identical", "credit_improvements"}) | {
            "allow_differences": sorted(self.allowed),
            "required_suites": sorted(self.required_suites),
            "rules": rules,
        }

    @cached_property
    def hash(self) -> str:
        return content_hash(self.meaning())


def load_policy(path: str | Path | None = None) -> Policy:
    """Read a policy file and lay it over the default. Without a path, return the default."""
    if path is None:
        return _default()
    # A value that a template left empty must not drop its check.
    sections = [*(f"{kind}s" for kind in RuleKind), "allowances"]
    written = read_settings(user_path(path), "policy file", "margins: {success: 5%}", required=sections)
    return restore_policy(StoredPolicy(name=f"the policy in {Path(path).name}", settings=written), str(path))


def restore_policy(stored: StoredPolicy, where: str = "the stored policy") -> Policy:
    """Lay a policy's settings over today's default. `where` names their place in error messages."""
    limits = {key: value for key, value in _default_settings().items() if not isinstance(value, dict)}
    return Policy(
        validated(Settings, limits | upgrade_policy(stored.settings), where), _default(), where, stored
    )


def with_success_margin(policy: Policy, margin: float) -> Policy:
    settings = overlay(policy.stored.settings, {"margins": {"success": f"{margin:.12f}"}})
    name = f"{policy.name} with a margin of {100 * margin:g} points on success"
    return restore_policy(StoredPolicy(name=name, settings=settings), "--margin")


@cache
def _default() -> Policy:
    stored = StoredPolicy(name="the default policy", settings={})
    return Policy(validated(Settings, _default_settings(), stored.name), None, stored.name, stored)


@cache
def _default_settings() -> dict[str, Any]:
    return read_settings(DEFAULT_POLICY_FILE, "default policy")


class _Layer:
    def __init__(
        self, section: Section, where: str, prefix: str, suite_kind: SuiteKind | None = None
    ) -> None:
        self.amounts: dict[tuple[RuleKind, str], float | None] = {}
        for kind in RuleKind:
            place = f"In {where}: {prefix}{kind}s"
            for name, text in getattr(section, f"{kind}s").items():
                measure = _measure(name, place)
                kinds = measure_named(measure).kinds
                if suite_kind and suite_kind not in kinds:
                    raise InputError(
                        f"{place} has {measure}, which only {' and '.join(kinds)} suites have. Move it to "
                        f"{' or '.join(kinds)}."
                    )
                try:
                    self.amounts[kind, measure] = _amount(kind, measure, text.strip().lower())
                except ValueError as error:
                    raise InputError(f"{place}.{measure} cannot be {text!r}: {error}.") from None
        self.allowances: dict[str, float] = {}
        place = f"In {where}: {prefix}allowances"
        for name, text in section.allowances.items():
            measure = _measure(name, place)
            try:
                self.allowances[measure] = _size(measure, text.strip().lower())
            except ValueError as error:
                raise InputError(f"{place}.{measure} cannot be {text!r}: {error}.") from None
        self.warned = {_measure(name, f"In {where}: {prefix}warn_only") for name in section.warn_only}


def _measure(name: str, place: str) -> str:
    name = key_name(name)
    row, grouped = find_measure(name), split_name(name)
    if row and (name.startswith("budget/") or is_score(name)):
        return name
    if row and grouped and grouped.grouping is Grouping.TOOL and Grouping.TOOL in row.groupings:
        return name
    known = {measure.lower(): measure for measure in _GATED}
    if name in known:
        return known[name]
    group = name.partition("/")[0]
    if siblings := [gated.partition("/")[2] for gated in _GATED if gated.startswith(f"{group}/")]:
        choices = "a whole number" if group == "budget" else f"one of {', '.join(siblings)}"
        if group == Grouping.TOOL:
            choices += f", or a tool's name and one of {', '.join(names_within(Grouping.TOOL))}"
        advice = f"After {group}/ comes {choices}."
    else:
        near = get_close_matches(name, _GATED, n=1)
        advice = f"Did you mean {near[0]}?" if near else "`qagent policy` lists the measures."
    raise InputError(f"{place} has the unknown measure {name!r}. {advice}")


def _amount(kind: RuleKind, measure: str, text: str) -> float | None:
    if text in _OFF:
        return None
    if measure_named(measure).within and kind is not RuleKind.TRIPWIRE:
        raise ValueError("it takes only a tripwire, because one group may have too few tasks for a bound")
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


def _size(measure: str, text: str) -> float:
    """Read an allowance, which is in the measure's own unit."""
    if text in _OFF:
        return 0
    return round(parse_share(text) if is_share(measure) else parse_number(text), 12)


def _aspect(name: str, where: str) -> Aspect:
    try:
        return Aspect(name.strip().lower())
    except ValueError:
        raise InputError(
            f"In {where}: allow_differences has {name!r}. It takes {', '.join(Aspect)}."
        ) from None
