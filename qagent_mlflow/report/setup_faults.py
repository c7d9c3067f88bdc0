"""Says what a baseline's first episodes show to be wrong with the set-up, and how to mend it."""

from qagent_mlflow.analysis.setup_faults import SetupDiagnosis, Symptom
from qagent_mlflow.episode import Channel

_LONGEST_ERROR = 200


def symptom_and_fix(diagnosis: SetupDiagnosis) -> tuple[str, str]:
    """Return the symptom as a clause, and the fix as sentences."""
    some = f"{diagnosis.count} of {diagnosis.total}"
    match diagnosis.symptom:
        case Symptom.UNSCORED:
            return (
                f"{some} episodes could not be scored: {diagnosis.error.rstrip('.')}",
                "Correct that fault. If the server gives this error for something that the model wrote, add "
                "its wording to server_errors in the config.",
            )
        case Symptom.REJECTED_CALLS:
            error = diagnosis.error.removeprefix("Error: ").rstrip(".")[:_LONGEST_ERROR]
            symptom = f"{some} tool calls failed as {diagnosis.channel}" + (f" ({error})" if error else "")
            if diagnosis.channel is Channel.OTHER:
                return (
                    symptom,
                    "The tool itself probably fails. Check its code and the services that it needs.",
                )
            return (
                symptom,
                "The tool parser or the chat template probably does not fit the model. Check the server's "
                "parser (--tool-parser for vLLM), or try --tool-format prompted. `qagent doctor` tests both.",
            )
        case Symptom.PROMPT_TOO_LONG:
            return (
                "the first prompt of nearly every episode does not fit in the context",
                "Raise --context-length or the server's context, or lower --max-tokens.",
            )
        case Symptom.CUT_OFF_WHILE_THINKING:
            return (
                f"{some} episodes ran out of tokens while the model was thinking",
                "Raise --max-tokens, or pass --thinking off.",
            )
        case Symptom.SWALLOWED_REPLIES:
            return (
                f"{some} episodes ended on an empty reply that had used tokens",
                "A parser probably swallows the answer. Check the server's tool parser and reasoning parser.",
            )
