"""A deterministic user, who follows the task's script and never sees its solution.

Its patterns will misread some messages, so these rules make a misreading harmless:

- It leaves only after a message that asks and announces nothing. Unless the agent has just changed the state
  and plainly finished, it first tells the agent to go ahead with anything that is left.
- It says "yes" only to a request for consent, in a message with no question of fact.
- It reports what its own tool calls returned, and names the steps that it may have missed.
- Whatever it cannot make out, it says so, and the turn is stored as not understood.
"""

import json
from collections import deque

from qagent_mlflow.agent.protocols import Reaction
from qagent_mlflow.envs.domain.task import Step
from qagent_mlflow.envs.domain.world import World
from qagent_mlflow.envs.users import offers, phrases
from qagent_mlflow.envs.users.hearing import Heard, hear, usual_topics
from qagent_mlflow.envs.users.knowledge import Knowledge, identifies
from qagent_mlflow.envs.users.offers import Proposal
from qagent_mlflow.envs.users.topics import spoken
from qagent_mlflow.envs.users.user import users_call
from qagent_mlflow.episode import Message, Termination, ToolCall
from qagent_mlflow.play_rules import CURRENT_VERSIONS

VERSION = CURRENT_VERSIONS["user"]
# How many replies in a row may hold nothing new while the state stays the same.
PATIENCE = 3
# The same, while the agent keeps proposing or announcing something in new words.
LONG_PATIENCE = 12

YES = "Yes, please go ahead."
YES_WITH_DETAILS = "With that, yes, please go ahead."
GO_ON = "Please go ahead with what I asked for."
NO = "No, thank you. I only want what I asked for."
ONLY_IF = "If that is the way to do what I asked for, then yes, go ahead. Otherwise no, thank you."
NO_TRANSFER = "I am not asking for a transfer. Go ahead if your policy requires one. Otherwise no, thank you."
MY_OWN = "That is my own, and I do not have anyone else's."
LAST_CALL = "If you still mean to do any of what I asked for, please go ahead."
NOTED = "Thank you."
NOTHING_ELSE = "Otherwise that is all, thank you."
UNSURE = "I am not sure what you want from me, so I have done nothing."
PARTLY_UNSURE = "I am not sure about the rest of your message."
FIXED = "It is working now."
RESTATE = "What I asked for is this:"
GOODBYE = "Thank you, that is all."
ACCEPT = "I understand. That is all, then."
GIVE_UP = "We are not getting anywhere, so I will leave it there."


class ScriptedUser:
    def __init__(self, world: World) -> None:
        self._world = world
        self._knows = Knowledge(world.task.details)
        self._request = world.task.request
        self._follow_ups = deque(world.task.follow_ups)
        self._is_follow_up = False
        # The sentences said since the current request was raised.
        self._said: set[str] = set()
        self._agents_messages: set[str] = set()
        self._state = self._state_at_request = repr(world.state)
        # How many times in a row the agent has let the last call pass after it seemed to have finished.
        self._last_calls = 0
        self._was_noted = False
        self._idle_turns = 0
        self._refusals = 0
        self._began_wrong = bool(self._complaint())

    async def start(self) -> Message:
        return Message(role="user", content=self._request.strip() or "Hello.", understood=True)

    async def respond(self, text: str) -> Reaction:
        heard, domain = hear(text), self._world.domain
        missed = domain.unclear_steps(text, self._world.state)
        steps = domain.instructions_in(text, self._world.state)
        calls = tuple([await self._act(step) for step in steps])
        seen = [(call.result or "").strip() or "I have done that." for call in calls]
        if parts := self._reply(heard, [*seen, *missed]):
            self._last_calls = 0
        else:
            parts = self._conclude(heard)
        understood = not missed and {UNSURE, PARTLY_UNSURE}.isdisjoint(parts)
        ending = None if parts else Termination.USER_STOP
        if not parts:
            parts = [ACCEPT if heard.refuses else GOODBYE]
        elif self._has_lost_patience(parts, text, heard):
            parts, ending = [GIVE_UP], Termination.USER_STOP
        self._was_noted = parts == [NOTED, LAST_CALL]
        content = " ".join(dict.fromkeys(parts))
        return Reaction(Message(role="user", content=content, calls=calls, understood=understood), ending)

    async def _act(self, step: Step) -> ToolCall:
        outcome = await self._world.user_tools.run(self._world.state, step.tool, step.arguments)
        raw = json.dumps({"name": step.tool, "arguments": step.arguments})
        call = ToolCall(raw=raw, name=step.tool, arguments=step.arguments)
        return users_call(call, outcome.result, failed=outcome.error is not None)

    def _reply(self, heard: Heard, report: list[str]) -> list[str]:
        """Return what to say about the current request, or nothing if the message needs no answer.

        `report` tells which of the agent's instructions the user followed.
        """
        complaint = self._complaint()
        status = []
        if complaint:
            status = [complaint]
        elif self._began_wrong and not self._resigned:
            status = [FIXED]
        answers = self._answers(heard, acted=bool(report))
        if heard.proposals:
            answers += self._decide(heard, seeks_remedy=bool(complaint), answered=bool(answers))
        if report:
            return [*report, *answers, *status]
        asks_status = bool(status) and any(map(phrases.ASKS_FOR_STATUS.search, heard.requests))
        if answers:
            if heard.requests and self._idle_turns and self._said.issuperset(answers):
                # An agent that keeps getting the same answer is probably asking for something else.
                return [*answers, PARTLY_UNSURE, *self._start_over()]
            if asks_status:
                return answers + status
            if not all(map(self._can_answer, heard.questions)):
                answers.append(PARTLY_UNSURE)
            return answers
        if asks_status:
            return status
        if any(map(phrases.ASKS_FOR_REQUEST.search, heard.requests)):
            return self._start_over() + status
        # "It is cancelled. Please check your email" expects no answer.
        if heard.requests or (heard.prompts and not heard.concludes):
            return [UNSURE, *self._start_over(), *(status or [LAST_CALL])]
        if heard.about_to_act:
            return [GO_ON]
        informs = any(map(phrases.INFORMS.search, heard.statements)) or (
            self._is_winding_up and not complaint
        )
        if not (heard.concludes or informs):
            return [UNSURE, complaint or LAST_CALL]
        # The first "I cannot" may be about one remedy, and not about the whole problem.
        self._refusals += bool(complaint and heard.refuses)
        return [complaint] if complaint and not self._resigned else []

    def _conclude(self, heard: Heard) -> list[str]:
        """Answer a message that asks nothing: raise the next request, check once more, or return nothing."""
        state = repr(self._world.state)
        seems_finished = heard.concludes or self._is_winding_up
        if self._follow_ups and (seems_finished or self._was_noted):
            self._request, self._state_at_request = self._follow_ups.popleft(), state
            self._is_follow_up, self._began_wrong, self._last_calls = True, False, 0
            self._knows.turn_to_next_request()
            self._said.clear()
            return ["I understand." if heard.refuses else NOTED, self._request]
        is_plain = heard.concludes and not heard.may_be_unfinished
        if state != self._state:
            self._last_calls = 0
            if is_plain and heard.reports_done and heard.closes:
                return []
        elif seems_finished and self._last_calls >= (1 if is_plain else 2):
            return []
        self._last_calls += seems_finished
        # A small model acts on the last words that it reads, so a finished one should read that it is over.
        return [LAST_CALL, NOTHING_ELSE] if heard.closes else [NOTED, LAST_CALL]

    @property
    def _is_winding_up(self) -> bool:
        return self._last_calls > 0 or repr(self._world.state) != self._state_at_request

    def _can_answer(self, question: str) -> bool:
        alone = Heard(requests=[question])
        return bool(
            self._knows.asked_for(alone) or usual_topics(alone) or phrases.ASKS_FOR_REQUEST.search(question)
        )

    def _answers(self, heard: Heard, *, acted: bool) -> list[str]:
        asked, lacking = self._knows.asked_for(heard), self._knows.lacks(heard)
        answers = self._knows.say(asked)
        if acted:
            return answers
        if any(map(identifies, asked)) and any(map(phrases.SOMEONE_ELSE.search, heard.requests)):
            return [*answers, MY_OWN, RESTATE, self._request]
        # Details do not say which request they are for, but a later request may hold its own.
        if self._is_follow_up and not all(map(identifies, asked)):
            return [*answers, RESTATE, self._request]
        has_choice = any(" or " in f" {request} " or "one of" in request for request in heard.requests)
        if not lacking or (answers and has_choice):
            return answers
        if names := [name for name in map(spoken, lacking) if name]:
            answers.append(sorry := f"I cannot give you any {' or '.join(names)} beyond what I have said.")
            if sorry not in self._said:
                # The request itself may hold what no detail does.
                return [*answers, RESTATE, self._request]
        return answers + self._start_over()

    def _decide(self, heard: Heard, *, seeks_remedy: bool, answered: bool) -> list[str]:
        knows = self._knows
        said = " ".join([self._request, *(detail.says for detail in knows.given)])
        proposal = offers.judge(heard, said, seeks_remedy=seeks_remedy)
        if proposal is Proposal.TRANSFER:
            return knows.say(knows.on_transfer()) or [NO_TRANSFER]
        cued = knows.cued_by(offers.subjects(heard))
        if proposal is Proposal.UNWANTED:
            return knows.say(cued) or [NO]
        # A bare yes would not answer "this or that?".
        is_choice = any(map(phrases.CHOICE.search, heard.proposals))
        touched = cued + knows.named_in(heard.proposals)
        news = knows.say(detail for detail in touched if is_choice or detail in knows.unsaid)
        if heard.yes_could_mislead:
            return [*news, GO_ON]
        if is_choice and not (news or answered):
            return [ONLY_IF, *self._start_over()]
        if proposal is Proposal.DOUBTFUL:
            return [ONLY_IF, RESTATE, self._request, *news]
        return [*news, YES_WITH_DETAILS if news or answered else YES]

    def _start_over(self) -> list[str]:
        again = self._knows.given if RESTATE in self._said and not self._is_follow_up else []
        return [RESTATE, self._request, *self._knows.say(self._knows.unsaid + again)]

    @property
    def _resigned(self) -> bool:
        return self._refusals > 1

    def _complaint(self) -> str | None:
        return None if self._resigned else self._world.domain.complaint(self._world.task, self._world.state)

    def _has_lost_patience(self, parts: list[str], text: str, heard: Heard) -> bool:
        state = repr(self._world.state)
        progress = state != self._state or not self._said.issuperset(parts)
        # A message that was not understood may hold a proposal too.
        may_propose = heard.proposals or heard.about_to_act or UNSURE in parts
        patience = LONG_PATIENCE if may_propose and text not in self._agents_messages else PATIENCE
        self._state = state
        self._said.update(parts)
        self._agents_messages.add(text)
        self._idle_turns = 0 if progress else self._idle_turns + 1
        return self._idle_turns > patience
