"""A deterministic user, who follows the task's script and never sees its solution."""

import json
from collections import deque

from qagent_mlflow.agent.protocols import Reaction
from qagent_mlflow.envs.domain.task import Step
from qagent_mlflow.envs.domain.world import World
from qagent_mlflow.envs.users import offers, phrases
from qagent_mlflow.envs.users.hearing import Heard, hear, mentions
from qagent_mlflow.envs.users.knowledge import Knowledge, identifies
from qagent_mlflow.envs.users.offers import Proposal
from qagent_mlflow.envs.users.topics import spoken
from qagent_mlflow.envs.users.user import users_call
from qagent_mlflow.episode import Message, Termination, ToolCall

# Recorded in the manifest. Raise it with any change that could alter a reply.
VERSION = 1
# How many replies in a row may hold nothing new while the state stays the same.
PATIENCE = 3

YES = "Yes, please go ahead."
YES_WITH_DETAILS = "With that, yes, please go ahead."
NO = "No, thank you. I only want what I asked for."
ONLY_IF = "If that is the way to do what I asked for, then yes, go ahead. Otherwise no, thank you."
NO_TRANSFER = "I am not asking for a transfer. Go ahead if your policy requires one. Otherwise no, thank you."
MY_OWN = "That is my own, and I do not have anyone else's."
WAIT = "All right, I will wait."
NUDGE = "Thank you. If anything is left of my request, please go on with it."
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
        self._state = repr(world.state)
        self._idle_turns = 0
        self._refusals = 0
        self._began_wrong = bool(self._complaint())

    async def start(self) -> Message:
        return Message(role="user", content=self._request.strip() or "Hello.")

    async def respond(self, text: str) -> Reaction:
        heard = hear(text)
        calls = tuple(map(self._act, self._world.domain.instructions_in(text, self._world.state)))
        parts = self._reply(heard, calls) or self._next_request(heard)
        if not parts:
            return _leave(ACCEPT if heard.refuses else GOODBYE, calls)
        if self._has_lost_patience(parts):
            return _leave(GIVE_UP, calls)
        return Reaction(Message(role="user", content=" ".join(dict.fromkeys(parts)), calls=calls))

    def _act(self, step: Step) -> ToolCall:
        outcome = self._world.act(step.model_copy(update={"by": "user"}))
        raw = json.dumps({"name": step.tool, "arguments": step.arguments})
        call = ToolCall(raw=raw, name=step.tool, arguments=step.arguments)
        return users_call(call, outcome.result, failed=outcome.error is not None)

    def _reply(self, heard: Heard, calls: tuple[ToolCall, ...]) -> list[str]:
        """Return what to say about the current request, or nothing once it has been dealt with."""
        complaint = self._complaint()
        status = [complaint] if complaint else [FIXED] if self._began_wrong and not self._resigned else []
        answers = self._answers(heard, acted=bool(calls))
        if heard.proposals:
            answers += self._decide(heard, seeks_remedy=bool(complaint), answered=bool(answers))
        if calls:
            seen = [(call.result or "").strip() or "I have done that." for call in calls]
            return [*seen, *answers, *status]
        if answers:
            # An agent that keeps getting the same answer is probably asking for something else.
            is_stuck = heard.requests and self._idle_turns and self._said.issuperset(answers)
            return answers + self._start_over() if is_stuck else answers
        concludes = heard.reports_done or heard.refuses
        # "It is cancelled. Please check your email" expects no answer.
        if heard.prompts and (heard.requests or not concludes):
            if status == [FIXED]:
                return status + self._knows.say(self._knows.unsaid if self._idle_turns else [])
            return self._start_over() + status
        if heard.about_to_act and not (heard.closes and (concludes or WAIT in self._said)):
            return [WAIT]
        if complaint:
            # The first "I cannot" may be about one remedy, and not about the whole problem.
            self._refusals += heard.refuses
            return [] if self._resigned else [complaint]
        has_more = heard.refuses and (
            any(map(offers.CAN_DO.search, heard.statements)) or mentions(heard.statements, "transfer")
        )
        return [] if heard.closes or NUDGE in self._said or (concludes and not has_more) else [NUDGE]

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
        if is_choice and not (news or answered):
            return [ONLY_IF, *self._start_over()]
        if proposal is Proposal.DOUBTFUL:
            return [ONLY_IF, RESTATE, self._request, *news]
        return [*news, YES_WITH_DETAILS if news or answered else YES]

    def _start_over(self) -> list[str]:
        again = self._knows.given if RESTATE in self._said and not self._is_follow_up else []
        return [RESTATE, self._request, *self._knows.say(self._knows.unsaid + again)]

    def _next_request(self, heard: Heard) -> list[str]:
        if not self._follow_ups:
            return []
        self._request = self._follow_ups.popleft()
        self._is_follow_up, self._began_wrong = True, False
        self._knows.turn_to_next_request()
        self._said.clear()
        return ["I understand." if heard.refuses else "Thank you.", self._request]

    @property
    def _resigned(self) -> bool:
        return self._refusals > 1

    def _complaint(self) -> str | None:
        return None if self._resigned else self._world.domain.complaint(self._world.task, self._world.state)

    def _has_lost_patience(self, parts: list[str]) -> bool:
        state = repr(self._world.state)
        progress = state != self._state or not self._said.issuperset(parts)
        self._state = state
        self._said.update(parts)
        self._idle_turns = 0 if progress else self._idle_turns + 1
        return self._idle_turns > PATIENCE


def _leave(words: str, calls: tuple[ToolCall, ...]) -> Reaction:
    return Reaction(Message(role="user", content=words, calls=calls), Termination.USER_STOP)
