"""Stored episodes: resuming, refusing, and reading files as people save them."""

import gzip

import pytest

from qagent_mlflow import InputError, load_run
from qagent_mlflow.agent.journal import is_complete, open_journal
from tests.support.episodes import episode, jobs, play_all
from tests.support.server import Raw, shop_clerk


def run(server, folder, count=4, **options):
    server.requests.clear()
    with open_journal(folder) as journal:
        return play_all(server, jobs(count=count), journal, **options)


def test_resuming_plays_only_what_is_missing_and_drops_a_torn_line(server, tmp_path):
    server.script = shop_clerk()
    run(server, tmp_path)
    file = tmp_path / "episodes.jsonl"
    lines = file.read_text().splitlines(keepends=True)
    file.write_text("".join(lines[:2]) + lines[2][:40])
    assert "2 of 4 episodes" in load_run(tmp_path).caveats[0]

    run(server, tmp_path)
    assert len(server.requests) == 2 * 3
    assert file.read_text().startswith("".join(lines[:2]))
    assert len(load_run(tmp_path).episodes) == 4
    [caveat] = load_run(tmp_path).caveats
    assert "was resumed at" in caveat


def test_a_compressed_run_is_not_written_over(server, tmp_path):
    server.script = shop_clerk()
    run(server, tmp_path)
    file, manifest = tmp_path / "episodes.jsonl", (tmp_path / "manifest.json").read_text()
    file.with_suffix(".jsonl.gz").write_bytes(gzip.compress(file.read_bytes()))
    file.unlink()
    with pytest.raises(InputError, match="Unpack it"):
        run(server, tmp_path, count=2)
    assert (tmp_path / "manifest.json").read_text() == manifest


def test_resuming_retries_unscored_episodes(server, tmp_path):
    clerk, doomed = shop_clerk(), jobs()[0].task.prompt
    server.script = lambda body: Raw(400) if doomed in str(body) else clerk(body)
    run(server, tmp_path)
    assert not is_complete(tmp_path)
    server.script = clerk
    assert all(each.success for each in run(server, tmp_path))
    assert (len(server.requests), is_complete(tmp_path)) == (3, True)


def test_more_tasks_extend_a_run_and_the_manifest_counts_it(server, tmp_path):
    run(server, tmp_path)
    run(server, tmp_path)
    run(server, tmp_path, count=6)
    assert (len(server.requests), load_run(tmp_path).manifest.extensions) == (2, 1)


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"max_errors": 3}, "max_errors was 10 and is now 3"),
        ({"temperature": 1}, "temperature"),
        ({"seed": 1}, "seed"),
        ({"tool_format": "prompted"}, "tool_format"),
        ({"count": 2}, "4 episodes planned"),
    ],
)
def test_other_settings_are_refused_by_name_and_nothing_is_lost(server, tmp_path, change, named):
    run(server, tmp_path)
    before = {path: path.read_bytes() for path in tmp_path.glob("*.json*")}
    with pytest.raises(InputError, match=named):
        run(server, tmp_path, **change)
    assert {path: path.read_bytes() for path in tmp_path.glob("*.json*")} == before


def test_a_folder_takes_one_writer(tmp_path):
    with open_journal(tmp_path), pytest.raises(InputError, match="Another process"), open_journal(tmp_path):
        pass


EPISODES = [episode("caf\u00e9\u2028"), episode("b", reward=0)]
TEXT = "".join(each.to_json() + "\n" for each in EPISODES)


@pytest.mark.parametrize(
    "data",
    [
        TEXT.encode("utf-8-sig"),
        TEXT.encode("utf-16"),
        TEXT.replace("\n", "\r\n\r\n").encode(),
        TEXT.rstrip().encode(),
        TEXT.replace("\\u2028", "\u2028").encode(),
        gzip.compress(TEXT.encode()),
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(tmp_path, data):
    (tmp_path / "saved").write_bytes(data)
    assert load_run(tmp_path / "saved").episodes == EPISODES


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "holds no episodes"),
        (TEXT + TEXT, "Line 3 .* repeats"),
        (TEXT[:30] + "\n" + TEXT, "Line 1 .* cut off"),
        ('{"task": 1}\n', "Line 1 .* not in a format that qagent reads"),
        (TEXT.replace('"schema":1', '"schema":2'), "Upgrade qagent"),
        (TEXT.replace('"reward":0.0', '"reward":7'), "Line 2 .* reward"),
    ],
)
def test_a_bad_file_is_refused_with_its_line(tmp_path, text, message):
    (tmp_path / "bad.jsonl").write_text(text)
    with pytest.raises(InputError, match=message):
        load_run(tmp_path / "bad.jsonl")
