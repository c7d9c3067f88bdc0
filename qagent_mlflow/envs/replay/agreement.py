"""Compares the model's reply with the recorded reply to the same history."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from qagent_mlflow.agent.calls import missed_calls
from qagent_mlflow.agent.protocols import Tool
from qagent_mlflow.envs.replay.arguments import ArgumentComparison, Marks, is_marked, unmatched
from qagent_mlflow.envs.replay.grounding import ungrounded_ids
from qagent_mlflow.episode import Message, Replayed, Termination, ToolCall
from qagent_mlflow.io.hashing import content_hash

# Tools' names are not private, so a recorded name that is no tool's is replaced.
OTHER_TOOL = "other"
_TOOL_NAME = re.compile(r"[\w.-]{1,64}")


@dataclass(frozen=True)
class Decision:
    """One point of a conversation at which the agent replied."""

    recorded: Message
    tools: Mapping[str, Tool]
    marks: Marks
    # All that the model is shown, in lower case.
    history: str

    def judge(self, reply: Message | None) -> Replayed:
        """`reply` is None if the history did not fit in the model's context."""
        names = dict.fromkeys(map(self._public_name, self.recorded.calls))
        found = Replayed(recorded=self.recorded, recorded_tools=tuple(names))
        if reply is None:
            return found.model_copy(update={"ending": Termination.CONTEXT_OVERFLOW})
        written = [reply.content, reply.reasoning, [[call.name, call.arguments] for call in reply.calls]]
        facts = {
            "ending": _ending(reply),
            "ungrounded": tuple(each for call in reply.calls for each in self._ungrounded(call)),
            "digest": content_hash([self.history, written])[:16] if any(written) else "",
        }
        # The cut is the failure, and it is not counted again as a disagreement.
        if reply.cut_off:
            return found.model_copy(update=facts)
        if not self._has_whole_recording():
            is_sound = not (facts["ending"] or any(call.error for call in reply.calls))
            return found.model_copy(update=facts | {"agrees": is_sound})
        return found.model_copy(update=facts | self._agreement(reply))

    def _agreement(self, reply: Message) -> dict[str, object]:
        """An empty reply is neither a call nor a message, so it agrees with nothing."""
        recorded, calls = self.recorded.calls, reply.calls
        if not recorded:
            return dict.fromkeys(("same_action", "agrees"), not (calls or _ending(reply)))
        same_tool = Counter(call.name for call in calls) == Counter(call.name for call in recorded)
        changed = self._changed(recorded, calls) if same_tool else []
        same_arguments = same_tool and not changed
        is_valid = not any(call.error for call in calls) or any(call.error for call in recorded)
        return {
            "same_action": bool(calls),
            "same_tool": same_tool,
            "same_arguments": same_arguments,
            "changed": tuple(changed),
            "agrees": same_arguments and is_valid,
        }

    def _changed(self, recorded: Sequence[ToolCall], calls: Sequence[ToolCall]) -> list[str]:
        """The calls of one reply may come in any order."""
        found = []
        for name in dict.fromkeys(call.name for call in recorded):
            ours, theirs = ([call for call in each if call.name == name] for each in (recorded, calls))
            for pair in unmatched(ours, theirs, self._changed_in):
                found += self._changed_in(*pair)
        return list(dict.fromkeys(found))

    def _changed_in(self, recorded: ToolCall, call: ToolCall) -> list[str]:
        tool = self.tools.get(name := recorded.name or "")
        comparison = ArgumentComparison(tool.parameters if tool else {}, self.marks, self.history)
        return comparison.changed(name, recorded.arguments, call.arguments)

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


def _ending(reply: Message) -> Termination | None:
    if reply.cut_off:
        return Termination.CUT_OFF
    return None if reply.calls or reply.content.strip() else Termination.EMPTY_REPLY
