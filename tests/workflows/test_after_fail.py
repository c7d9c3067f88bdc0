import shlex

from qagent_mlflow import load_config
from qagent_mlflow.analysis.gate.choice import choose
from qagent_mlflow.analysis.gate.decision import decide
from qagent_mlflow.cli.commands import qagent
from qagent_mlflow.plan.arms import plan_sweep
from qagent_mlflow.report.commands import step_of
from qagent_mlflow.workflows.suggestions import after_fail
from tests.support.episodes import TOOLS
from tests.support.gating import POLICY
from tests.support.simulation import Agent, runs


def suggested(plan, folder, **candidate):
    choice = choose([decide(*runs(150, 1, bf16=Agent(), **candidate), POLICY)])
    return [step_of(suggestion).command for suggestion in after_fail(plan, choice, folder)]


def commands(folder, candidate, precisions="bf16,gptq4", **options):
    plan = plan_sweep(load_config(model="org/model", tasks=TOOLS, precisions=precisions, **options))
    found = [shlex.split(command)[1:] for command in suggested(plan, folder, gptq4=candidate)]
    for name, *flags in found:
        qagent.commands[name].make_context(name, flags)
    return found


def test_a_fail_leads_to_a_search_that_reuses_the_baseline(tmp_path):
    folder = tmp_path / "my runs"
    reuse = ["--baseline", str(folder / "bf16"), "--register", "agent"]
    search, wider, control = commands(folder, Agent(0.1), register="agent")
    assert (search, wider) == (["search", *reuse], ["sweep", *reuse, "--precisions", "gptq8"])
    assert control[-3:] == ["--output", str(folder), "--control"]


def test_the_commands_keep_the_failed_arms_own_model_and_engine(tmp_path):
    (converter := tmp_path / "convert.py").touch()
    own = {
        "label": "edge",
        "precision": "q4_k_m",
        "model": "org/other",
        "llamacpp": {"converter": str(converter)},
    }
    plan = plan_sweep(load_config(model="org/model", tasks=TOOLS, precisions=["bf16", own]))
    search, wider, _ = suggested(plan, tmp_path, edge=Agent(0.1))
    flags = f"--model org/other --backend llamacpp --converter {converter}"
    assert (search.endswith(flags), wider.endswith(f"{flags} --precisions q8_0")) == (True, True)


def test_new_errors_at_an_endpoint_lead_to_a_repair_arm(tmp_path):
    urls = "bf16=http://127.0.0.1:9/a/v1,gptq4=http://127.0.0.1:9/b/v1"
    [repair] = commands(tmp_path, Agent(factors={"unknown_tool": 5}), urls, control=True)
    assert repair[-2:] == ["--repair", "auto"]
    assert commands(tmp_path, Agent(0.1), urls, control=True)[0][0] == "gate"


def test_without_a_fail_there_are_none(tmp_path):
    assert commands(tmp_path, Agent()) == []
