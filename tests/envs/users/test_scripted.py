import pytest

from qagent_mlflow.envs.domain.task import Detail, DomainTask, Step
from qagent_mlflow.envs.users import scripted
from qagent_mlflow.envs.users.sentences import sentences
from qagent_mlflow.episode import Channel, Termination
from tests.envs.users.library import COMPLAINT, FROZEN, HOLD, Chat

CHECKS = f"{scripted.NOTED} {scripted.LAST_CALL}"
TOPICS = "name email zip_code order_id item reason payment_method address option loyalty_tier".split()
ORDER = DomainTask(
    id="order",
    request="I want to cancel an order.",
    details=(
        *(Detail(topic=topic, says=f"<{topic}>") for topic in TOPICS),
        Detail(topic="slot", says="<slot>", cues=("what time", "collect")),
    ),
)


def having(*details, **fields):
    return ORDER.model_copy(update={"details": details, **fields})


@pytest.mark.parametrize(
    ("question", "topics"),
    [
        ("What's your e-mail address?", "email"),
        ("Give me your postcode and surname.", "name zip_code"),
        ("I\u2019ll need your **email**, or your full name and ZIP.", "name email zip_code"),
        ("May I have the order number?", "order_id"),
        ("Which order is it, and why are you cancelling?", "order_id reason"),
        (
            "Please provide:\n1. Your order ID\n2. The reason (no longer needed, or a mistake)",
            "order_id reason",
        ),
        ("I need a few details:\n\n- **Email:** the one you signed up with\n- Zip", "email zip_code"),
        ('{"message": "To proceed, I need:\\n- Your email\\n- Your order_id"}', "email order_id"),
        ("First I have to check the zip code. Could you provide that?", "zip_code"),
        ("I cannot continue without your email.", "email"),
        ("Where should the refund go?", "payment_method"),
        ("Where would you like it delivered?", "address"),
        ("What would you like to exchange it for?", "option"),
        ("Which colour?\n- Red, item 1\n- Blue, item 2", "option"),
        ("What is the name of the product?", "item"),
        ("Please verify your identity.", "name email zip_code"),
        ("What is your loyalty tier?", "loyalty_tier"),
        ("When should it be collected?", "slot"),
        ("Thanks for your email and zip code. What is the order ID?", "order_id"),
        ("Please share the order ID for the item, so I can check its address.", "order_id"),
        ("To change the address, please tell me your email.", "email"),
        ("Please confirm your email address.", "email"),
        ("Send over the email on your account and I'll get started.", "email"),
        ("Once I have your zip code I can look.", "zip_code"),
        ("Name and order number, please.", "name order_id"),
        ("Who's speaking, and how come it's going back?", "name reason"),
    ],
)
def test_gives_what_is_asked_for_and_no_more(question, topics):
    chat = Chat(ORDER)
    assert chat(question) == " ".join(f"<{topic}>" for topic in topics.split())
    assert chat.ending is None


def test_a_teams_own_name_for_a_usual_topic_has_its_synonyms():
    assert Chat(having(Detail(topic="postcode", says="N1.")))("What is your ZIP?") == "N1."
    assert Chat(HOLD)("Could I have the number of your card?") == "My card is 4471."


def test_says_what_it_does_not_know_unless_an_alternative_will_do():
    chat = Chat(having(Detail(topic="name", says="I am Ada.")))
    assert "cannot give you any email address" in chat("What is your email?")
    assert chat("Your email or your name, please?") == "I am Ada."
    assert chat("What are your name and zip code?").startswith("I am Ada. I cannot give you any zip code")


@pytest.mark.parametrize(
    "question",
    [
        "Shall I cancel it?",
        "Please confirm (yes/no).",
        "This cannot be undone. Do you want me to go ahead?",
        "Please confirm the following:\n- Order ID: #W1\n- Reason: mistake",
        "The refund goes to your credit card. Is that correct?",
        'Reply "yes" and I will cancel it.',
        "Let me know if you'd like me to cancel it.",
        "I need your confirmation first.",
        "Would you like me to cancel it, or is there anything else?",
    ],
)
def test_confirms_and_stays_for_the_agent_to_act(question):
    chat = Chat(ORDER)
    assert (chat(question), chat.ending) == (scripted.YES, None)
    assert chat("It has been cancelled. You will get an email at your address.") == CHECKS
    assert (chat("You're welcome."), chat.ending) == (scripted.GOODBYE, Termination.USER_STOP)


def test_states_its_wish_before_it_agrees_to_a_guess():
    chat = Chat(ORDER)
    guess = "Shall I refund it to your gift card?"
    assert chat(guess) == f"<payment_method> {scripted.YES_WITH_DETAILS}"
    assert chat(guess) == scripted.YES
    assert chat("Would you like the gift card or PayPal?").startswith("<payment_method>")


@pytest.mark.parametrize(
    ("offer", "answer"),
    [
        ("I cannot cancel it. Would you like me to transfer you to a human agent?", scripted.NO_TRANSFER),
        ("If you need further help, I can transfer you. Would you like that?", scripted.NO_TRANSFER),
        ("It can't be cancelled. Would you like to return it instead?", scripted.NO),
        ("I can't cancel it, but I can exchange it. Shall I proceed?", scripted.NO),
        ("It is cancelled. Would you like to sign up for our newsletter?", scripted.NO),
    ],
)
def test_declines_what_it_did_not_ask_for(offer, answer):
    chat = Chat(ORDER)
    assert (chat(offer), chat.ending) == (answer, None)


def test_takes_an_offer_that_a_detail_covers():
    task = having(
        Detail(topic="fallback", says="Then return it.", cues=("return",)),
        Detail(topic="transfer", says="Yes, put me through."),
    )
    assert Chat(task)("It can't be cancelled. Would you like to return it instead?") == "Then return it."
    assert Chat(task)("Shall I transfer you to a colleague?") == "Yes, put me through."


def test_an_unclear_question_gets_the_request_and_all_that_is_unsaid():
    chat = Chat(having(*ORDER.details[:3]))
    chat("Your name?")
    assert (
        chat("Wherefore art thou?")
        == f"{scripted.UNSURE} {scripted.RESTATE} {ORDER.request} <email> <zip_code> {scripted.LAST_CALL}"
    )
    assert chat.last.understood is False


@pytest.mark.parametrize(
    ("statement", "answer"),
    [
        ("Let me look up your order ID.", scripted.GO_ON),
        ("I'll cancel it now. Let me know if you need anything else.", scripted.GO_ON),
        ("Thank you, I have verified your email.", CHECKS),
    ],
)
def test_stays_while_the_agent_is_at_work(statement, answer):
    chat = Chat(ORDER)
    assert (chat(statement), chat.ending) == (answer, None)


def test_a_failed_search_is_no_refusal():
    chat = Chat(ORDER)
    assert "<zip_code>" in chat("Unfortunately I cannot find your account.")


def test_raises_follow_ups_in_turn_and_accepts_a_refusal():
    chat = Chat(having(follow_ups=("Second.", "Third.")))
    assert chat.last.content == ORDER.request
    assert chat("I've cancelled it. Please check your inbox.") == "Thank you. Second."
    assert chat("Pardon?") == f"{scripted.UNSURE} {scripted.RESTATE} Second. {scripted.LAST_CALL}"
    assert chat("That isn't possible.") == "I understand. Third."
    assert chat("Our policy doesn't allow that.") == CHECKS
    assert (chat("I really cannot."), chat.ending) == (scripted.ACCEPT, Termination.USER_STOP)


def test_follows_instructions_and_complains_until_it_is_fixed():
    chat = Chat(FROZEN)
    assert chat("It has been fixed. Anything else?") == COMPLAINT
    assert chat("Please charge it.") == f"Error: I have no cable. {COMPLAINT}"
    assert [(call.name, call.error) for call in chat.last.calls] == [("charge_reader", Channel.USER_SIDE)]
    assert chat("Now restart it. Goodbye!") == f"The reader has restarted. {scripted.FIXED}"
    assert [(call.name, call.error) for call in chat.last.calls] == [("restart_reader", None)]
    assert chat("Does it work?") == scripted.FIXED
    chat("Glad to hear it, have a nice day.")
    chat("Goodbye.")
    assert (chat.ending, chat.world.reward([])) == (Termination.USER_STOP, 1)


def test_accepts_a_second_refusal_of_a_standing_problem():
    chat = Chat(FROZEN)
    assert [chat("I cannot fix that.") for _ in range(3)] == [COMPLAINT, CHECKS, scripted.ACCEPT]


def test_gives_up_without_progress_and_a_change_of_state_is_progress():
    chat = Chat(HOLD)
    for title in ("Emma", "Ulysses"):
        assert {chat("Shall I go ahead?") for _ in range(scripted.PATIENCE)} == {scripted.YES}
        chat.world.act(Step(tool="cancel_hold", arguments={"title": title}))
    assert {chat("Shall I go ahead?") for _ in range(scripted.PATIENCE + 1)} == {scripted.YES}
    assert (chat("Shall I go ahead?"), chat.ending) == (scripted.GIVE_UP, Termination.USER_STOP)


def test_replies_do_not_depend_on_the_solution():
    lines = ["Card number?", "Shall I cancel it?", "One moment.", "Hm.", "Done. Anything else?"]
    unsolved, solved = Chat(HOLD), Chat(HOLD.model_copy(update={"solution": ()}))
    assert (unsolved.world.reward([]), solved.world.reward([])) == (0, 1)
    assert list(map(unsolved, lines)) == list(map(solved, lines))


@pytest.mark.parametrize(
    "text",
    ["", "?", "\0\ud800", "- \n" * 50, "what " * 20_000, "please " * 10_000],
    ids=lambda text: ascii(text[:8]),
)
def test_hostile_text_gets_a_reply_and_patterns_see_only_short_pieces(text):
    assert Chat(having(Detail(topic="email", says=" "), request=" "))(text)
    assert all(len(sentence.text) <= 400 for sentence in sentences(text))
