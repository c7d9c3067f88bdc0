"""A second release: `sweep --baseline`, and the nightly job. The models are scripted."""

import json
import shlex
import shutil
from types import SimpleNamespace

import mlflow
import pytest

from qagent_mlflow import InputError, compare, evaluate, gate, load_config, load_run, sweep
from qagent_mlflow.analysis.gate.policy import load_policy
from qagent_mlflow.report.commands import next_commands
from qagent_mlflow.store.baseline import reuse_baseline
from qagent_mlflow.tracking import registry
from qagent_mlflow.workflows.sweep.dry_run import dry_run
from tests.support.commands import PROJECT, run
from tests.support.episodes import CODE, TOOLS, episode, save
from tests.support.server import ScriptedServer, shop_clerk
from tests.support.versions import checkpoint, new_store

REFERENCE = "models:/agent@reference"
RELEASED = PROJECT / "tests/released/60ab6c6"


@pytest.fixture(scope="module")
def team(tmp_path_factory):
    """The baseline's server is shut down once it is registered, so no later step can play it."""
    folder = tmp_path_factory.mktemp("team")
    with new_store(folder) as variables:
        options = {"tasks": TOOLS, "limit": 60, "seed": 7, "max_errors": 4, "traces": 0, "register": "agent"}
        with ScriptedServer(shop_clerk(7)) as engine:
            config = load_config(precisions=f"bf16={engine.url}", checkpoint="s3://weights/bf16", **options)
            first = evaluate(config)
        assert registry.aliases_of("agent") == {}
        registry.move_alias(registry.find_version(first.version), "reference", None)
        with ScriptedServer(shop_clerk(7, last_words="All done.")) as engine:
            yield SimpleNamespace(folder=folder, variables=variables, first=first, engine=engine)


def candidate(team, **options):
    return load_config(
        **{"baseline": REFERENCE, "precisions": f"gptq8={team.engine.url}", "traces": 0} | options
    )


def test_the_nightly_example_and_then_a_sweep_judge_candidates_by_the_stored_baseline(team):
    (team.folder / "agent.yaml").write_text("traces: 0")
    (team.folder / "our policy.yaml").write_text("schema: 2\nmin_tasks: 40")
    script = ["-c", "import os, sys; os.execvp('sh', sys.argv[1:])", "sh", PROJECT / "examples/nightly.sh"]
    flags = [
        "--precisions",
        f"nightly={team.engine.url}",
        "--checkpoint",
        checkpoint(team.folder / "nightly"),
    ]
    flags += ["--policy", "our policy.yaml"]
    night = run(
        "python", *script, "agent", "--config", "agent.yaml", *flags, cwd=team.folder, **team.variables
    )
    assert "@champion is on models:/agent/2" in night.stdout
    assert (team.folder / "history.png").exists()
    used = registry.find_version("models:/agent/2").tag("qagent.policy_hash")
    assert used == load_policy(team.folder / "our policy.yaml").hash

    config = candidate(team, checkpoint="s3://weights/gptq8", register="agent", output=team.folder / "second")
    result = sweep(config)
    assert (list(result.runs), result.versions) == (["bf16", "gptq8"], {"gptq8": "models:/agent/3"})
    manifest, decision = result.runs["gptq8"].manifest, result.choice.decisions["gptq8"]
    assert (manifest.seed, manifest.planned, manifest.suites[TOOLS].budgets.max_errors) == (7, 60, 4)
    assert (decision.verdict, decision.earlier_candidates) == ("PASS", 1)
    assert any("already judged 1 earlier candidate" in line for line in result.release.warnings)
    gated = gate(REFERENCE, "models:/agent/3").decision
    assert (gated.verdict, gated.alpha, gated.earlier_candidates) == ("PASS", decision.alpha, 1)
    for source in (result.output, result.run_id):
        assert [(each.baseline, each.candidate) for each in compare(source).contrasts] == [("bf16", "gptq8")]
    assert mlflow.get_run(result.run_id).data.params["baseline"] == "models:/agent/1"
    reused, played = (mlflow.get_run(child.run_id).data.params for child in result.children.values())
    assert reused == mlflow.get_run(team.first.run_id).data.params
    assert reused.keys() == played.keys()

    assert list(dry_run(load_config(resume=result.run_id)).precisions) == ["gptq8"]
    extended = dry_run(load_config(baseline=REFERENCE, extend="models:/agent/3", max_tasks=60))
    assert (list(extended.precisions), extended.settings["limit"]) == (["gptq8"], "auto")
    for again in (config, load_config(resume=result.run_id)):
        assert sweep(again).children == result.children
    assert load_run(result.output / "gptq8").episodes[:] == result.runs["gptq8"].episodes[:]
    with pytest.raises(InputError, match="another baseline"):
        sweep(config.model_copy(update={"baseline": "models:/agent/2"}))

    (team.folder / "more.yaml").write_text("schema: 2\nmin_tasks: 80")
    undecided = gate(result.output / "bf16", result.output / "gptq8", policy=team.folder / "more.yaml")
    [command] = map(shlex.split, next_commands(undecided.decision))
    assert command[1:] == [
        "sweep",
        "--config",
        f"{result.output}/config.yaml",
        "--output",
        str(result.output),
        "--limit",
        "auto",
    ]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"seed": 8}, "seed is 7 in the baseline and 8 in this sweep"),
        ({"limit": 30}, "tasks is 60 in the baseline and 30 in this sweep"),
        ({"trials": 2}, "trials is 1 in the baseline and 2 in this sweep"),
        ({"temperature": 0.5}, "temperature is 0.0 in the baseline and 0.5 in this sweep"),
        ({"max_errors": 10}, "max_errors is 4 in the baseline and 10 in this sweep"),
        ({"tool_format": "prompted"}, "tool_format is native in the baseline and prompted in this sweep"),
        ({"tasks": f"{TOOLS},{CODE}"}, f"the baseline's suites are {TOOLS}, and --tasks has"),
        ({"control": True}, "--control plays the baseline again"),
        ({"precisions": ""}, "names no candidate"),
        ({"baseline": "models:/agent@nothing"}, "no alias 'nothing'"),
        ({"baseline": str(RELEASED / "interrupted-tools")}, "3 of its 6 episodes"),
    ],
)
def test_a_conflict_is_refused_before_any_work(team, tmp_path, options, message):
    played = len(team.engine.requests)
    with pytest.raises(InputError, match=message):
        sweep(candidate(team, output=tmp_path / "out", **options))
    assert (len(team.engine.requests), list(tmp_path.iterdir())) == (played, [])


def test_the_copy_of_a_baseline_replaces_no_other_run(team, tmp_path):
    other = save(tmp_path / "bf16", [episode("own")])
    with pytest.raises(InputError, match="holds another run"):
        sweep(candidate(team, output=tmp_path))
    assert [played.task_id for played in load_run(other).episodes] == ["own"]


def test_the_baselines_own_folder_keeps_what_the_stores_copy_lacks(team, tmp_path):
    stored = team.first.run
    fuller = [played.model_copy(update={"labels": {"only": "here"}}) for played in stored.episodes]
    own = save(tmp_path / "bf16", fuller, stored.manifest)
    sweep(candidate(team, output=tmp_path))
    assert load_run(own).episodes[:] == fuller


@pytest.mark.parametrize("command", [sweep, evaluate])
def test_a_users_own_config_file_is_not_replaced(team, tmp_path, command):
    (tmp_path / "config.yaml").write_text("# Ours.")
    with pytest.raises(InputError, match=r"has a config\.yaml"):
        command(candidate(team, tasks=TOOLS, output=tmp_path))
    assert (tmp_path / "config.yaml").read_text() == "# Ours."


def test_a_baseline_is_refused_if_its_tasks_or_rules_have_changed_or_are_unknown(team, tmp_path):
    stored = team.first.run
    changes = {
        "tasks_hash": ("other", "the tasks of .* are not the same"),
        "rules": ({"parser": 1}, "other rules"),
    }
    for key, (value, message) in changes.items():
        folder = shutil.copytree(team.first.output, tmp_path / key)
        manifest = json.loads((folder / "manifest.json").read_text())
        manifest["suites"][TOOLS][key] = value
        (folder / "manifest.json").write_text(json.dumps(manifest))
        with pytest.raises(InputError, match=message):
            dry_run(candidate(team, baseline=str(folder)))
    with pytest.raises(InputError, match="has no manifest"):
        dry_run(candidate(team, baseline=str(save(tmp_path / "bare", stored.episodes))))


def test_a_baseline_with_too_many_unscored_episodes_is_refused(team, tmp_path):
    stored = team.first.run
    lost = [episode(each.task_id, reward=None, suite=TOOLS) for each in list(stored.episodes)[:20]]
    folder = save(tmp_path / "run", [*lost, *list(stored.episodes)[20:]], stored.manifest)
    with pytest.raises(InputError, match=f"20 of its 60 episodes of {TOOLS} are unscored"):
        dry_run(candidate(team, baseline=str(folder)))


def test_a_candidate_gets_the_context_and_tool_format_of_the_baselines_own_mapping(team, tmp_path):
    folder = shutil.copytree(team.first.output, tmp_path / "run")
    own = {"label": "bf16", "precision": "bf16", "context_length": 8192, "tool_format": "native"}
    (folder / "config.yaml").write_text(json.dumps({"model": "org/model", "precisions": [own]}))
    config, _ = reuse_baseline(load_config(baseline=str(folder), precisions="awq4=org/new"))
    assert (config.context_length, config.tool_format) == (8192, "native")


def test_settings_that_agree_or_that_the_policy_allows_are_no_conflict(team, tmp_path):
    (tmp_path / "policy.yaml").write_text("allow_differences: [sampling]")
    without_config = save(tmp_path / "run", team.first.run.episodes, team.first.run.manifest)
    for options in (
        {"temperature": 0, "limit": f"{TOOLS}=60", "tool_format": "native"},
        {"temperature": 0.5, "policy": tmp_path / "policy.yaml"},
        {"baseline": str(without_config)},
    ):
        assert dry_run(candidate(team, **options)).episodes == 60


def test_the_first_releases_own_config_and_baseline_plan_only_its_candidate():
    config = load_config(RELEASED / "sweep/config.yaml", baseline=str(RELEASED / "sweep/bf16"))
    plan = dry_run(config)
    assert (list(plan.precisions), plan.episodes) == (
        ["gptq4"],
        len(load_run(RELEASED / "sweep/bf16").episodes),
    )
