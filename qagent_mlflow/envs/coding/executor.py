"""The executor tool as the agent sees it."""

from qagent_mlflow.agent.protocols import Tool
from qagent_mlflow.episode import Verdict
from qagent_mlflow.judge.results import Execution

NAME = "run_program"
LANGUAGES = {"python": "Python", "cpp": "C++17"}

_SHOWN_CHARACTERS = 2000
_FAILURES = {
    Verdict.CE: "compile error",
    Verdict.RE: "runtime error",
    Verdict.TLE: "time limit exceeded",
    Verdict.MLE: "memory limit exceeded",
    Verdict.OLE: "output limit exceeded",
}


def tool(language: str) -> Tool:
    parameters = {
        "type": "object",
        "properties": {"code": {"type": "string"}, "stdin": {"type": "string"}},
        "required": ["code"],
        "additionalProperties": False,
    }
    return Tool(
        NAME, f"Run a {LANGUAGES[language]} program on the given stdin and see its output.", parameters
    )


def instructions(language: str, budget: int | None) -> str:
    limit = "" if budget is None else f", up to {budget} {'times' if budget > 1 else 'time'}"
    return (
        f"You may test a program with {NAME} first{limit}. "
        f"To submit it, reply with a ```{language} code block and no tool call."
    )


def request_to_submit(language: str) -> str:
    """Small models answer a request that says "submit" or names a tool call by running the program again."""
    return (
        f"Thank you. Now give your final answer: the complete program in a ```{language} code block. "
        "Tools are no longer needed."
    )


def report(run: Execution, runs_left: int | None) -> str:
    lines = [_FAILURES[run.failure]] if run.failure else []
    if run.stderr.strip():
        lines.append(_clipped(run.stderr) if run.failure else f"stderr: {_clipped(run.stderr)}")
    if run.failure is not Verdict.CE:
        lines.append(f"output: {_clipped(run.stdout) or '(none)'}")
    if runs_left is not None:
        lines.append(f"runs left: {runs_left}")
    return "\n".join(lines)


def _clipped(text: str) -> str:
    text = text.rstrip()
    if len(text) <= _SHOWN_CHARACTERS:
        return text
    half = _SHOWN_CHARACTERS // 2
    return f"{text[:half]}\n[...]\n{text[-half:]}"
