"""The committed studies keep their verdicts and their figures."""

import json

import pytest

from tests.support.commands import run
from tests.support.pinned_studies import PINS, STUDIES, figures_in, flat


def near(value):
    if isinstance(value, list):
        return list(map(near, value))
    return pytest.approx(value, rel=1e-4, abs=1e-6) if isinstance(value, float) else value


@pytest.mark.parametrize("study", STUDIES, ids=lambda study: study.name)
def test_a_study_keeps_its_verdicts_and_figures(study, tmp_path):
    """If a change is meant to move them, run `make pin-studies`, and read the diff."""
    now = flat(figures_in(run("qagent", "compare", study, "--json", cwd=tmp_path).stdout), study.name)
    pinned = {
        key: value for key, value in json.loads(PINS.read_text()).items() if key.startswith(f"{study.name} ")
    }
    assert pinned
    assert {key: (now.get(key), value) for key, value in pinned.items() if now.get(key) != near(value)} == {}
