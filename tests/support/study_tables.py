"""The cells of the tables that the manual publishes of the stored studies."""

from qagent_mlflow.report.wording import change, span


def contrast_of(comparison, label):
    controls = [each.contrast for each in comparison.noise.values()]
    [found] = [each for each in (*comparison.contrasts, *controls) if each.candidate == label]
    return found


def verdict_of(comparison, label):
    [choice] = comparison.choices
    return (choice.decisions.get(label) or choice.control).verdict


def with_interval(difference):
    return f"{change(difference.difference, is_share=True)} ({span(difference)})"


def solved(run, kind=""):
    return sum(each.success for each in run.episodes if each.task_id.startswith(kind))


def failed_calls(run, channel=None):
    """One number for each episode."""
    errors = ([call.error for message in each.messages for call in message.calls] for each in run.episodes)
    return [sum(bool(error) and channel in (None, error) for error in found) for found in errors]


def table(rows):
    return "".join(f"| {' | '.join(map(str, row))} |\n".replace("|  |", "| |") for row in rows())
