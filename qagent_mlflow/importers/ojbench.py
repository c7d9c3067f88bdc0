"""OJBench's response files, and the same files once its judge has added verdicts."""

import logging
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from pydantic import AliasChoices, BaseModel, Field

from qagent_mlflow.analysis.error_text import Rule
from qagent_mlflow.backends.chat.reasoning import split_reasoning
from qagent_mlflow.config.options import DEFAULT_MAX_ERRORS
from qagent_mlflow.envs.ojbench.rows import SOURCES, ProblemRow, language_name, parse_row
from qagent_mlflow.episode import Episode, Message, Termination, Verdict
from qagent_mlflow.errors import InputError
from qagent_mlflow.importers.imported import Imported
from qagent_mlflow.importers.keys import storable, without_keys
from qagent_mlflow.io.hashing import content_hash
from qagent_mlflow.io.json_rows import JsonRow
from qagent_mlflow.judge.extract import extract_program

NOT_JUDGED = "The response is not judged yet. To judge it, import the file with --data."

_VERDICTS = {verdict.value: verdict for verdict in Verdict} | {"IR": Verdict.RE, "RTE": Verdict.RE}
_FAULTS = {
    "IE": "OJBench's judge failed on this program (IE).",
    "SKIP": "OJBench's judge skips this problem.",
}


class _CaseResult(BaseModel):
    readable_main_code: str


class _Details(BaseModel):
    final_verdict: str


class _ResultRow(ProblemRow):
    content: str | None = Field(None, validation_alias=AliasChoices("content", "response"))
    reasoning: str | None = Field(None, validation_alias=AliasChoices("reasoning_content", "reasoning"))
    finish_reason: str | None = None
    verdict: str | None = None
    is_passed: bool | None = None
    is_skip: bool | None = None
    # A bare list in the judge's first releases.
    detailed_results: _Details | list[_CaseResult] | None = None

    @property
    def has_response(self) -> bool:
        return "content" in self.model_fields_set

    @property
    def code(self) -> str | None:
        """The result code that OJBench's judge gave."""
        details = self.detailed_results
        if self.is_skip:
            return "SKIP"
        if self.verdict:
            return self.verdict.strip().upper()
        if isinstance(details, _Details):
            return details.final_verdict.upper()
        if details is not None:
            failures = (case.readable_main_code for case in details if case.readable_main_code != "AC")
            return next(failures, "AC") if details else "CE"
        return "AC" if self.is_passed else None


def recognises(row: dict[str, Any]) -> bool:
    fields = row["problem"] | row if isinstance(row.get("problem"), dict) else row
    language = language_name(fields.get("language") or fields.get("lang") or "")
    if "id" not in fields or "schema" in fields:
        return False
    if str(fields.get("dataset")).upper() in SOURCES:
        return True
    has_result = not fields.keys().isdisjoint(("response", "verdict", "is_passed", "detailed_results"))
    # A judged row in another language is refused by name later, which says more than "no known format".
    return bool(language and has_result) or (language in ("cpp", "python") and "content" in fields)


def read(rows: Iterable[JsonRow], path: Path, rules: Sequence[Rule]) -> Imported:
    return Imported("ojbench", to_episodes(rows))


def to_episodes(rows: Iterable[JsonRow]) -> list[Episode]:
    """Convert the rows. Rows with the same problem and language are its trials, in the file's order."""
    episodes = []
    trials: Counter[tuple[str, str]] = Counter()
    without_prompt = 0
    for row in rows:
        fields = parse_row(_ResultRow, row)
        episodes.append(_episode(fields, row, trials[fields.language, fields.id]))
        trials[fields.language, fields.id] += 1
        without_prompt += not fields.prompt
    if without_prompt:
        logging.getLogger(__name__).warning(
            "%d rows have no prompt, so their tasks can be compared only with rows that have none either. "
            "Add the prompts to compare them with other runs.",
            without_prompt,
        )
    return episodes


def _episode(fields: _ResultRow, row: JsonRow, trial: int) -> Episode:
    texts = [storable(text or "") for text in (fields.prompt, fields.content, fields.reasoning)]
    prompt, raw, given_thinking = without_keys(texts, row.value)
    thinking, answer = split_reasoning(raw)
    program = extract_program(answer, fields.language)
    cut_off = fields.finish_reason == "length"
    messages = [Message(role="user", content=prompt)] if prompt else []
    termination = Termination.AGENT_STOP
    if fields.has_response:
        reasoning = given_thinking or thinking
        messages.append(
            Message(role="assistant", content=answer, raw=raw, reasoning=reasoning, cut_off=cut_off)
        )
        if cut_off and program is None:
            termination = Termination.CUT_OFF
        elif not answer.strip():
            termination = Termination.EMPTY_REPLY
    reward, verdict, fault = _result(fields, row.where)
    # OJBench's judge compiles prose when it finds no code block.
    if verdict is Verdict.CE and fields.has_response and program is None:
        verdict = Verdict.NO_CODE
    labels = {"difficulty": fields.difficulty, "source": fields.source}
    return Episode.model_validate(
        {
            "suite": f"qagent_ojbench_{fields.language}",
            "kind": "coding",
            "task_id": fields.id,
            "task_hash": content_hash(fields.prompt or ""),
            "trial": trial,
            "seed": 0,
            # No tool is called, so any budget would do. The default one lets these runs pair with ours.
            "max_errors": DEFAULT_MAX_ERRORS,
            "messages": messages,
            "termination": Termination.SETUP_FAULT if fault else termination,
            "reward": reward,
            "fault": fault,
            "verdict": verdict,
            "program": program,
            "labels": {name: value for name, value in labels.items() if value},
        }
    )


def _result(fields: _ResultRow, where: str) -> tuple[float | None, Verdict | None, str | None]:
    """Return the row's reward, verdict and fault."""
    code = fields.code
    if code is None:
        if fields.is_passed is not None:
            return 0, None, None
        if fields.has_response:
            return None, None, NOT_JUDGED
        raise InputError(
            f"{where} has neither a response ('content') nor a verdict. "
            "Give the file of the model's responses, not the prompt file."
        )
    if code in _FAULTS:
        return None, None, _FAULTS[code]
    if code not in _VERDICTS:
        raise InputError(f"{where} has an unknown verdict. Use one of {', '.join([*_VERDICTS, *_FAULTS])}.")
    if fields.is_passed not in (None, code == "AC"):
        raise InputError(f"{where} has the verdict {code}, and is_passed says otherwise. Judge it again.")
    return float(code == "AC"), _VERDICTS[code], None
