import pytest
import torch

from qagent_mlflow.precision.blocks import by_damage, fill_share
from qagent_mlflow.precision.checkpoint import inspect_checkpoint
from qagent_mlflow.precision.dense.divergence import Passage, divergence, load_for_scoring, predictions
from qagent_mlflow.precision.dense.rounding import rounded, weights_by_block
from qagent_mlflow.precision.dense.sensitivity import block_damage, block_sizes
from tests.precision.families import save_family


def test_the_blocks_damages_add_up_and_the_fragile_one_is_first(tmp_path):
    source = inspect_checkpoint(str(save_family(tmp_path, "llama")))
    model, passages = load_for_scoring(source, source), [Passage(range(2, 66), range(20, 64))]
    # An outlier in each group coarsens its grid. The input that it reads is zero, so it changes nothing else.
    layer = model.model.layers[1]
    layer.post_attention_layernorm.weight[0] = 0
    layer.mlp.up_proj.weight[:, 0] = 3
    before, reference = (
        {name: each.clone() for name, each in model.state_dict().items()},
        predictions(model, passages),
    )

    damage = block_damage(model, passages, 4, 64)
    assert by_damage(damage, block_sizes(model))[0] == "1.mlp"
    assert all(torch.equal(each, before[name]) for name, each in model.state_dict().items())
    for weights in weights_by_block(model).values():
        for weight in weights.values():
            weight.copy_(rounded(weight, 4, 64))
    assert sum(damage.values()) == pytest.approx(divergence(model, passages, reference), rel=0.02)


def test_a_share_is_filled_in_order_and_never_exceeded():
    sizes = {"10.mlp": 3, "2.mlp": 3, "2.self_attn": 1, "10.self_attn": 1}
    assert fill_share(sizes, sizes, 0.5) == ["2.self_attn", "10.mlp"]
    assert fill_share(sizes, sizes, 0.1) == []
