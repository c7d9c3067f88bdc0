import pytest

from qagent_mlflow.envs.bfcl.channels import channel_of
from qagent_mlflow.envs.bfcl.python_calls import Call, parse_call


@pytest.mark.parametrize(
    ("name", "result", "channel"),
    [
        ("cat", '{"file_content": "Error: the disk is full"}', None),
        ("get_ticket", '{"id": 1, "title": "error"}', None),
        ("touch", "None", None),
        ("book_flight", '{"booking_status": false, "error": "Card not registered"}', "entity_not_found"),
        ("get_flight_cost", "Error during execution: No available route", "entity_not_found"),
        ("get_user_tickets", "[{'error': 'User not authenticated. Please log in.'}]", "rule_violation"),
        ("get_watchlist", "['Error: User not authenticated. Please log in.']", "rule_violation"),
        ("fillFuelTank", '{"error": "Cannot fill gas above the tank capacity."}', "rule_violation"),
        ("fillFuelTank", '{"error": "Fuel amount cannot be negative."}', "bad_arguments"),
        ("cd", '{"error": "cd: a/b: Unsupported path."}', "bad_arguments"),
        ("ls", "Error during execution: invalid syntax (<string>, line 1)", "bad_arguments"),
        ("ls<|end|>", "Error during execution: invalid syntax (<string>, line 1)", "unknown_tool"),
        ("exec", "Error during execution: exec() takes at least 1 positional argument", "unknown_tool"),
        ("get_user_tickets", "Error during execution: 'created_by'", "other"),
    ],
)
def test_a_results_channel(name, result, channel):
    assert channel_of(name, result) == channel


def test_a_written_call_may_hold_only_literals():
    assert parse_call(" mv('a (1)', to=[-1.5, None])") == Call("mv", {"to": [-1.5, None]}, ("a (1)",))
    for text in ("ls(a=open('x'))", "ls(a=2**99)", "ls", "ls(", "ls(a={[]: 1})"):
        with pytest.raises(ValueError):  # noqa: PT011
            parse_call(text)
