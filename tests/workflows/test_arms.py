"""A command's options are parsed once into arms, and a child process gets the same arm from a file."""

import ast
import shutil
from dataclasses import replace

import pytest

from qagent_mlflow import InputError, load_config, load_run, sweep
from qagent_mlflow.backends import BACKENDS, backend_class
from qagent_mlflow.config.fields import Identity
from qagent_mlflow.config.options import Config
from qagent_mlflow.manifest import Weights
from qagent_mlflow.plan.arm_file import read_arm_file, write_arm_file
from qagent_mlflow.plan.arms import plan_sweep
from qagent_mlflow.plan.stack_hash import stack_hash
from qagent_mlflow.registry.stack import stack_of_run
from qagent_mlflow.role import Role
from qagent_mlflow.store.folder_names import output_folder
from qagent_mlflow.store.link import read_link
from tests.support.commands import PROJECT, runs_by_name, using_store
from tests.support.episodes import SMALL_MODEL, TOOLS
from tests.support.server import ScriptedServer, shop_clerk

URL = "http://127.0.0.1:35193/v1"


def test_each_option_declares_its_part_in_the_identity_once():
    for name, field in Config.model_fields.items():
        assert sum(isinstance(mark, Identity) for mark in field.metadata) == 1, name


def test_the_default_folder_is_named_after_the_options_that_are_set():
    config = load_config(base_url=URL, tasks=TOOLS, limit=6, precisions=f"served={URL}", traces=3)
    same = config.model_copy(update={"traces": 5})
    other = config.model_copy(update={"seed": 1})
    names = [output_folder(one, None, "served", lambda folder: False).name for one in (config, same, other)]
    assert names[0].startswith("model-served-")
    assert names[0] == names[1] != names[2]


def test_a_child_gets_the_arm_that_its_sweep_planned(tmp_path):
    plan = plan_sweep(
        load_config(
            model=SMALL_MODEL,
            precisions=f"fp16,mine={URL}",
            checkpoint="mine=s3://models/mine",
            tasks=TOOLS,
            backend="hf",
            repair="auto",
            register="agent",
        )
    )
    assert [(arm.role, arm.backend.name, arm.baseline_dtype) for arm in plan.arms] == [
        (Role.BASELINE, "hf", "float16"),
        (Role.CANDIDATE, "server", "float16"),
    ]
    for arm in plan.arms:
        write_arm_file(tmp_path / "arm.json", plan, arm, tmp_path / "out", is_paced=False)
        [again] = read_arm_file(tmp_path / "arm.json")[0].arms
        assert replace(again, backend=arm.backend) == arm
        assert stack_hash(again) == stack_hash(arm)


def test_a_run_that_was_copied_without_its_config_keeps_its_settings_as_a_version(server, tmp_path):
    server.script = shop_clerk()
    options = {"precisions": f"bf16={server.url}", "tasks": TOOLS, "limit": 3, "traces": 0, "concurrency": 3}
    with using_store({"MLFLOW_TRACKING_URI": f"sqlite:///{tmp_path}/mlflow.db"}, tmp_path):
        sweep(load_config(output="out", **options))
        (tmp_path / "copy/bf16").mkdir(parents=True)
        for name in ("episodes.jsonl", "manifest.json"):
            shutil.copy(tmp_path / "out/bf16" / name, tmp_path / "copy/bf16")
        sweep(load_config(output="copy", **options))
        run_id = read_link(tmp_path / "copy/bf16").run_id
        stack = stack_of_run(load_run("copy/bf16").manifest, run_id)
    assert stack.settings == {"concurrency": 3}


def test_a_finished_candidate_that_was_watched_needs_no_endpoint_any_more(tmp_path):
    with using_store({"MLFLOW_TRACKING_URI": f"sqlite:///{tmp_path}/mlflow.db"}, tmp_path):
        with ScriptedServer(shop_clerk()) as first, ScriptedServer(shop_clerk()) as second:
            precisions = f"bf16={first.url},int4={second.url}"
            options = {
                "tasks": TOOLS,
                "limit": 3,
                "stop_early": True,
                "traces": 0,
                "output": tmp_path / "out",
            }
            sweep(config := load_config(precisions=precisions, **options))
        assert not sweep(config).failed
    manifest = load_run(tmp_path / "out/int4").manifest
    assert (manifest.watched, manifest.role, manifest.weights.precision_spec.bits) == (True, "candidate", 4)
    assert runs_by_name(tmp_path)["bf16"].data.tags["qagent.role"] == "baseline"


@pytest.mark.parametrize(
    ("label", "bits", "is_quantized"),
    [
        *(
            (label, None, False)
            for label in ("endpoint1", "bf16-kvfp8", "kv-fp8", "faq2", "release-q3", "fp32")
        ),
        *((label, 4, True) for label in ("gptq4", "my-awq4", "nvfp4", "w4a16", "q4_k_m-kvq8_0", "7b-4bit")),
        ("fp8", 8, True),
        ("my-gptq", None, True),
    ],
)
def test_a_label_claims_a_width_only_in_a_word_of_its_own(label, bits, is_quantized):
    weights = Weights(model="model", precision=label)
    assert (weights.bits, weights.is_quantized) == (bits, is_quantized)


def test_an_unknown_back_end_is_refused_with_the_known_ones():
    with pytest.raises(InputError, match=r"no back end 'vlm'.*auto, vllm, hf"):
        plan_sweep(load_config(precisions=f"bf16={URL}", tasks=TOOLS, backend="vlm"))


def test_nothing_outside_backends_compares_a_back_ends_name():
    assert [backend_class(name).name for name in BACKENDS] == list(BACKENDS)
    package = PROJECT / "qagent_mlflow"
    for path in set(package.rglob("*.py")) - set(package.glob("backends/**/*.py")):
        comparisons = (
            node for node in ast.walk(ast.parse(path.read_text())) if isinstance(node, ast.Compare)
        )
        compared = {
            each.value for node in comparisons for each in ast.walk(node) if isinstance(each, ast.Constant)
        }
        assert not compared & BACKENDS.keys(), path
