"""The suites, as the lm-eval task files in tasks/ define them. Reading them needs no lm-eval."""

import pkgutil
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path

import yaml

from qagent_mlflow.agent.protocols import Suite
from qagent_mlflow.config.options import AgentOptions
from qagent_mlflow.errors import InputError
from qagent_mlflow.io.paths import project_dir, user_path


@dataclass(frozen=True)
class SuiteEntry:
    name: str
    summary: str
    target: str

    @property
    def tasks_argument(self) -> str:
        """The value that names this suite in --tasks, from any working folder."""
        return self.target if _is_file(self.target) else self.name


def tasks_dir() -> Path:
    return project_dir() / "tasks"


def catalog() -> dict[str, SuiteEntry]:
    # The base loader leaves lm-eval's !function tags as text.
    files = [
        yaml.load(path.read_text("utf-8"), yaml.BaseLoader) for path in sorted(tasks_dir().glob("*.yaml"))
    ]
    if not files:
        raise InputError(f"There are no task files in {tasks_dir()}. Install qagent again.")
    return {file["task"]: SuiteEntry(file["task"], file["summary"], file["suite"]) for file in files}


def find_suites(names: Sequence[str]) -> list[SuiteEntry]:
    known = catalog()
    listing = f"The suites are {', '.join(known)}."
    if not names:
        raise InputError(f"No suite was named. Pass --tasks. {listing}")
    found: dict[str, SuiteEntry] = {}
    for name in map(str.strip, names):
        entry = _own(name) if _is_file(name) else known.get(name.lower())
        if entry is None:
            hint = "".join(f" Did you mean {near}?" for near in get_close_matches(name.lower(), known, n=1))
            raise InputError(f"Unknown task {name!r}.{hint} {listing}")
        if found.setdefault(entry.name, entry) != entry:
            raise InputError(f"Two domains are named {entry.name}. Rename one.")
    return list(found.values())


def build_suite(target: str, options: AgentOptions) -> Suite:
    """Create a suite.

    `target` is a task file's `suite` value: package.module:Class, or a domain's .py file.
    """
    if _is_file(target):
        from qagent_mlflow.envs.custom.suite import CustomSuite

        return CustomSuite(Path(target).absolute(), options)
    suite: Suite = pkgutil.resolve_name(target)(options)
    return suite


def _is_file(name: str) -> bool:
    return name.lower().endswith(".py")


def _own(name: str) -> SuiteEntry:
    from qagent_mlflow.envs.custom.suite import load_domain

    path = user_path(name).absolute()
    return SuiteEntry(load_domain(path).name, "", str(path))
