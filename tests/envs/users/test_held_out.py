from tests.envs.users import held_out


def test_understands_nine_in_ten_new_messages_and_does_no_harm():
    counts = held_out.figures(held_out.readings())["all"]
    assert counts["messages"] >= 200
    assert counts["understood"] >= 0.9 * counts["messages"]
    assert (counts["left_early"], counts["false_yes"], counts["unasked_change"]) == (0, 0, 0)
