"""What differs between two stacks, and when the gate can still reach a verdict."""

from dataclasses import replace

import pytest

from qagent_mlflow.analysis.compare.comparison import compare_runs
from qagent_mlflow.analysis.gate.decision import decide
from qagent_mlflow.analysis.gate.policy import load_policy
from qagent_mlflow.analysis.manifest_diff import changes_between
from qagent_mlflow.analysis.run import Run
from qagent_mlflow.manifest import Engine, Weights
from qagent_mlflow.report import comparison_tables, data, gate
from qagent_mlflow.report.comparison import worded
from qagent_mlflow.report.release.build import release_of_choices
from qagent_mlflow.report.release.notices import decision_warnings
from qagent_mlflow.report.stack import stack_differences
from tests.report.sweeps import html_report
from tests.support.episodes import as_loaded, episode, manifest_of
from tests.support.gating import choice_of

POLICY = load_policy()
EPISODES = [episode(f"task-{number}", errors=[None]) for number in range(300)]
SHARED = {"tool_format": "native", "chat_template_hash": "a" * 64, "context_length": 32768}
HF = Engine(
    backend="hf",
    name="transformers",
    version="5.1",
    tool_parser="granite4",
    compute_dtype="float32",
    **SHARED,
)
LLAMACPP = Engine(
    backend="llamacpp",
    name="llama.cpp",
    version="9",
    tool_parser="llama.cpp",
    kv_cache_dtype="float16",
    **SHARED,
)
ENDPOINT = Engine(backend="server", name="vllm", served_model="m", tool_format="native")


def run(label, engine=LLAMACPP, size=1000, quantization=None, **changes):
    weights = Weights(
        model="m",
        precision=label,
        checkpoint_hash=f"{label.partition('-kv')[0]:0<64}",
        checkpoint_bytes=size,
        quantization=quantization,
    )
    manifest = manifest_of(EPISODES).model_copy(
        update={"weights": weights, "engine": engine.model_copy(update=changes)}
    )
    suites = {name: suite.model_copy(update={"rules": {}}) for name, suite in manifest.suites.items()}
    return Run(label, EPISODES, manifest.model_copy(update={"suites": suites}))


def gguf(label, bits, size=1000, **changes):
    kind = label.partition("-kv")[0]
    return run(
        label,
        size=size,
        quantization={"type": kind, "bits": int(kind[1]), "bits_per_weight": bits},
        **changes,
    )


def parts(baseline, candidate):
    return list(map(str, stack_differences(baseline, candidate)))


def test_one_difference_is_named_and_several_are_not_blamed_on_the_bits():
    baseline = run("fp16")
    alone = " ".join(gate.reasons(decide(baseline, gguf("q4_k_m", 5.3), POLICY)))
    assert "differs from the baseline's in: weights (q4_k_m at 5.30 bits a weight against float16)." in alone
    assert "Any of these" not in alone
    candidate = gguf("q8_0-kvq4_0", 8.5, kv_cache_dtype="q4_0", settings={"args": "<b>"})
    comparison = worded(compare_runs([baseline, candidate]))
    outputs = [
        gate.markdown(decide(baseline, candidate, POLICY)),
        comparison_tables.markdown(comparison),
        html_report(comparison),
    ]
    assert all("Any of these 3 may be behind a change" in each and "(<b>" not in each for each in outputs)
    assert data.document(comparison)["stack_differences"]["q8_0-kvq4_0"][1] == {
        "part": "KV cache",
        "baseline": "float16",
        "candidate": "q4_0",
    }


@pytest.mark.parametrize("field", sorted(Engine.model_fields.keys() - {"served_model", "reasons"}))
def test_no_field_of_the_engine_can_differ_unlisted(field):
    value = {"context_length": 9, "settings": {"new": "x"}, "revealed": {"new": "x"}}.get(field, "prompted")
    assert len(parts(run("fp16"), run("fp16", **{field: value}))) == 1


def test_two_calibration_sets_or_two_builds_of_one_type_are_told_apart():
    recipe = {"method": "gptq", "bits": 4, "group_size": 128, "calibration_sha256": "1" * 64}
    first = run("gptq4", quantization=recipe)
    other_text = run("own", quantization=recipe | {"calibration_sha256": "2" * 64})
    assert parts(first, other_text) == ["calibration (text 22222222 against text 11111111)"]
    assert parts(first, run("again", quantization=recipe))[0].startswith(
        "weights (gptq4 in groups of 128, hash again"
    )
    assert parts(first, replace(first, manifest=None)) == parts(first, first) == []


def test_two_engines_with_the_same_template_and_context_get_a_verdict_at_once():
    decision = decide(run("fp16", HF), run("fp16"), POLICY)
    assert decision.verdict == "PASS"
    assert list(map(str, stack_differences(decision.baseline, decision.candidate))) == [
        "engine (llama.cpp 9 against transformers 5.1)",
        "tool parser (llama.cpp against granite4)",
    ]
    assert decide(run("fp16"), run("fp16", tool_parser="other"), POLICY).verdict == "INCONCLUSIVE"


@pytest.mark.parametrize(
    ("candidate", "line"),
    [
        (
            run("fp16", chat_template_hash="b" * 64, context_length=4096),
            "allow_differences: [budget, template]",
        ),
        (run("served", ENDPOINT), "allow_differences: [template]"),
    ],
)
def test_otherwise_the_output_gives_the_line_of_policy_that_reaches_a_verdict(tmp_path, candidate, line):
    runs = [run("bf16", HF), candidate]
    choice = choice_of(runs, POLICY, 1)
    assert choice.smallest is None
    assert f"`{line}`" in " ".join(release_of_choices([choice]).warnings)
    (tmp_path / "policy.yaml").write_text(f"{line}\nallow_identical: true")
    assert decide(*runs, load_policy(tmp_path / "policy.yaml")).verdict == "PASS"


def test_what_an_older_run_did_not_ask_of_its_endpoint_is_only_a_warning(tmp_path):
    (tmp_path / "policy.yaml").write_text("allow_identical: true")
    old = run("a", ENDPOINT, name="library")
    old = replace(old, manifest=as_loaded(old.manifest))
    new = run("b", ENDPOINT, name="ollama", version="0.24", revealed={"digest": "d"}, **SHARED)
    decision = decide(old, new, load_policy(tmp_path / "policy.yaml"))
    assert decision.verdict == "PASS"
    assert "Only one of the two runs records these" in decision_warnings(decision)[0]
    assert not [change for change in changes_between(old.manifest, new.manifest) if "engine." in change.key]


def test_the_smallest_is_the_smallest_file_and_then_the_smallest_kv_cache():
    runs = [
        run("fp16"),
        gguf("q5_0-kvq8_0", 5.8, 580, kv_cache_dtype="q8_0"),
        gguf("q5_0", 5.8, 580),
        gguf("q4_k_m", 6.2, 620),
    ]
    assert choice_of(runs, POLICY, 3).smallest == "q5_0-kvq8_0"
