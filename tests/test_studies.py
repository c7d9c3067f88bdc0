"""The committed studies keep their verdicts and their figures."""

import gzip
import json
import re

import pytest

from tests.support.commands import run
from tests.support.pinned_studies import FOLDERS, PINS, STUDIES, figures_in, flat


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


@pytest.mark.parametrize("study", FOLDERS, ids=lambda study: study.name)
def test_the_files_are_small_and_name_no_machine(study):
    files = [path for path in study.rglob("*") if path.is_file()]
    assert 0 < sum(path.stat().st_size for path in files) < 2e6
    for path in files:
        data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        assert not re.search(rb"/(root|home|tmp|work|Users)/", data), path
