"""What counts as evidence for a registered version, and what a promotion may claim. No model is run."""

import json
from dataclasses import replace
from pathlib import Path

import mlflow
import pytest
import requests

from qagent_mlflow import InputError, gate, load_run
from qagent_mlflow.errors import RunError
from qagent_mlflow.manifest import Sampling
from qagent_mlflow.registry.evidence import check_evidence
from qagent_mlflow.tracking import registry
from tests.support.versions import add_version, new_store

STACK = {"address": "s3://weights/same", "context_length": 2048, "tool_parser": "hermes"}


@pytest.fixture(scope="module", autouse=True)
def store(tmp_path_factory):
    with new_store(tmp_path_factory.mktemp("store")):
        yield


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr("qagent_mlflow.tracking.calls.time.sleep", lambda seconds: None)


@pytest.mark.parametrize(
    ("other", "named"),
    [
        ({"context_length": 32768}, "context length is 32768, and the version's is 2048"),
        ({"tool_parser": "mistral"}, "mistral"),
        ({"tool_format": "prompted"}, "prompted"),
        ({"reasoning_parser": "qwen3"}, "qwen3"),
        ({"chat_template_hash": "other"}, "chat template"),
        ({"settings": {"args": "--enforce-eager"}}, "enforce-eager"),
        ({"manifest": {"sampling": Sampling(temperature=0.7)}}, "temperature"),
    ],
)
def test_a_run_with_another_setting_of_the_stack_is_no_evidence(other, named, request):
    name = f"stack{request.node.callspec.indices['named']}"
    reference = add_version(name, "bf16", is_baseline=True, **(STACK | other | {"address": None}))
    failing = add_version(name, "gptq4", lost=30, **STACK)
    better = add_version(name, "gptq4", **(STACK | other))
    with pytest.raises(InputError, match=named):
        gate(reference.uri, better.run_id, version=failing.uri, promote="champion")
    assert "champion" not in registry.aliases_of(name)


def test_a_run_with_no_limit_on_its_replies_is_no_evidence_for_a_version_that_has_one():
    version = add_version("capped", "gptq4", **STACK)
    run = load_run(version.run_id)
    suite = run.manifest.suites["shop"]
    unlimited = suite.model_copy(update={"budgets": suite.budgets.model_copy(update={"max_tokens": 0})})
    manifest = run.manifest.model_copy(update={"suites": {"shop": unlimited}})
    with pytest.raises(InputError, match="is unlimited, and the version's is"):
        check_evidence(version, manifest.weights, replace(run, manifest=manifest))


def test_another_run_of_the_same_stack_is_evidence():
    reference = add_version("same", "bf16", is_baseline=True, **(STACK | {"address": None}))
    version, again = (add_version("same", "gptq4", **STACK) for _ in range(2))
    assert gate(reference.uri, again.run_id, version=version.uri, promote="champion").promoted == "champion"


def test_a_versions_gate_notices_that_its_run_was_replaced():
    reference, version = add_version("swap", "bf16", is_baseline=True), add_version("swap", "gptq4", lost=30)
    artifacts = Path(mlflow.get_run(version.run_id).info.artifact_uri.removeprefix("file://"))
    manifest = json.loads((artifacts / "manifest.json").read_text())
    (artifacts / "manifest.json").write_text(
        json.dumps(manifest | {"created_at": "2026-02-02T00:00:00+00:00"})
    )
    with pytest.raises(InputError, match="has changed since the version was registered"):
        gate(reference.uri, version.uri)


def gateway_timeout():
    response = requests.Response()
    response.status_code = 504
    return requests.HTTPError("504 Gateway Timeout", response=response)


@pytest.fixture
def setting_an_alias(monkeypatch):
    """Replaces the store's call with a function of the real call, the model, the alias and the version."""
    real = mlflow.MlflowClient().set_registered_model_alias
    return lambda fake: monkeypatch.setattr(
        mlflow.MlflowClient, "set_registered_model_alias", lambda client, *given: fake(real, *given)
    )


def test_an_alias_that_moved_before_the_store_timed_out_is_reported_as_moved(setting_an_alias):
    reference, version = add_version("late", "bf16", is_baseline=True), add_version("late", "gptq8")

    def moves_and_times_out(real, *given):
        real(*given)
        raise gateway_timeout()

    setting_an_alias(moves_and_times_out)
    assert gate(reference.uri, version.uri, promote="champion").promoted == "champion"
    assert registry.aliases_of("late")["champion"] == version.number


def test_an_alias_that_did_not_move_leaves_no_record_of_a_promotion(setting_an_alias):
    reference, version = add_version("stuck", "bf16", is_baseline=True), add_version("stuck", "gptq8")

    def times_out(real, *given):
        raise gateway_timeout()

    setting_an_alias(times_out)
    with pytest.raises(RunError, match="@champion has not moved"):
        gate(reference.uri, version.uri, promote="champion")
    assert not [key for key in registry.find_version(version.uri).tags if "champion" in key]


def test_of_two_jobs_that_promote_at_once_the_loser_says_where_the_alias_is(setting_an_alias):
    reference = add_version("race", "bf16", is_baseline=True)
    ours, rival = add_version("race", "gptq8"), add_version("race", "fp8")

    def overtaken(real, name, alias, number):
        real(name, alias, number)
        real(name, alias, rival.number)

    setting_an_alias(overtaken)
    with pytest.raises(RunError, match=f"@champion is on {rival.uri}, where another job moved it"):
        gate(reference.uri, ours.uri, promote="champion")
