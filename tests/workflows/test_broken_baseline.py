"""A sweep whose baseline shows a fault of the set-up."""

from qagent_mlflow import load_run
from tests.support.commands import run
from tests.support.episodes import TOOLS
from tests.support.server import ScriptedServer, says, shop_clerk

UNPARSED = '[TOOL_CALLS]find_order{"customer": "Ann"}'


def test_the_sweep_stops_before_any_candidate_and_starts_afresh_once_mended(tmp_path):
    with ScriptedServer(lambda body: says(UNPARSED)) as baseline, ScriptedServer(shop_clerk()) as candidate:
        sweep = ["sweep", "--precisions", f"bf16={baseline.url},gptq4={candidate.url}", "--tasks", TOOLS]
        sweep += ["--limit", 20, "--traces", 0, "--output"]
        stopped = run("qagent", *sweep, "out", cwd=tmp_path, expect=2).stderr
        assert UNPARSED in stopped
        assert "--tool-format prompted" in stopped
        assert not candidate.requests
        assert load_run(tmp_path / "out/broken-baselines/bf16-1").episodes

        run("qagent", *sweep, "anyway", "--checks", "off", cwd=tmp_path)
        assert load_run(tmp_path / "anyway/gptq4").summary[TOOLS].success == 1

        baseline.script = shop_clerk()
        run("qagent", *sweep, "out", cwd=tmp_path)
        assert load_run(tmp_path / "out/bf16").summary[TOOLS].success == 1
