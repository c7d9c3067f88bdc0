import re

import pytest

from qagent_mlflow.errors import InputError
from qagent_mlflow.importers import read_results
from qagent_mlflow.importers.outcomes import xml_tree
from tests.importers.outcome_files import FAILURE, WRITTEN, case, report, rewards, saved


def test_every_way_in_which_a_test_of_pytest_ends(caplog):
    found = rewards(WRITTEN / "pytest.xml")
    assert {task.partition("::test_")[2]: reward for task, [reward] in found.items()} == {
        **dict.fromkeys("passes xpasses xpasses_strictly partial order[1] repeated[Oslo-1-2]".split(), 1),
        **dict.fromkeys("fails crashes subtests order[2] repeated[Oslo-2-2]".split(), 0),
        **dict.fromkeys("xfails fails_and_teardown_error".split(), 0),
        # pytest wrote the failed first attempts of these two as passes.
        **dict.fromkeys("passes_on_rerun fails_on_rerun".split(), 0),
        **dict.fromkeys("skipped xfail_not_run setup_error teardown_error outage".split()),
    }
    assert "1 test passed only on a rerun" in caplog.text


def test_a_test_s_kind_is_its_class_and_its_repeats_are_one_scenario():
    episodes = read_results(WRITTEN / "pytest.xml").episodes
    labels = {episode.task_id.partition("::")[2]: episode.labels for episode in episodes}
    assert [labels[test]["kind"] for test in ("test_passes", "test_order[1]", "test_partial")] == [
        "tests.test_agent",
        "tests.test_agent.TestRefunds",
        "refunds",
    ]
    scenarios = [found["scenario"] for found in labels.values() if "scenario" in found]
    assert scenarios == ["tests.test_agent::test_repeated[Oslo"] * 2


def test_jest(caplog):
    found = rewards(WRITTEN / "jest.xml")
    names = "passes", "fails", "crashes", "outage", "skipped", "namesakes pass", "namesakes differ"
    assert [found[f"refunds {name}"] for name in names] == [[1], [0], [0], [None], [None], [1], [0]]
    assert "repeats 2 test names" in caplog.text


@pytest.mark.parametrize("file", ["mocha.xml", "node.xml"])
def test_mocha_and_node(tmp_path, file):
    text = re.sub('(?s)<testcase classname="hook".*</testcase>', "", (WRITTEN / file).read_text())
    found = rewards(saved(tmp_path / "report", text))
    assert [found[f"refunds::{name}"] for name in ("passes", "fails", "skipped")] == [[1], [0], [None]]
    assert found.get("hook::after a broken hook", [None]) == [None]


def test_vitest(tmp_path):
    text = re.sub('(?s)<testsuite name="broken.*</testsuite>', "", (WRITTEN / "vitest.xml").read_text())
    found = rewards(saved(tmp_path / "report", text))
    names = "passes", "fails", "outage", "todo"
    assert [found[f"agent.test.js::refunds > {name}"] for name in names] == [[1], [0], [None], [None]]


def test_a_crashed_worker_leaves_its_test_unscored():
    assert list(rewards(WRITTEN / "pytest-crash.xml").values()) == [[1], [None], [1]]


@pytest.mark.parametrize(
    ("file", "message"),
    [
        ("pytest-collection.xml", "tests.test_broken failed before its tests could run"),
        ("jest-broken.xml", "broken.test.js failed before"),
        ("vitest.xml", "broken.test.js failed before"),
        ("mocha.xml", '"before all" hook .* failed before'),
        ("pytest-interrupt.xml", "when it is interrupted"),
    ],
)
def test_a_report_that_lacks_an_unknown_number_of_tests_is_refused(file, message):
    with pytest.raises(InputError, match=message):
        read_results(WRITTEN / file)


@pytest.mark.parametrize(
    ("test", "reward"),
    [
        (case("t", '<flakyFailure message="no"/>'), 0),
        (case("t", '<error type="java.lang.NullPointerException"/>'), None),
        (case("t", f"{FAILURE}<skipped/>"), 0),
        (case("t", '<failure message="openai.APIConnectionError: Connection error."/>'), None),
        (case("t", '<failure message="openai.APIStatusError: Error code: 503 - loading"/>'), None),
        (case("t", '<failure message="openai.NotFoundError: Error code: 404"/>'), None),
        (case("t", '<failure message="requests.exceptions.HTTPError: 502 Server Error"/>'), None),
        (case("t", '<failure message="requests.exceptions.HTTPError: 404 Client Error"/>'), 0),
        (case("t", '<skipped type="XFAIL" message="expected failure"/>'), 0),
        (case("t", '<skipped message="collection skipped"/>'), None),
        (case("t", '<failure message="openai.APITimeoutError: Request timed out."/>'), 0),
        (case("t", "<failure message=\"assert 'Connection error' == 'done'\"/>"), 0),
        (case("t", '<failure type="AssertionError" message="said fetch failed"/>'), 0),
        (case("t", "<system-out><![CDATA[<!DOCTYPE html><failure/>]]></system-out>"), 1),
        ('<testcase name="t" status="notrun"/>', None),
        ('<testcase name="t" status="FAILED"/>', 0),
        ('<testcase name="t" status="run" time="NaN"/>', 1),
    ],
)
def test_other_endings(tmp_path, test, reward):
    assert list(rewards(report(tmp_path / "report", [test], "other")).values()) == [[reward]]


def test_a_report_that_has_every_test_twice_has_two_trials(tmp_path):
    first, second = (
        f'<testsuite name="pytest">{case("a", end)}{case("b")}</testsuite>' for end in ("", FAILURE)
    )
    path = saved(tmp_path / "merged", f"<testsuites>{first}{second}</testsuites>")
    assert list(rewards(path).values()) == [[1, 0], [1, 1]]


def test_a_retry_does_not_rescue_a_test(tmp_path):
    path = report(tmp_path / "report", [case("a", FAILURE), case("b"), case("c"), case("a")], "gotestsum")
    assert list(rewards(path).values()) == [[0], [1], [1]]


def test_a_folder_of_reports_is_one_run_unless_they_share_a_test(tmp_path):
    report(tmp_path / "empty.xml", [])
    report(tmp_path / "one.xml", [case("a")])
    report(tmp_path / "two.xml", [case("b", FAILURE)])
    assert list(rewards(tmp_path).values()) == [[1], [0]]
    report(tmp_path / "earlier.xml", [case("b")])
    with pytest.raises(InputError, match="not parts of one run"):
        read_results(tmp_path)


def test_no_key_and_no_control_character_is_kept(tmp_path):
    keys = "sk-proj-4fA9x7Qm2Lz8Rt5Vw1Yb3Nc6", "sk-proj-0000x7Qm2Lz8Rt5Vw1Yb3Nc6"
    cases = [
        *(case(f"test[{key}]") for key in keys),
        case("failed", f'<failure message="assert 0">client = OpenAI(api_key="{keys[0]}")</failure>'),
        case("long", f'<error message="{"x " * 130}{keys[0]}"/>'),
        case("login", '<error message="no database at postgres://app:hunter2hunter2@db"/>'),
        case("line&#10;break&#x9b;2J", '<skipped message="Bearer abcdefghij"/>'),
    ]
    episodes = read_results(report(tmp_path / "report", cases)).episodes
    assert len({episode.task_id for episode in episodes}) == 6
    assert all(episode.task_id.isprintable() for episode in episodes)
    assert not re.search("sk-proj|hunter2|abcdefghij", "".join(episode.to_json() for episode in episodes))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('<!DOCTYPE a [<!ENTITY x "y">]><testsuite name="&x;"/>', "has a DOCTYPE"),
        ('<!DOCTYPE a [<!ENTITY x SYSTEM "other.txt">]><testsuite>&x;</testsuite>', "has a DOCTYPE"),
        ("<testsuite>" * 100_000, "over the limit"),
        (f"<testsuite>{'<a/>' * 1001}</testsuite>", "over the limit"),
        (f"\n<testsuite>\n{case('a')}\n<testcase", r"is cut off or is not valid XML \(line 4"),
        ("<coverage/>", "not a JUnit report: it begins with <coverage>"),
        ('<testsuites><testsuite tests="0"/></testsuites>', "holds no results"),
        (f'<testsuite failures="1">{case("a")}</testsuite>', "belongs to none of its tests"),
        (f"<testsuite>{case('a')}<error/></testsuite>", "belongs to none of its tests"),
    ],
    ids=lambda value: value[:30],
)
def test_bad_xml_is_refused(tmp_path, monkeypatch, text, message):
    monkeypatch.setattr(xml_tree, "MOST_ELEMENTS", 1000)
    with pytest.raises(InputError, match=message):
        read_results(saved(tmp_path / "report", text))


def test_a_folder_reads_the_same_with_the_clutter_of_macos_and_a_runners_own_json(tmp_path):
    report(tmp_path / "junit.xml", [case("a"), case("b", FAILURE)])
    saved(tmp_path / "._junit.xml", b"\0\5\x16\7\0\2\0\0Mac OS X")
    saved(tmp_path / "results.json", '{"numFailedTests":1,"testResults":[]}')
    assert rewards(tmp_path) == {"tests.test_agent::a": [1], "tests.test_agent::b": [0]}
