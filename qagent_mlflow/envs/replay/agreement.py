"""Compares the model's reply with the recorded reply to the same history."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from qagent_mlflow.agent.calls import missed_calls
from qagent_mlflow.agent.protocols import Tool
from qagent_mlflow.envs.replay.arguments import (
    ArgumentComparison,
    Change,
    Difference,
    Marks,
    in_matching_order,
    is_marked,
)
from qagent_mlflow.envs.replay.grounding import ungrounded_ids
from qagent_mlflow.envs.replay.json_answers import answer_schema, fits, json_answer
from qagent_mlflow.envs.replay.text_values import names_a_file
from qagent_mlflow.episode import Message, Replayed, Termination, ToolCall
from qagent_mlflow.io.hashing import content_hash

# Tools' names are not private, so a recorded name that is no tool's is replaced.
OTHER_TOOL = "other"
# In `changed`, this stands for an answer in JSON as a tool's name does for a call.
ANSWER = "answer"
_FAILED = re.compile(r"(?i)\A\W*error|\bnot found\b|\bdoes not exist\b|\binvalid\b")
_TOOL_NAME = re.compile(r"[\w.-]{1,64}")


@dataclass(frozen=True)
class Decision:
    """One point of a conversation at which the agent replied."""

    recorded: Message
    tools: Mapping[str, Tool]
    marks: Marks
    # All that the model is shown, in lower case.
    history: str
    request_fields: Mapping[str, Any]
    # The tools that the recorded conversation calls anywhere.
    used_tools: Collection[str | None]

    def judge(self, reply: Message | None) -> Replayed:
        """`reply` is None if the history did not fit in the model's context."""
        names = dict.fromkeys(map(self._public_name, self.recorded.calls))
        found = Replayed(recorded=self.recorded, recorded_tools=tuple(names))
        if reply is None:
            return found.model_copy(update={"ending": Termination.CONTEXT_OVERFLOW})
        written = [reply.content, reply.reasoning, [[call.name, call.arguments] for call in reply.calls]]
        facts = {
            "ending": _ending(reply),
            "ungrounded": tuple(value for call in reply.calls for value in self._ungrounded(call)),
            "digest": content_hash([self.history, written])[:16] if any(written) else "",
        }
        # The cut is the failure, and it is not counted again as a disagreement.
        if reply.cut_off or reply.refused_fields:
            return found.model_copy(update=facts)
        if not self._has_whole_recording():
            is_sound = not (facts["ending"] or any(call.error for call in reply.calls))
            return found.model_copy(update=facts | {"agrees": is_sound})
        unasked = {"unasked_tools": self._unasked_tools(reply)}
        return found.model_copy(update=facts | unasked | self._agreement(reply))

    def _agreement(self, reply: Message) -> dict[str, object]:
        """An empty reply is neither a call nor a message, so it agrees with nothing."""
        recorded, calls = self.recorded.calls, reply.calls
        if not recorded:
            same_action = not (calls or _ending(reply))
            of_json = self._agreement_of_json(reply.content) if same_action else {}
            return {"same_action": same_action, "agrees": same_action} | of_json
        same_tool = Counter(call.name for call in calls) == Counter(call.name for call in recorded)
        differences = self._differences(recorded, calls) if same_tool else []
        same_arguments = same_tool and not any(difference.counts for difference in differences)
        is_valid = not any(call.error for call in calls) or any(call.error for call in recorded)
        return _described(differences) | {
            "same_action": bool(calls),
            "same_tool": same_tool,
            "same_arguments": same_arguments,
            "agrees": same_arguments and is_valid,
        }

    def _agreement_of_json(self, text: str) -> dict[str, object]:
        """Compare an answer as arguments are compared, if the recorded one is JSON."""
        recorded = json_answer(self.recorded.content, like=self.recorded.content)
        if recorded is None:
            return {}
        replied, schema = json_answer(text, like=self.recorded.content), answer_schema(self.request_fields)
        if replied is None or (not fits(schema, replied) and fits(schema, recorded)):
            return {"same_json": False, "invalid_json": True, "agrees": False}
        comparison = ArgumentComparison(schema, self.marks, self.history, has_worked=True)
        differences = comparison.differences(ANSWER, recorded, replied)
        is_same = not any(difference.counts for difference in differences)
        return _described(differences) | {"same_json": is_same, "agrees": is_same}

    def _differences(self, recorded: Sequence[ToolCall], calls: Sequence[ToolCall]) -> list[Difference]:
        """The calls of one reply may come in any order."""
        found = []
        for name in dict.fromkeys(call.name for call in recorded):
            expected = [call for call in recorded if call.name == name]
            given = [call for call in calls if call.name == name]
            if len(given) > 1:
                given = in_matching_order(expected, given, self._differences_in)
            for pair in zip(expected, given, strict=True):
                found += self._differences_in(*pair)
        return found

    def _differences_in(self, recorded: ToolCall, call: ToolCall) -> list[Difference]:
        tool = self.tools.get(name := recorded.name or "")
        keys = recorded.arguments if isinstance(recorded.arguments, dict) else {}
        comparison = ArgumentComparison(
            tool.parameters if tool else {},
            self.marks,
            self.history,
            is_about_a_file=any(map(names_a_file, [name, *keys])),
            has_worked=bool(recorded.result) and not _FAILED.search(recorded.result or ""),
        )
        return comparison.differences(name, recorded.arguments, call.arguments)

    def _unasked_tools(self, reply: Message) -> tuple[str, ...]:
        calls = (call for call in reply.calls if call.name in self.tools and call.name not in self.used_tools)
        return tuple(dict.fromkeys(map(self._public_name, calls)))

    def _ungrounded(self, call: ToolCall) -> list[str]:
        given = call.arguments if isinstance(call.arguments, dict) else {}
        counted = {
            key: value
            for key, value in given.items()
            if not is_marked((call.name or "", key), self.marks.free_text)
        }
        return ungrounded_ids(counted, self.history)

    def _has_whole_recording(self) -> bool:
        """A recording that is cut off, empty or malformed shows no decision to agree with."""
        recorded = self.recorded
        is_broken = any(not isinstance(call.arguments, dict) for call in recorded.calls)
        is_missed = self.tools and not recorded.calls and missed_calls(recorded.content, self.tools)
        return not (_ending(recorded) or is_broken or is_missed)

    def _public_name(self, call: ToolCall) -> str:
        name = call.name or ""
        return name if _TOOL_NAME.fullmatch(name) and (name in self.tools or not self.tools) else OTHER_TOOL


def _described(differences: Sequence[Difference]) -> dict[str, object]:
    counted = [difference for difference in differences if difference.counts]
    return {
        "changed": tuple(dict.fromkeys(".".join(difference.path) for difference in counted)),
        "only_commands_changed": {difference.change for difference in counted} == {Change.COMMAND},
        "reworded": len(differences) - len(counted),
    }


def _ending(reply: Message) -> Termination | None:
    if reply.refused_fields:
        return Termination.REFUSED
    if reply.cut_off:
        return Termination.CUT_OFF
    return None if reply.calls or reply.content.strip() else Termination.EMPTY_REPLY
