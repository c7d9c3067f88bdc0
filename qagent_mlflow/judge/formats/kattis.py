"""Kattis problem packages, in the legacy layout and in those from 2023-07 on."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Literal

from pydantic import Field

from qagent_mlflow.errors import InputError
from qagent_mlflow.judge.blob import BytesBlob, TextBlob
from qagent_mlflow.judge.formats import kattis_statement, kattis_validators
from qagent_mlflow.judge.formats.folder import Folder
from qagent_mlflow.judge.formats.settings import Positive, Settings, Words, parse
from qagent_mlflow.judge.problem import Case, CustomProgram, Problem

CONFIG = "problem.yaml"

_VERSIONS = ("legacy", "2023-07", "2025-09")
_GROUP_CONFIGS = ("testdata.yaml", "test_group.yaml")
_UNSUPPORTED_FOLDERS = {
    "include": "files added to each program",
    "static_validator": "a static validator",
    "graders": "a custom grader",
}


class _Limits(Settings):
    time_limit: Positive | None = None
    memory: Positive | None = None
    output: Positive | None = None


class _Metadata(Settings):
    problem_format_version: str = "legacy"
    name: Any = None
    type: Words = ()
    validation: Words = ()
    validator_flags: Words = ()
    limits: _Limits = Field(default_factory=_Limits)
    constants: dict[str, Any] = Field(default_factory=dict)

    @property
    def legacy(self) -> bool:
        return self.problem_format_version.startswith("legacy")

    @property
    def interactive(self) -> bool:
        return "interactive" in (*self.type, *self.validation)


class _Group(Settings):
    """The settings of a test group or of one case, which inherits from the groups around it."""

    output_validator_flags: Words = ()
    output_validator_args: Words = ()
    args: Words = ()
    grading: Literal["default", "custom"] = "default"
    grader_flags: Words = ()


def is_interactive(folder: Folder) -> bool:
    return _metadata(folder).interactive


def statement(folder: Folder) -> str:
    metadata = _metadata(folder)
    return kattis_statement.read(folder, metadata.name, metadata.interactive)


def load(folder: Folder, with_limits: bool) -> Problem:
    metadata = _metadata(folder)
    _refuse_unsupported(folder, metadata)
    validator = _validator(folder, metadata)
    root = _group(folder, "data", _Group())
    # Samples carry no score, and the newer layouts take a scoring problem's result from its score.
    skip_samples = "ignore_sample" in root.grader_flags or (
        "scoring" in metadata.type and not metadata.legacy
    )
    samples = [] if skip_samples else list(_cases(folder, "data/sample", root, metadata, validator))
    secrets = list(_cases(folder, "data/secret", root, metadata, validator))
    if not secrets:
        raise InputError(
            f"{folder.path / 'data/secret'} has no test cases, so a program could pass by printing the "
            "samples. Add pairs of files such as 1.in and 1.ans."
        )
    usual = secrets[0].checker
    assert usual is not None
    cases = tuple(
        replace(case, checker=None) if case.checker == usual else case for case in samples + secrets
    )
    problem = Problem(folder.path.name, statement(folder), cases)
    if metadata.interactive and isinstance(usual, CustomProgram):
        problem = replace(problem, interactor=usual)
    else:
        problem = replace(problem, checker=usual)
    return _limited(problem, folder, metadata.limits) if with_limits else problem


def _metadata(folder: Folder) -> _Metadata:
    return parse(_Metadata, folder.yaml(CONFIG), folder.path / CONFIG)


def _refuse_unsupported(folder: Folder, metadata: _Metadata) -> None:
    if not metadata.problem_format_version.startswith(_VERSIONS):
        raise folder.unsupported(
            CONFIG, f"the format {metadata.problem_format_version}", f"Use one of {', '.join(_VERSIONS)}"
        )
    for key, known in (("type", ("pass-fail", "scoring")), ("validation", ("default", "custom"))):
        for word in getattr(metadata, key):
            if word not in (*known, "interactive"):
                raise folder.unsupported(CONFIG, f"the {key} {word!r}")
    if metadata.constants:
        raise folder.unsupported(CONFIG, "constants", "Write their values where they are used")
    for name, feature in _UNSUPPORTED_FOLDERS.items():
        if folder.children(name):
            raise folder.unsupported("", f"{feature} ({name}/)")


def _validator(folder: Folder, metadata: _Metadata) -> CustomProgram | None:
    validator = kattis_validators.find(folder)
    declared = metadata.interactive or "custom" in metadata.validation
    if declared and validator is None:
        raise InputError(
            f"{folder.path / CONFIG} needs an output validator, and the package has none. "
            f"Put it in {'output_validators' if metadata.legacy else 'output_validator'}/."
        )
    if validator and metadata.legacy and not declared:
        raise InputError(
            f"{folder.path} has an output validator that {CONFIG} does not ask for. "
            "Add 'validation: custom', or remove the validator."
        )
    if validator and "scoring" in metadata.type and not metadata.legacy:
        raise folder.unsupported(
            CONFIG, "a validator that may give partial scores", "If it gives none, set the type to pass-fail"
        )
    return validator


def _group(folder: Folder, name: str, parent: _Group) -> _Group:
    for config in _GROUP_CONFIGS:
        parent = _inherit(folder, f"{name}/{config}", parent)
    return parent


def _inherit(folder: Folder, file: str, parent: _Group) -> _Group:
    if not folder.has(file):
        return parent
    own = parse(_Group, folder.yaml(file), folder.path / file)
    if own.args:
        raise folder.unsupported(file, "command-line arguments for the program (args)")
    if own.grading == "custom":
        raise folder.unsupported(file, "a custom grader")
    return parent.model_copy(update=own.model_dump(include=own.model_fields_set))


def _cases(
    folder: Folder, name: str, parent: _Group, metadata: _Metadata, validator: CustomProgram | None
) -> Iterator[Case]:
    group = _group(folder, name, parent)
    for child in folder.children(name):
        base, _, suffix = child.rpartition(".")
        if folder.is_folder(child):
            if suffix == "files":
                raise folder.unsupported(child, "input through files")
            yield from _cases(folder, child, group, metadata, validator)
        elif suffix == "ans" and not folder.has(f"{base}.in"):
            raise InputError(f"{folder.path / child} has no input. Add {base}.in, or remove the answer.")
        elif suffix == "in":
            own = _inherit(folder, f"{base}.yaml", group)
            flags = metadata.validator_flags + (own.output_validator_args or own.output_validator_flags)
            checker = (
                replace(validator, arguments=flags) if validator else kattis_validators.default(flags, folder)
            )
            needs_answer = folder.has(f"{base}.ans") or not metadata.interactive
            stored = folder.blob(f"{base}.ans") if needs_answer else BytesBlob(b"")
            given, answer = (TextBlob(blob, unix_lines=False) for blob in (folder.blob(child), stored))
            yield Case(base.removeprefix("data/"), given, answer, checker)


def _limited(problem: Problem, folder: Folder, limits: _Limits) -> Problem:
    seconds = limits.time_limit
    # The legacy layout has no key for it, so contest systems keep it in a file.
    if seconds is None and folder.has(".timelimit"):
        stated = {"time_limit": folder.text(".timelimit").strip()}
        seconds = parse(_Limits, stated, folder.path / ".timelimit").time_limit
    memory, output = (int(mib * 2**20) if mib else None for mib in (limits.memory, limits.output))
    return replace(problem, time_limit=seconds, memory_bytes=memory, output_bytes=output)
