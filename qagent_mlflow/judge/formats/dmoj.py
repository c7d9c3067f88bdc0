"""DMOJ's problem folders, the format of OJBench's test data."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from pydantic import Field

from qagent_mlflow.errors import InputError
from qagent_mlflow.judge.blob import Blob, BytesBlob, TextBlob
from qagent_mlflow.judge.formats import dmoj_checkers, dmoj_patterns
from qagent_mlflow.judge.formats.archive import Archive
from qagent_mlflow.judge.formats.dmoj_checkers import CONFIG
from qagent_mlflow.judge.formats.folder import Folder
from qagent_mlflow.judge.formats.settings import Positive, Settings, parse
from qagent_mlflow.judge.problem import Case, CustomProgram, Problem

__all__ = ["CONFIG", "load", "statement"]

_STATEMENTS = [f"{stem}.{kind}" for stem in ("statement", "problem") for kind in ("md", "txt", "tex", "html")]
_UNSUPPORTED = {
    "generator": ("a generator", "Run it once, and list its files under test_cases"),
    "custom_judge": ("a custom grader", "Rewrite it as a bridged checker or interactor"),
    "signature_grader": ("a signature grader", ""),
    "symlinks": ("input or output through files", "Use standard input and output"),
    "file_io": ("input or output through files", "Use standard input and output"),
}
_OFF = ("false", "no", "off", "0")
_LEAST_MEMORY_KIB = 8192


class _Node(Settings):
    """The file, a batch or a case. Each inherits from the one around it."""

    given: str | None = Field(None, alias="in")
    out: str | None = None
    checker: Any = None
    binary_data: bool = False
    batched: list[Any] | None = None


class _Init(_Node):
    archive: str | None = None
    test_cases: Any = None
    pretest_test_cases: list[Any] = Field(default_factory=list)
    interactive: Any = None
    unbuffered: bool = False
    output_limit_length: Positive | None = None


class _Limits(Settings):
    time_limit: Positive | None = None
    memory_limit: Positive | None = None


def statement(folder: Folder) -> str:
    present = {name.lower(): name for name in folder.children("")}
    return next((folder.text(present[name]).strip() for name in _STATEMENTS if name in present), "")


def load(folder: Folder, with_limits: bool) -> Problem:
    document = folder.yaml(CONFIG)
    if not document:
        raise InputError(f"{folder.path / CONFIG} is empty. Name the archive or the test_cases in it.")
    problem = _Reader(folder, parse(_Init, document, folder.path / CONFIG)).problem()
    if not with_limits:
        return problem
    limits = parse(_Limits, document, folder.path / CONFIG)
    if limits.memory_limit and limits.memory_limit < _LEAST_MEMORY_KIB:
        raise InputError(
            f"{folder.path / CONFIG} has memory_limit {limits.memory_limit:g}, in which no program starts. "
            "Give it in KiB, as DMOJ does: 262144 for 256 MiB."
        )
    memory = int(limits.memory_limit * 2**10) if limits.memory_limit else None
    return replace(problem, time_limit=limits.time_limit, memory_bytes=memory)


class _Reader:
    def __init__(self, folder: Folder, init: _Init) -> None:
        self._folder = folder
        self._file = folder.path / CONFIG
        self._init = init
        self._refuse_unsupported(init)
        self._archive = Archive(folder, init.archive) if init.archive else None
        self._checker = dmoj_checkers.checker(folder, init.checker)
        self._interactor = None
        if init.interactive is not None:
            self._interactor = dmoj_checkers.interactor(folder, init.interactive)

    def problem(self) -> Problem:
        listed = self._init.test_cases
        if not isinstance(listed, list):
            names = self._archive.names() if self._archive else self._folder.walk()
            listed = dmoj_patterns.infer_cases(names, listed or {}, self._file)
        nodes = [
            *self._leaves(self._init.pretest_test_cases, self._init, "pretest_test_cases"),
            *self._leaves(listed, self._init, "test_cases"),
        ]
        if not nodes:
            raise InputError(
                f"{self._file} has no test cases, so any program would pass. List them under test_cases, "
                "or name their files like 1.in and 1.out."
            )
        cases = tuple(self._case(node, number) for number, node in enumerate(nodes, 1))
        output_limit = self._init.output_limit_length
        return Problem(
            self._folder.path.name,
            statement(self._folder),
            cases,
            self._checker,
            self._interactor,
            output_bytes=int(output_limit) if output_limit else None,
            unbuffered=self._init.unbuffered and self._interactor is not None,
        )

    def _leaves(self, listed: list[Any], parent: _Node, under: str) -> Iterator[_Node]:
        for index, item in enumerate(listed):
            node = parse(_Node, item, self._file, f"{under}.{index}")
            self._refuse_unsupported(node)
            unset = _Node.model_fields.keys() - node.model_fields_set - {"batched"}
            node = node.model_copy(update={key: getattr(parent, key) for key in unset})
            if node.batched is None:
                yield node
            elif parent is self._init:
                yield from self._leaves(node.batched, node, f"{under}.{index}.batched")
            else:
                raise InputError(f"{self._file} has a batch within a batch at {under}. Flatten it.")

    def _case(self, node: _Node, number: int) -> Case:
        name = node.given or node.out or str(number)
        own = None
        if node.checker != self._init.checker and not self._interactor:
            own = dmoj_checkers.checker(self._folder, node.checker)
        if not node.out and not isinstance(self._interactor or own or self._checker, CustomProgram):
            raise InputError(
                f"{self._file} gives no answer for the case {name}. Name its file under 'out' in test_cases."
            )
        return Case(name, self._blob(node.given, node), self._blob(node.out, node), own)

    def _blob(self, name: str | None, node: _Node) -> Blob:
        if not name:
            return BytesBlob(b"")
        # As in DMOJ, a loose file wins over a member of the same name.
        source = self._folder if self._archive is None or self._folder.has(name) else self._archive
        return source.blob(name) if node.binary_data else TextBlob(source.blob(name))

    def _refuse_unsupported(self, node: _Node) -> None:
        for key, value in (node.model_extra or {}).items():
            if key in _UNSUPPORTED and value and str(value).lower() not in _OFF:
                feature, fix = _UNSUPPORTED[key]
                raise self._folder.unsupported(CONFIG, f"{feature} ({key})", fix)
            if key.endswith("+"):
                raise self._folder.unsupported(CONFIG, f"a key computed by Python ({key})", "Write it out")
