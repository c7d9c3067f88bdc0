"""Episodes and manifests that were saved again by another program."""

import json

import pytest

from qagent_mlflow import InputError
from qagent_mlflow.episode import read_episodes
from qagent_mlflow.manifest import read_manifest
from tests.support.commands import PROJECT

RUN = PROJECT / "tests/released/60ab6c6/sweep/bf16"
LINES = (RUN / "episodes.jsonl").read_text().splitlines(keepends=True)[:2]
ROWS = list(map(json.loads, LINES))


def test_episodes_that_were_joined_from_files_with_byte_order_marks(tmp_path):
    (tmp_path / "file").write_bytes(b"".join(line.encode("utf-8-sig") for line in LINES))
    assert list(read_episodes(tmp_path / "file")) == read_episodes(RUN / "episodes.jsonl")[:2]


@pytest.mark.parametrize(("content", "indent"), [(ROWS, None), (ROWS, 2), (ROWS[0], 2)])
def test_episodes_as_a_json_document_are_refused_with_the_fix(tmp_path, content, indent):
    (tmp_path / "file").write_text(json.dumps(content, indent=indent))
    with pytest.raises(InputError, match=r"one episode a line\. Convert it with `jq -c"):
        read_episodes(tmp_path / "file")


def test_a_slip_in_a_manifest_is_named_by_its_line(tmp_path):
    (tmp_path / "file").write_text('{\n  "schema": 1,\n  // mine\n  "seed": 1\n}\n')
    with pytest.raises(InputError, match=r"on line 3\)\. Correct it"):
        read_manifest(tmp_path / "file")
