"""An output folder's episodes are reused only while their endpoint still replies as it did."""

import random

import numpy as np
import pytest

from qagent_mlflow import InputError, evaluate, load_config, sweep
from qagent_mlflow.analysis.reply_drift import ALPHA, drift_p_value
from qagent_mlflow.episode import Message, ToolCall
from tests.support.episodes import TOOLS
from tests.support.server import ScriptedServer, says, shop_clerk, turn_of
from tests.support.simulation import at_most
from tests.support.versions import new_store

OPTIONS = {"tasks": TOOLS, "limit": 24, "traces": 0}


@pytest.fixture(autouse=True)
def store(tmp_path):
    with new_store(tmp_path):
        yield


def broken_from(turn):
    clerk = shop_clerk()
    return lambda body: (
        clerk(body) if turn_of(body) < turn else says(None, ("refund_order", {"order_id": "0"}))
    )


@pytest.mark.parametrize("turn", [0, 1, 2])
def test_other_weights_under_the_same_name_are_refused_however_late_they_show(server, turn):
    server.script = shop_clerk()
    config = load_config(base_url=server.url, output="out", **OPTIONS)
    evaluate(config)
    server.script = broken_from(turn)
    with pytest.raises(InputError, match=r"no longer replies as it did then.*choose another --output"):
        evaluate(config)


def test_a_sweep_checks_its_endpoints_and_says_when_the_reused_episodes_were_played(server):
    server.script = shop_clerk()
    with ScriptedServer(shop_clerk(last_words="All done.")) as second, ScriptedServer(shop_clerk()) as third:
        precisions = f"bf16={server.url},int4={second.url}"
        config = load_config(precisions=precisions, output="out", **OPTIONS)
        assert not [warning for warning in sweep(config).release.warnings if "reused" in warning]
        more = load_config(precisions=f"{precisions},int8={third.url}", control=True, output="out", **OPTIONS)
        again = sweep(more)
        assert (list(again.runs), again.failed) == (["bf16", "int4", "int8", "rerun"], {})
        assert [warning for warning in again.release.warnings if "reused" in warning and " UTC" in warning]

        server.requests.clear()
        server.script = broken_from(0)
        later = load_config(baseline="out/bf16", precisions=f"awq4={second.url}", output="next", traces=0)
        assert (sweep(later).failed, server.requests) == ({}, [])
        with pytest.raises(InputError, match="no longer replies"):
            sweep(config)


def test_an_endpoint_that_is_only_noisy_is_reused(server):
    clerk, dice = shop_clerk(), random.Random(0)
    server.script = lambda body: clerk(body) if dice.random() < 0.6 else says(f"Guess {dice.random()}")
    config = load_config(base_url=server.url, output="out", concurrency=1, **OPTIONS)
    assert evaluate(config).run_id == evaluate(config).run_id


def test_an_unchanged_endpoint_is_refused_no_more_often_than_alpha_allows():
    dice = np.random.default_rng(0)
    replies = [Message(role="assistant", content="", calls=[ToolCall(raw="", name=name)]) for name in "abc"]

    def turn():
        return [replies[drawn] for drawn in dice.choice(3, 5, p=dice.dirichlet([3, 0.5, 0.5]))]

    refused = [drift_p_value([turn() for _ in range(24)]) < ALPHA for _ in range(500)]
    assert np.mean(refused) <= at_most(ALPHA, 500)


def test_an_endpoint_that_ends_its_episodes_at_random_is_reused(server):
    """Every episode's last reply is a rare one, which must not count as a change."""
    dice = random.Random(0)
    server.script = lambda body: says("Done.") if dice.random() < 0.2 else says(None, ("look", {}))
    config = load_config(base_url=server.url, output="out", concurrency=1, max_errors=50, **OPTIONS)
    assert evaluate(config).run_id == evaluate(config).run_id
