from functools import partial

from tqdm import tqdm

from qagent_mlflow.analysis.gate.results import GateVerdict
from qagent_mlflow.analysis.gate.sequential import Standing
from qagent_mlflow.report import progress


def test_standings_are_printed_where_progress_bars_are_turned_off(monkeypatch, capsys):
    # tqdm reads TQDM_DISABLE as it is imported, and takes it as this argument's default.
    turned_off = partial(tqdm, disable=True)
    turned_off.write = tqdm.write
    monkeypatch.setattr(progress, "tqdm", turned_off)
    display = progress.StandingsDisplay()
    display.count("gptq4", "shop", 40)
    display.show("gptq4", "shop", Standing(verdict=GateVerdict.FAIL, tasks=40))
    display.close()
    assert capsys.readouterr().err == "gptq4 shop: FAIL after 40 tasks\n"
