"""Which quantized weights a Ray arm gets from this machine's cache. A local object stands in for the node."""

import asyncio
import json
from dataclasses import replace

import pytest

from qagent_mlflow.backends.hf.backend import HfBackend
from qagent_mlflow.backends.protocol import Arm
from qagent_mlflow.backends.ray.file_transfer import FileStore, local_call
from qagent_mlflow.config.options import ArmSettings
from qagent_mlflow.errors import InputError
from qagent_mlflow.precision.calibration.samples import read_samples
from qagent_mlflow.precision.quantize.build_check import CHECK_FILE
from qagent_mlflow.precision.spec import parse_precision
from tests.precision.tiny import described, write_files

pytest.importorskip("ray")


class Node(FileStore):
    def __init__(self, folder):
        super().__init__()
        self.folder, self.built, self.divergence = folder, [], 0.1
        self.call = local_call(self)

    def quantize(self, arm):
        self.built.append(arm.precision.name)
        self.calibration = arm.settings.quantize.calibration
        output = self.folder / arm.precision.name
        write_files(
            output, {CHECK_FILE: {"divergence": self.divergence, "rounding_divergence": 1, "tokens": 9}}
        )
        return described(output, quantization_config={"quant_method": "gptq", "bits": arm.precision.bits})


@pytest.fixture
def node(tmp_path, cache):
    return Node(tmp_path / "node")


@pytest.fixture
def weights_of(tmp_path, node, monkeypatch):
    from qagent_mlflow.backends.ray import fleet

    monkeypatch.setattr(fleet, "replica_resources", lambda arm: None)
    model = described(tmp_path / "model")

    def prepare(name, label, **settings):
        precision = replace(parse_precision(name), label=label, mapped_name=name)
        arm = Arm(precision, HfBackend(), ArmSettings(model=model, **settings))
        return asyncio.run(fleet._Fleet(arm)._prepare_weights(node))

    return prepare


def test_a_label_that_is_given_to_another_precision_gets_new_weights(weights_of):
    assert [weights_of(name, "edge").quantization["bits"] for name in ("gptq8", "gptq4")] == [8, 4]


def test_arms_that_differ_only_in_their_kv_cache_share_one_build(weights_of, node):
    weights_of("gptq4", "plain")
    weights_of("gptq4-kvfp8", "small-cache")
    assert node.built == ["gptq4"]


def test_a_broken_build_is_refused_though_it_is_cached(weights_of, node):
    node.divergence = 5
    weights_of("gptq4", "edge", checks=False)
    with pytest.raises(InputError, match="is a broken build"):
        weights_of("gptq4", "edge")


@pytest.mark.parametrize("given", ["logs", "logs/monday/agent.jsonl"])
def test_the_node_gets_a_copy_of_a_calibration_file_or_folder(weights_of, node, tmp_path, given):
    messages = [{"role": "user", "content": "Hello"}, {"role": "assistant", "content": "Hi"}]
    (tmp_path / "logs" / "monday").mkdir(parents=True)
    (tmp_path / "logs" / "monday" / "agent.jsonl").write_text(json.dumps({"messages": messages}))
    weights_of("gptq4", "edge", quantize={"calibration": tmp_path / given})
    assert node.calibration != tmp_path / given
    assert read_samples(node.calibration) == [{"messages": messages, "tools": None}]
