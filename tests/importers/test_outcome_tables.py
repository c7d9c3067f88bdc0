import gzip

import pytest

from qagent_mlflow.errors import InputError
from qagent_mlflow.importers import read_results
from qagent_mlflow.importers.outcomes import episodes
from tests.importers.outcome_files import rewards, saved

CLEAN = "task_id,reward\n1,1\né,0.5\nsum,0\nd,\n"


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        gzip.compress(CLEAN.encode()),
        f"```csv\n{CLEAN}```\n",
        "sep=;\nNightly run\n\nTask ID;Reward;\n1;100%;\né;0,5;\n;;\nsum;0;\nd;#N/A;\nTotal;1,5;\n",
        ',"reward", "taskId"\n0,TRUE, 1\n1,.5,e\u0301\n2,failed,sum\n3,skipped,d',
        "task_id,reward\n1,0.99999999\né,0.5\n\ufefftask_id,reward\nsum,0\nd,NaN\n",
        f'task_id,reward,log\n1,1,"{"a," * 100_000}"\né,0.5,"two\nlines"\nsum,0\nd\n',
        '{"task_id": 1.0, "reward": true, "info": {}}\n{"task_id": "é", "reward": "0.5"}\n'
        '{"task_id": "sum", "reward": 0}\n{"task_id": "d", "reward": NaN}',
        '[{"task_id": 1, "reward": 1}, {"task_id": "é", "reward": 0.5}, {"task_id": "sum", "reward": false},'
        ' {"task_id": "d"}]',
    ],
    ids=range(11),
)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, content):
    assert rewards(saved(tmp_path / "file", content)) == {"1": [1], "é": [0.5], "sum": [0], "d": [None]}


def test_the_optional_columns(tmp_path):
    text = (
        "task_id,reward,suite,kind,scenario,model,error\n"
        "1,0,Air line,refund,s,small,KeyError: 'id'\n"
        "1,0,retail,,,small,APIConnectionError: api_key=hunter2hunter2\n"
    )
    imported = read_results(saved(tmp_path / "file", text))
    crashed, outage = imported.episodes
    assert (imported.model, crashed.suite, crashed.reward, crashed.fault) == ("small", "air_line", 0, None)
    assert (crashed.labels["kind"], crashed.labels["scenario"]) == ("refund", "s")
    assert (outage.reward, outage.fault) == (None, "APIConnectionError: api_key=[redacted]")


def test_repeated_rows_are_trials(tmp_path):
    assert rewards(saved(tmp_path / "a", "task_id,reward\na,1\nb,1\na,0\nb,1")) == {"a": [1, 0], "b": [1, 1]}
    numbered = "task_id,trial,reward\na,1,1\nb,1,1\na,2,0"
    assert rewards(saved(tmp_path / "b", numbered)) == {"a": [1, 0], "b": [1]}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("task_id,reward\na,1\nb,85", "Line 3 of .* has the reward '85'"),
        ("task_id,reward\na,-1", "has the reward '-1'"),
        ("task_id,reward\na,inf", "has the reward 'inf'"),
        ("task_id,reward\na,good", "has the reward 'good', which is not a number"),
        ("task_id,reward\na,#DIV/0!", "not a number. .* or leave it empty"),
        ('{"id": "a", "score": 1}\n', "Line 1 of .* Its keys are id, score. .* `task_id` and `reward`"),
        ('```json\n{"task_id": "a", "reward": 1}\n```', "other text before .* on line 2"),
        ('\n> shop@1.0.0 test\n> mocha\n<testsuite name="a"/>', "other text before .* on line 4"),
        ('{"task_id": "a", "reward": {"score": 1}}', "Line 1 of .* has the reward"),
        ('{"task_id": "a", "error": null, "score": 1}', "No row of .* has a `reward`"),
        ('{"task_id": "a", "reward": 1}\n7', "Line 2 of .* is not a JSON object"),
        ("task_id,reward\na,0,5", "Line 2 of .* more cells than the header"),
        ('task_id,reward\n"a,1\nb,0', "not valid CSV"),
        ("task_id,reward\n,1", "Line 2 of .* has no task_id"),
        ("task_id,score\na,1", "has no column `reward`"),
        ("id,score\na,1", "not in a format that qagent reads"),
        ("task_id,reward,reward\na,1,0", "two columns named `reward`"),
        ("task_id,reward\n", "holds no results"),
        ("task_id,reward\na,0\nb,1\nc,1\na,1", "Line 5 of .* more results than most tasks"),
        ("task_id,reward,trial\na,0,0\na,1,0", "Line 3 of .* repeats trial 0"),
        ("task_id,reward,model\na,1,bf16\na,0,gptq4", "the results of 2 models"),
        ("task_id,reward\n" + "a,1\n" * 11, "over the limit"),
        ("task_id,reward,trial\na,1,0\na,1,1\na,1,2\nb,1,0\nc,1,0\nd,1,0", "over the limit"),
    ],
)
def test_a_table_that_could_be_misread_is_refused(tmp_path, monkeypatch, text, message):
    monkeypatch.setattr(episodes, "MOST_OUTCOMES", 10)
    with pytest.raises(InputError, match=message):
        read_results(saved(tmp_path / "file", text))
