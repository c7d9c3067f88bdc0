"""The answer that every output leads with: what may ship, why the rest may not, and what to do next."""

from qagent_mlflow.report.release.build import release_of_choices, release_of_decision, release_of_trail
from qagent_mlflow.report.release.records import Candidate, Figure, Release, Step
from qagent_mlflow.report.release.sentences import check_sentence, check_title, main_check, main_reason

__all__ = [
    "Candidate",
    "Figure",
    "Release",
    "Step",
    "check_sentence",
    "check_title",
    "main_check",
    "main_reason",
    "release_of_choices",
    "release_of_decision",
    "release_of_trail",
]
