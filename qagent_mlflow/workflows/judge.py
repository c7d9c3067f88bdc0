"""`qagent judge`: one program's verdict on one problem."""

from dataclasses import replace
from pathlib import Path

from qagent_mlflow.config.options import CodingOptions
from qagent_mlflow.errors import InputError
from qagent_mlflow.io.text import read_text
from qagent_mlflow.judge.formats import load_problem
from qagent_mlflow.judge.judge import Judge
from qagent_mlflow.judge.results import Judgement
from qagent_mlflow.judge.sandbox import open_sandbox

_LANGUAGES = {".py": "python", ".py3": "python", ".cpp": "cpp", ".cc": "cpp", ".cxx": "cpp", ".c++": "cpp"}


def judge_program(folder: Path, program: Path, options: CodingOptions) -> Judgement:
    language = _LANGUAGES.get(program.suffix.lower())
    if language is None:
        raise InputError(f"Cannot tell the language of {program}. Give it a name that ends in .py or .cpp.")
    source = read_text(program, "program")
    problem = load_problem(folder)
    problem = replace(problem, time_limit=options.time_limit or problem.time_limit)
    return Judge(sandbox=open_sandbox(options.sandbox), language=language, pypy=True).judge_problem(
        source, problem
    )
