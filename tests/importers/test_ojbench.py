import gzip
import json

import pytest

from qagent_mlflow.envs.ojbench import select_problems
from qagent_mlflow.episode import Termination, Verdict, read_episodes
from qagent_mlflow.errors import InputError
from qagent_mlflow.importers import NOT_JUDGED, read_results
from qagent_mlflow.io.hashing import content_hash
from tests.envs.ojbench.dataset import DOUBLE, LFS_POINTER, SAMPLES, SPLIT, build_dataset, write_rows

PROGRAM = DOUBLE.solutions["python"]
RESPONSE = DOUBLE.row("python") | {"content": f"Here:\n```python\n{PROGRAM}\n```"}


def judged(code, row=RESPONSE):
    details = {"final_verdict": code, "results": [{"readable_main_code": code}]}
    return row | {"detailed_results": details, "is_passed": code == "AC", "1/8verdict": "AC", "verdict": code}


@pytest.fixture
def episodes(tmp_path):
    return lambda *rows: read_results(write_rows(tmp_path / "results.txt", rows)).episodes


@pytest.fixture
def saved(tmp_path):
    def saved(content):
        (tmp_path / "file").write_bytes(content.encode() if isinstance(content, str) else content)
        return read_results(tmp_path / "file")

    return saved


def test_a_judged_row(episodes):
    (episode,) = episodes(judged("AC"))
    assert (episode.suite, episode.kind, episode.reward) == ("qagent_ojbench_python", "coding", 1)
    assert (episode.verdict, episode.termination, episode.program) == ("AC", "agent_stop", PROGRAM)
    assert episode.labels == {"difficulty": "easy", "source": "NOI"}
    assert [message.content for message in episode.messages] == [RESPONSE["prompt"], RESPONSE["content"]]


def test_imported_tasks_are_the_suite_s_tasks(episodes, tmp_path):
    imported = episodes(*(sample.row("cpp") | {"content": ""} for sample in SAMPLES))
    assert [(one.task_id, one.task_hash, one.labels["source"]) for one in imported] == [
        (entry.id, content_hash(entry.prompt), entry.source)
        for entry in select_problems(build_dataset(tmp_path), "cpp")
    ]


@pytest.mark.parametrize(
    ("code", "verdict"),
    [("IR", "RE"), ("RTE", "RE"), *((code, code) for code in ("WA", "TLE", "MLE", "OLE", "CE", "RE"))],
)
def test_failures(episodes, code, verdict):
    (episode,) = episodes(judged(code))
    assert (episode.reward, episode.verdict) == (0, verdict)


@pytest.mark.parametrize("code", ["IE", "Skip"])
def test_the_judge_s_own_failures_are_unscored(episodes, code):
    (episode,) = episodes(judged(code))
    assert (episode.reward, episode.verdict, episode.termination) == (None, None, Termination.SETUP_FAULT)
    assert episode.fault.startswith("OJBench's judge")


@pytest.mark.parametrize(
    ("fields", "reward", "verdict"),
    [
        ({"detailed_results": {"final_verdict": "TLE", "results": []}}, 0, "TLE"),
        ({"detailed_results": [{"readable_main_code": code} for code in ("AC", "IR", "WA")]}, 0, "RE"),
        ({"detailed_results": [{"readable_main_code": "AC"}]}, 1, "AC"),
        ({"detailed_results": []}, 0, "CE"),
        ({"is_passed": True}, 1, "AC"),
        ({"is_passed": False}, 0, None),
        ({"is_passed": False, "is_skip": True}, None, None),
    ],
)
def test_results_without_the_verdict_field(episodes, fields, reward, verdict):
    (episode,) = episodes(RESPONSE | fields)
    assert (episode.reward, episode.verdict) == (reward, verdict)


def test_the_other_field_names_that_the_official_judge_reads(episodes):
    (episode,) = episodes({"problem": DOUBLE.row("cpp"), "response": "```cpp\nint main() {}\n```"})
    assert (episode.key, episode.program) == (("qagent_ojbench_cpp", "loj-101", 0), "int main() {}")


def test_verdicts_without_responses_or_prompts(episodes, caplog):
    (episode,) = episodes({"id": "101", "lang": "C++", "verdict": "CE"})
    assert (episode.key, episode.verdict) == (("qagent_ojbench_cpp", "loj-101", 0), Verdict.CE)
    assert "1 rows have no prompt" in caplog.text


@pytest.mark.parametrize(
    ("fields", "termination"),
    [
        ({"content": "I cannot."}, Termination.AGENT_STOP),
        ({"content": None}, Termination.EMPTY_REPLY),
        (
            {"content": "<think>```python\nprint(1)\n```\n\ud83d", "finish_reason": "length"},
            Termination.CUT_OFF,
        ),
    ],
)
def test_an_answer_with_no_program_is_no_compile_error(episodes, tmp_path, fields, termination):
    (episode,) = episodes(judged("CE", RESPONSE | fields))
    assert (episode.verdict, episode.program, episode.termination) == (Verdict.NO_CODE, None, termination)
    (tmp_path / "episodes.jsonl").write_text(episode.to_json())
    assert read_episodes(tmp_path / "episodes.jsonl") == [episode]


@pytest.mark.parametrize(
    "fields", [{"content": f"<think>Hmm.</think>{RESPONSE['content']}"}, {"reasoning_content": "Hmm."}]
)
def test_thinking_is_kept_apart(episodes, fields):
    reply = episodes(RESPONSE | fields)[0].messages[-1]
    assert (reply.reasoning, reply.content) == ("Hmm.", RESPONSE["content"])


def test_a_response_awaits_its_verdict(episodes):
    (episode,) = episodes(RESPONSE)
    assert (episode.reward, episode.fault, episode.program) == (None, NOT_JUDGED, PROGRAM)
    assert episode.termination is Termination.SETUP_FAULT


def test_repeated_rows_are_trials(episodes):
    other = SPLIT.row("python") | {"content": ""}
    rows = [RESPONSE, other, RESPONSE | {"language": "cpp"}, RESPONSE | {"id": "loj-101"}, other, RESPONSE]
    assert [episode.trial for episode in episodes(*rows)] == [0, 0, 0, 1, 1, 2]


def test_no_key_reaches_an_episode_and_programs_stay_whole(episodes, monkeypatch):
    keys = ["plain-words", "from-a-header", "a1b2c3d4e5f6a7b8c9", "sk-" + "x" * 30, "9z8y7x6w5v4u3t2s1r"]
    monkeypatch.setenv("SERVICE_TOKEN", keys[4])
    program = "password = input()\napi_key = the_longest_common_prefix\nprint(1000000000000000007)"
    (episode,) = episodes(
        RESPONSE
        | {
            "api_key": keys[0],
            "request": {"headers": {"Authorization": f"Bearer {keys[1]}"}},
            "content": f'{keys[0]} {keys[1]} api_key="{keys[2]}"\n```python\n{program}\n```',
            "reasoning": f"{keys[3]} {keys[4]} {keys[2]}",
        }
    )
    assert [key for key in keys if key in episode.to_json()] == []
    assert episode.program == program


ROWS = [judged("AC"), judged("WA", RESPONSE | {"content": "é\u2028\n```python\npass\n```"})]
LINES = "".join(f"{json.dumps(row, ensure_ascii=False)}\n" for row in ROWS)


@pytest.mark.parametrize(
    "content",
    [
        json.dumps(ROWS, indent=2),
        "\n".join(json.dumps(row, indent=2, sort_keys=True) for row in ROWS),
        "\n" + LINES.replace("\n", "\r\n\r\n"),
        LINES.encode("utf-16"),
        gzip.compress(LINES.encode()),
    ],
    ids=["array", "indented", "blank-lines", "utf-16", "gzip"],
)
def test_other_ways_to_save_the_same_rows(saved, content):
    expected = saved(LINES)
    assert len(expected.episodes) == 2
    assert saved(content) == expected


@pytest.mark.parametrize(
    "content",
    [
        "",
        "[]",
        '{"schema":1,"suite":"qagent_ojbench_cpp","ki',
        '{"id": 1, "language": "en", "content": "Hello", "schema": 1}',
    ],
)
def test_other_content_is_not_claimed(saved, content):
    assert saved(content) is None


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (LINES[:-20], "Line 2 of .* is not complete JSON"),
        (LINES[:20], "Line 1 of .* is not complete JSON"),
        (f'{LINES}\n{{"id": 1,\n{LINES}', "Line 4 of .* is not complete JSON"),
        ('[\n{"id": 1},\n{"id": ', "Line 3 of .* is not complete JSON"),
        (f"{LINES}7", "Line 3 of .* not a JSON object"),
        (LINES + json.dumps(RESPONSE | {"content": ["a"]}), "Line 3 of .*: content: "),
        (LINES + json.dumps(judged("??")), "Line 3 of .* unknown verdict"),
        (json.dumps([ROWS[0], ROWS[1] | {"is_passed": True}]), "Row 2 of .* is_passed says otherwise"),
        (json.dumps(DOUBLE.row("cpp")), "not the prompt file"),
        (LFS_POINTER, "Git LFS pointer"),
    ],
    ids=lambda value: value[-25:],
)
def test_a_broken_file_names_the_line(saved, content, message):
    with pytest.raises(InputError, match=message):
        saved(content)


def test_a_judged_row_in_another_language_is_refused_by_name(tmp_path):
    (tmp_path / "java.jsonl").write_text('{"id": 1, "language": "java", "verdict": "AC"}\n')
    with pytest.raises(InputError, match="language: Input should be 'cpp' or 'python'"):
        read_results(tmp_path / "java.jsonl")
