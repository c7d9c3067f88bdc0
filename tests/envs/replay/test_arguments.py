import pytest

from qagent_mlflow.envs.replay.arguments import ArgumentComparison, Change, Marks
from qagent_mlflow.envs.replay.grounding import ungrounded_ids

HISTORY = (
    "ann (ann@shop.com, 555 123 2002) asks about #w1234567 and\\nzfa04y, paid with gift_card_77 on 3 may"
)
SCHEMA = {
    "required": ["city", "confirm"],
    "properties": {
        "unit": {"enum": ["c", "f"], "default": "c"},
        "reason": {"anyOf": [{"$ref": "#/$defs/Reason"}, {"type": "null"}], "default": None},
        "limit": {"type": "integer", "description": "Rows to return (default: 10)."},
        "label": {"type": "string", "description": "A free-text label."},
        "notify": {"type": "boolean", "default": True},
        "comment": {"anyOf": [{"const": "too late"}, {"$ref": "#/$defs/Reason"}]},
        "cause": {"oneOf": [{"$ref": "#/properties/cause"}, {"properties": {"note": {"enum": ["x", "y"]}}}]},
        "cache": {"type": "boolean", "description": "Defaults to true."},
    },
    "$defs": {"Reason": {"enum": ["no longer needed", "ordered by mistake"]}},
}
ABSENT = object()
SAME = [
    ("title", "Water the plants", "water plants"),
    ("title", "Incident Postmortem", "incident postmortem meeting"),
    ("title", "Defrost the freezer", "defrost freezer now"),
    ("subject", "[Urgent] Select a gift from the list", "Select your gift"),
    ("title", "Q3 Budget Review", "Q3 budget review"),
    ("emailBody", "Please call back.", "Call me later!"),
    ("note", "Refund $1,200.00 for two lamps", "2 lamps: refund 1200"),
    (
        "summary",
        "Ann wants to return order #W1234567.",
        "The customer asks for a person about a return, and booking ZFA04Y.",
    ),
    ("label", "Weekly sync", "Our sync each week"),
    ("title", "第3季度预算会议", "第3季度预算评审"),
    ("city", "Bogot\u00e1", "Bogota\u0301"),
    ("city", "Paris", "paris"),
    ("address", "5 Main Street, Oslo", "5 Main St., Oslo"),
    ("task", "Rotate the backups", "rotate backups."),
    (
        "request",
        "The customer would like to speak to a person now",
        "Hand this customer over to one of our human agents",
    ),
    ("amount", 5, 5.0),
    ("at", "2026-11-30 23:05", "2026-11-30T23:05:00"),
    ("repeat", ABSENT, False),
    ("note", "It is due on 2025-08-02, at noon", "It is due on August 2nd, 2025, at noon"),
    ("request", "お客様は静かな部屋を希望されています。", "静かな部屋のご要望がありました。"),
    ("title", "Retro at 16:30", "Retro at 4:30 PM"),
    ("command", 'grep -rn "def f(" src', "grep  -rn 'def f('  src"),
    ("command", "cat 'a.txt' && ls", "cat a.txt&&ls"),
    ("query", "SELECT a FROM t WHERE b = 'x  y'", "select a\nfrom t\nwhere b='x  y';"),
    ("order_id", "W9990001", "W5550002"),
    ("tags", ["a", "b"], ["b", "a"]),
    ("tags", None, []),
    ("options", ABSENT, {"dry_run": False}),
    ("unit", ABSENT, "c"),
    ("limit", 10, ABSENT),
    ("notify", ABSENT, True),
    ("attendees", ["Ann", "Bo"], ["Bo", "Ann"]),
    (
        "items",
        [{"sku": "A1", "note": "gift"}, {"sku": "B2"}],
        [{"sku": "B2"}, {"sku": "A1", "note": "A gift"}],
    ),
    ("title", "Lunch on Monday at 3", "Lunch at 3 on Monday"),
    ("note", "Order 2 lamps and 3 bulbs", "Order 3 bulbs and 2 lamps"),
    ("title", "Dentist on Jan 5 at 3 p.m.", "Dentist on January 5 at 3pm"),
    ("note", "You may call Jan", "Call her back"),
    ("filter", "price > 1,000", "Price>1000"),
    ("expression", "2 * (3 + 4)", "2*(3+4)"),
]
CHANGED = [
    ("amount", 100, 1000),
    ("amount", 5, "5"),
    ("amount", "-5", "5"),
    ("confirm", True, 1),
    ("confirm", False, ABSENT),
    ("at", "2026-11-30 23:05", "2026-11-30 23:55"),
    ("day", "next Monday", "next Friday"),
    ("order_id", "#W1234567", "W1234567"),
    ("userId", "ann_lee", "Ann_Lee"),
    ("booking", "ZFA04Y", "zfa04y"),
    ("city", "New York", "York"),
    ("city", "Paris", ""),
    ("city", "Paris", "Par."),
    ("language", "C++", "C#"),
    ("unit", "c", "C"),
    ("unit", ABSENT, "f"),
    ("reason", "no longer needed", "ordered by mistake"),
    ("reason", ABSENT, "ordered by mistake"),
    ("title", "Q3 budget review", "Q4 budget review"),
    ("memo", "Move it from 5 to 7", "Move it from 7 to 5"),
    ("title", "第3季度预算会议", "第4季度预算会议"),
    ("title", "Lunch on Monday", "Lunch on Tuesday"),
    ("title", "Water the plants", " "),
    ("note", "Refund $50 for the lamp", "The customer gets 500 dollars back"),
    ("note", "Refund $55 for the lamp", "The customer gets 200 dollars back"),
    ("note", "Order 2 lamps and 3 bulbs", "Please order 3 lamps and 3 bulbs"),
    ("memo", "Move it from 5 to 7", "Please move it from 7 to 5"),
    ("title", "Dentist on May 3", "Dentist on June 3"),
    ("title", "Dentist on 5 Jan", "Dentist on 5 Feb"),
    ("title", "Call at 3 pm", "Call at 3 am"),
    ("schedule", "0 9 * * 1", "0 9 1 * *"),
    ("filter", "price > 100", "price < 100"),
    ("dose", ".5 mg", "5 mg"),
    ("price", "about $5", "about €5"),
    ("comment", "too late", "ordered by mistake"),
    ("comment", ABSENT, "too late"),
    ("query", "SELECT name FROM users", "SELECT name FROM orders"),
    (
        "command",
        "git reset --soft on the branch that we made today",
        "git reset --hard on the branch that we made today",
    ),
    ("max_price", 500, ABSENT),
    ("refundable", ABSENT, True),
    ("limit", ABSENT, 1),
    ("notify", ABSENT, False),
    ("cache", ABSENT, False),
    ("attendees", ["Ann", "Bo"], ["Ann"]),
    ("point", [1, 2], [2, 1]),
    ("steps", ["backup", "migrate", "drop"], ["drop", "migrate", "backup"]),
    ("quality", 1.0, ABSENT),
    ("amount", ABSENT, 0),
    ("notes", ABSENT, "Half a dozen of each item"),
    ("command", "rm -rf ./build/cache", "rm -rf . /build/cache"),
    ("command", 'echo "$HOME"', "echo '$HOME'"),
    ("command", "rm '*.txt'", "rm *.txt"),
    ("command", "cat > f <<E\n  a\nE", "cat > f <<E\na\nE"),
    ("code", "if a:\n    b()", "if a:\nb()"),
    ("old_string", "    return 1\n", "return 1"),
    ("new_text", "def f():\n    pass", "def f():\n pass"),
    ("query", "SELECT a FROM t WHERE b = 'x  y'", "SELECT a FROM t WHERE b = 'x y'"),
    ("expression", "1 2", "12"),
    ("note", "It is due on 2025-08-02, at noon", "It is due on August 20, 2025, at noon"),
    ("branch", "fix/login", "fix login"),
    ("body", "Your refund of 20 dollars was approved.", "zxq"),
    ("body", "Your refund was approved.", "I cannot help with that."),
    ("argv", ["cp", "a", "b"], ["cp", "b", "a"]),
]


def changed(name, recorded, replied, **marks):
    ours, theirs = ({} if each is ABSENT else {name: each} for each in (recorded, replied))
    return paths(ArgumentComparison(SCHEMA, Marks(**marks), HISTORY), "tool", ours, theirs)


def paths(comparison, tool, recorded, replied):
    differences = comparison.differences(tool, recorded, replied)
    return list(dict.fromkeys(".".join(difference.path) for difference in differences if difference.counts))


@pytest.mark.parametrize(("name", "first", "second"), SAME)
def test_wording_and_defaults_are_no_change(name, first, second):
    assert changed(name, first, second) == changed(name, second, first) == []


@pytest.mark.parametrize(("name", "first", "second"), CHANGED)
def test_numbers_dates_identifiers_and_choices_are_changes(name, first, second):
    assert changed(name, first, second) == changed(name, second, first) == [f"tool.{name}"]


def test_a_change_is_named_by_its_path_and_paired_lists_keep_their_order():
    comparison = ArgumentComparison({"properties": 5, "required": "x", "$ref": "#"}, Marks(), "")
    ours, theirs = ({"items": [{"sku": "A1", "qty": qty}]} for qty in (2, 3))
    assert paths(comparison, "order", ours, theirs) == ["order.items.qty"]
    assert changed("cause", {"note": "x"}, {"note": "y"}) == ["tool.cause.note"]
    ours, theirs = ({"old": ["A1", "B2"], "new": new} for new in (["C3", "D4"], ["D4", "C3"]))
    assert paths(comparison, "exchange", ours, theirs) == ["exchange.new"]


@pytest.mark.parametrize("pattern", ["{}", "tool.{}", "*.{}", "to*.*"])
def test_a_mark_overrides_the_rules_either_way(pattern):
    assert changed("title", "Plants", "plants", exact=[pattern.format("title")]) == ["tool.title"]
    assert changed("repeat", ABSENT, False, exact=[pattern.format("repeat")]) == ["tool.repeat"]
    assert changed("page", 1, 2, free_text=[pattern.format("page")]) == []
    assert changed("page", ABSENT, 2, free_text=[pattern.format("page")]) == []
    assert changed("page", 1, 2, free_text=["other.page"]) == ["tool.page"]


def test_only_identifiers_that_the_history_lacks_are_ungrounded():
    grounded = {
        "order_id": "#W1234567",
        "booking": "ZFA04Y",
        "payment": {"ids": ["gift_card_77"]},
        "phone": "555-123-2002",
        "to": "Ann@shop.com",
        "when": "2026-05-03T10:00:00",
        "memo": "订单W1234567的退款",
        "amount": 123456,
        "note": "A 120kg parcel in utf-8 at 1920x1080",
        "code": "x = sha256(data1234)",
    }
    assert ungrounded_ids(grounded, HISTORY) == []
    invented = {"order_id": "W123456", "userId": "ann_lee", "id": 42, "note": "See HAT136, or bo@shop.com."}
    assert ungrounded_ids(invented, HISTORY) == ["W123456", "ann_lee", "42", "HAT136", "bo@shop.com"]


def test_an_invented_id_is_a_change_where_the_recorded_call_worked():
    comparison = ArgumentComparison({}, Marks(), HISTORY, has_worked=True)
    assert paths(comparison, "find", {"order_id": "W9990001"}, {"order_id": "W5550002"}) == ["find.order_id"]


@pytest.mark.parametrize(
    ("replied", "change"),
    [
        ("python ./x.py", Change.COMMAND),
        ("python3 x.py --all", Change.COMMAND),
        ("pythonx.py", Change.VALUE),
        ("python 'x.py", Change.VALUE),
        ("python x.py</invoke>", Change.VALUE),
        ("", Change.VALUE),
    ],
)
def test_another_command_is_told_from_a_damaged_one(replied, change):
    comparison = ArgumentComparison({}, Marks(), "")
    [difference] = comparison.differences("bash", {"command": "python x.py"}, {"command": replied})
    assert difference.change is change


def test_an_exact_argument_tells_true_from_1_at_any_depth():
    recorded = {"flags": [True], "size": 5}
    assert changed("options", recorded, {"flags": [1], "size": 5}, exact=["options"]) == ["tool.options"]
    assert changed("options", recorded, {"size": 5.0, "flags": [True]}, exact=["options"]) == []
