"""A made-up sweep with one candidate that passes and one that fails. No model is behind it."""

from qagent_mlflow.analysis.compare.comparison import compare_runs
from qagent_mlflow.analysis.gate.policy import load_policy
from qagent_mlflow.analysis.run import Run
from qagent_mlflow.episode import Message, ToolCall
from qagent_mlflow.report.comparison import worded
from qagent_mlflow.report.html import html_parts
from qagent_mlflow.report.release.build import release_of_choices
from tests.support.episodes import episode
from tests.support.gating import choice_of

MARKUP = "</script><img id=injected src=x onerror=alert(1)><b>bold</b>"


def call(name, error=None, result="Done.", **arguments):
    made = ToolCall(raw="call", name=name, arguments=arguments, result=result, error=error)
    return Message(role="assistant", content="", calls=[made])


def refund(number, amount=10, told=True, words=""):
    """An episode that should refund 10 and say so. A third of the tasks are of the kind `gift`."""
    order = f"W{number}"
    messages = [
        Message(role="user", content=f"Refund order {order}."),
        *(call("get_order", order_id=order, page=page) for page in range(12)),
        call("refund", order_id=order, amount=amount),
        Message(role="assistant", content=f"{words} I refunded {'10' if told else 'it'}."),
    ]
    failure = None if told else {"cause": "not_told", "untold": ["10"]}
    if amount != 10:
        wrong = {"cause": "wrong_write", "path": f"orders/{order}/refunded", "expected": 10, "actual": amount}
        missed = {"name": "refund", "arguments": {"order_id": order, "amount": 10}}
        failure = {"cause": "wrong_write", "differences": [wrong], "missed_calls": [missed]}
    labels = {"kind": "late" if number % 3 else "gift"}
    return episode(f"task{number:03}", 0, not failure, messages=messages, failure=failure, labels=labels)


def refund_runs():
    """int4 refunds markup in the first 18 of 72 tasks, and keeps silent in the next 6."""
    damaged = [refund(n, MARKUP if n < 18 else 10, told=not 18 <= n < 24, words=MARKUP) for n in range(72)]
    return [
        Run("bf16", [refund(n) for n in range(72)], None),
        Run("int4", damaged, None),
        Run("int8", [refund(n, words="Well.") for n in range(72)], None),
    ]


def report_of(runs, policy=None, **options):
    release = release_of_choices([choice_of(runs, load_policy(policy), len(runs) - 1)])
    return html_report(worded(compare_runs(runs)), release=release, **options)


def html_report(comparison, **options):
    return "".join(html_parts(comparison, **options))
