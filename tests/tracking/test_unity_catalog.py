"""MLflow's real client for Unity Catalog, with a stand-in for the service. No workspace is contacted."""

import json
import re

import mlflow
import pytest
from mlflow.exceptions import RestException
from mlflow.store._unity_catalog.registry.rest_store import UcModelRegistryStore
from mlflow.store.artifact.local_artifact_repo import LocalArtifactRepository
from mlflow.store.artifact.unity_catalog_models_artifact_repo import UnityCatalogModelsArtifactRepository
from mlflow.utils.proto_json_utils import parse_dict

from qagent_mlflow import InputError, evaluate, gate, load_config, sweep
from qagent_mlflow.tracking import databricks, registry
from qagent_mlflow.workflows.history import history
from qagent_mlflow.workflows.serve.command import _stack_of
from tests.support.episodes import TOOLS
from tests.support.versions import add_version, new_store

NAME = "main.agents.clerk"


class Service:
    """Keeps one model, and enforces the limits that Databricks documents for tags."""

    def __init__(self):
        self.model, self.versions = None, []

    def answer(self, request, body):
        if request == "CreateRegisteredModelRequest":
            self.model = {"name": body["name"], "aliases": []}
        if not self.model:
            raise RestException({"error_code": "RESOURCE_DOES_NOT_EXIST", "message": "No such model."})
        if request == "CreateModelVersionRequest":
            kept = {key: body[key] for key in ("name", "source", "run_id", "tags")}
            self.versions.append(kept | {"version": str(len(self.versions) + 1), "status": "READY"})
        version = self.versions[int(body.get("version", 0)) - 1] if self.versions else {"tags": []}
        if request == "SetModelVersionTagRequest":
            others = [tag for tag in version["tags"] if tag["key"] != body["key"]]
            version["tags"] = [*others, {"key": body["key"], "value": body["value"]}]
        if request == "SetRegisteredModelAliasRequest":
            others = [each for each in self.model["aliases"] if each["alias"] != body["alias"]]
            self.model["aliases"] = [*others, {"alias": body["alias"], "version": body["version"]}]
        assert len(version["tags"]) <= 50
        for tag in version["tags"]:
            assert not re.search(r"[.,=/:-]", tag["key"])
            assert len(tag["value"]) <= 1000
        return {"registered_model": self.model, "model_version": version, "model_versions": self.versions}


@pytest.fixture
def catalog(tmp_path, monkeypatch):
    service = Service()

    def call(store, api, json_body, **_):
        response = store._get_response_from_method(api)
        parse_dict(service.answer(api.__name__, json.loads(json_body)), response)
        return response

    def files(number):
        (tmp_path / "catalog" / str(number)).mkdir(parents=True, exist_ok=True)
        return LocalArtifactRepository(str(tmp_path / "catalog" / str(number)))

    monkeypatch.setattr(UcModelRegistryStore, "_call_endpoint", call)
    monkeypatch.setattr(
        UcModelRegistryStore, "_get_artifact_repo", lambda _, version, name: files(version.version)
    )
    monkeypatch.setattr(
        UnityCatalogModelsArtifactRepository,
        "_get_artifact_repo",
        lambda self, **_: files(self.model_version),
    )
    monkeypatch.setenv("MLFLOW_REGISTRY_URI", "databricks-uc")
    monkeypatch.setenv("MLFLOW_ENABLE_UC_NATIVE_MODEL_REGISTRY", "false")
    with new_store(tmp_path):
        yield service


def test_versions_register_gate_and_are_promoted_within_its_rules(catalog, tmp_path):
    reference = add_version(NAME, "bf16", is_baseline=True)
    first = add_version(NAME, "gptq8", settings={"args": "x" * 2000})
    second = add_version(NAME, "gptq4")
    for version in (first, second):
        result = gate(f"models:/{NAME}@reference", version.uri, promote="release-champion")
    assert (result.previous, result.warnings) == (first.uri, [])
    assert registry.aliases_of(NAME) == {"reference": "1", "release-champion": "3"}
    assert [(each.precision, each.verdict) for each in history(NAME).versions] == [
        ("bf16", None),
        ("gptq8", "PASS"),
        ("gptq4", "PASS"),
    ]
    assert mlflow.models.Model.load(tmp_path / "catalog/1").signature.outputs
    assert _stack_of(registry.find_version(first.uri)).manifest.engine.settings == {"args": "x" * 2000}
    with pytest.raises(InputError, match="quantized weights"):
        gate(reference.uri, second.uri, promote="reference")


@pytest.mark.parametrize(
    ("uri", "name", "message"),
    [
        ("databricks-uc", "agent", "CATALOG.SCHEMA.MODEL"),
        ("databricks-uc://profile", "main.agents.my clerk", "no spaces"),
        ("databricks", "agent", "workspace registry has no aliases"),
        ("uc:http://127.0.0.1:1", NAME, "has no aliases"),
    ],
)
def test_what_cannot_work_is_refused_before_any_request(catalog, server, monkeypatch, uri, name, message):
    monkeypatch.setenv("MLFLOW_REGISTRY_URI", uri)
    config = load_config(
        precisions=f"bf16={server.url}", checkpoint="s3://weights/a", tasks=TOOLS, register=name
    )
    for command in (sweep, evaluate):
        with pytest.raises(InputError, match=message):
            command(config)
    assert (server.keys, catalog.model) == (set(), None)


def test_a_workspace_needs_an_experiment_path(monkeypatch):
    monkeypatch.setattr(mlflow, "get_tracking_uri", lambda: "databricks://profile")
    databricks.check_experiment("/Users/me/qagent")
    with pytest.raises(InputError, match="--experiment /Users/YOU/qagent"):
        databricks.check_experiment("qagent")
