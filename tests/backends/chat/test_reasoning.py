import pytest

from qagent_mlflow.backends.chat.reasoning import split_reasoning


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("<think>a</think>\n\nyes\n", ("a", "yes\n")),
        ("<think>a</think>One. <think>draft()</think>Two.", ("a\n\ndraft()", "One. Two.")),
        ("<think>a</think>One. <think>draft(", ("a\n\ndraft(", "One.")),
        ("Hm. <think>draft(", ("draft(", "Hm.")),
    ],
)
def test_no_block_of_thinking_reaches_the_answer(text, expected):
    assert split_reasoning(text) == expected
