"""Names each condition of the gate, and says why the runs do not meet it and what to do."""

from qagent_mlflow.analysis.gate import conditions
from qagent_mlflow.analysis.gate.early_stop import Stop
from qagent_mlflow.analysis.gate.results import Condition
from qagent_mlflow.analysis.manifest_diff import Aspect
from qagent_mlflow.io.text import counted
from qagent_mlflow.report.notes import note_text, server_changes_text
from qagent_mlflow.report.wording import rule_name


def condition_name(condition: Condition) -> str:
    """Return the name by which JSON and JUnit know the condition."""
    return _worded(condition)[0]


def condition_reason(condition: Condition) -> str:
    return _worded(condition)[1]


def stop_reason(stop: Stop) -> str:
    if not stop.rule:
        return f"After {stop.tasks} tasks, it is unlikely to pass on {stop.suite}: it solves clearly fewer."
    return f"After {stop.tasks} tasks, it is sure to fail on {stop.suite}: {rule_name(stop.rule)}."


def _worded(condition: Condition) -> tuple[str, str]:
    match condition:
        case conditions.StoppedAsFailing(stop):
            return "early stop", stop_reason(stop)
        case conditions.Unfinished(run, played, planned):
            reason = f"The run {run} has {played} of {planned} episodes, and did not finish. Resume it."
            return f"{run} is finished", reason
        case conditions.TasksNotPlayed(run, _, tasks):
            reason = f"The run {run} has only the first {tasks:,} planned tasks, and those do not decide."
            return f"{run} has enough tasks", reason
        case conditions.ServerChangedTest(run, changes):
            return f"the server left the test of {run} unchanged", server_changes_text(changes)
        case conditions.RunsDiffer(aspect, confounds):
            differences = " ".join(map(note_text, confounds))
            if not aspect:
                return "same rules of play", f"{differences} Run the older one again with this release."
            return f"same {aspect}", f"{differences} {_allow(aspect)}"
        case conditions.SuiteNotShared():
            return "suite is in both runs", "The runs share no task of this suite. Run it in both."
        case conditions.TasksDiffer(only_baseline, only_candidate, changed):
            return "same tasks", (
                f"{only_baseline} tasks are only in the baseline, {only_candidate} only in the candidate, "
                f"and {changed} differ. {_allow(Aspect.TASKS)}"
            )
        case conditions.ListedTasksMissing(run, played, listed):
            return f"{run} is finished", (
                f"The run {run} has only {played} of the {listed} tasks that its file lists. Finish the run. "
                f"{_allow(Aspect.TASKS)}"
            )
        case conditions.IdenticalReplies(episodes):
            return "candidate is not the baseline", (
                f"Every reply in all {episodes:,} shared episodes is identical, so the two runs may be of "
                "the same server or the same weights. Check the candidate's URL or path. If identical "
                "replies are expected, put `allow_identical: true` in the policy."
            )
        case conditions.SameResults():
            reason = "Both files hold the results of one run. Give the candidate's own results."
            return "candidate is not the baseline", reason
        case conditions.IdenticalFiles():
            return "candidate is not the baseline", (
                "The two files are identical, so the candidate's may be a copy of the baseline's. If both "
                "runs really wrote the same results, record the time of each run in its file, such as in a "
                "column of the table, or put `allow_identical: true` in the policy."
            )
        case conditions.RefusesRequests(fields, episodes):
            return "candidate accepts the requests", (
                f"In {counted(episodes, 'episode')}, the candidate's server refused a request that the "
                f"baseline's accepted, because of its {' and '.join(fields)}. Your agent sends such "
                "requests, so change the server's options or version."
            )
        case conditions.CommandsChanged(decisions):
            return "commands can be compared", (
                "The candidate ran other shell commands than the recording in "
                f"{counted(decisions, 'decision')}. "
                "A replay cannot tell whether they are worse. Run whole tasks with your own agent: "
                "--tasks qagent_command --command 'PROGRAM {id}' --command-tasks FILE."
            )
        case conditions.MostOfLogSkipped(skipped, total):
            return "most of the log is read", (
                f"{skipped:,} of the log's {total:,} calls are in records that were "
                "skipped, so the rest may not be typical. --dry-run says why, and what to log."
            )
        case conditions.BaselineSolvesNothing():
            return "baseline solves a task", (
                "The baseline solved no task, so it is no fair reference. Check that the tests can pass at "
                "all, with their keys and fixtures."
            )
        case conditions.BaselineRefuses(fields, share):
            return "baseline accepts the requests", (
                f"The baseline's server refused {share:.1%} of the requests, because of their "
                f"{' and '.join(fields)}, so it is no fair reference. Use a server that accepts them."
            )
        case conditions.TooFewTasks(scenarios, tasks, least):
            units = "tasks" if scenarios == tasks else "distinct scenarios"
            return "enough tasks", (
                f"The runs have only {scenarios} {units}, and the policy's min_tasks is {least}, so run more "
                "tasks."
            )
        case conditions.TooManyUnscored(side, share, most):
            return f"{side} is scored", (
                f"{share:.1%} of the {side}'s episodes are missing or unscored, and the policy's "
                f"max_unscored is {most:.1%}. Remove the cause, and resume or repeat the run."
            )
        case conditions.NoCallsCompared():
            return "recorded calls are compared", (
                "No recorded tool call or JSON answer could be compared with both runs' replies. Replay "
                "traffic in which the agent calls tools, and check its format with --dry-run."
            )
        case conditions.NoBound():
            reason = "The policy has no margin or floor for this suite, so nothing could earn a PASS."
            return "policy has a bound", reason
        case conditions.BaselineCutOff(share):
            return "baseline is not cut off", (
                f"{share:.1%} of the baseline's episodes ran out of tokens, context or time, so it is no "
                "fair reference. Raise --max-tokens, --context-length or a command's --command-timeout."
            )
        case conditions.BaselineMakesNoCall():
            return "baseline makes valid calls", (
                "The baseline never made a valid tool call. Check the tool parser and the chat template with "
                "`qagent doctor`."
            )
        case conditions.FailsWithoutTuningTasks(tasks):
            reason = f"It does not pass without the {tasks} tasks whose transcripts chose its 8-bit blocks."
            return "passes on unseen tasks", reason
    raise TypeError(f"{condition!r} has no wording.")


def _allow(aspect: Aspect) -> str:
    return f"If that is meant, put {aspect} under allow_differences in the policy."
