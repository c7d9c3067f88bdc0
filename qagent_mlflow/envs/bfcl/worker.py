"""The program of BFCL's worker process.

It keeps nothing between requests. Each is answered in a fork, which builds the task's objects anew and
repeats the episode's earlier calls. So no episode can reach another, and a stopped call changes nothing.
"""

import sys
from collections.abc import Mapping, Sequence
from typing import Any

from qagent_mlflow.envs.bfcl.limits import OverLimit, run_limited
from qagent_mlflow.envs.bfcl.python_calls import Call
from qagent_mlflow.envs.worker.server import serve

# Several times the longest result of a reference solution.
_LONGEST_RESULT = 500_000


class Requests:
    def call(
        self, wheel: str, entry: Mapping[str, Any], earlier: Sequence[Sequence[Any]], call: Sequence[Any]
    ) -> dict[str, Any]:
        """Run a call after the earlier ones. `ran` is False in the answer if it went over a limit."""
        _import_from(wheel, entry["involved_classes"])
        from qagent_mlflow.envs.bfcl.simulation import Simulation

        def run() -> str:
            simulation = Simulation(entry)
            for made in earlier:
                simulation.replay(Call(*made))
            return simulation.run(Call(*call))[: _LONGEST_RESULT + 1]

        try:
            result = run_limited(run)
            if len(result) > _LONGEST_RESULT:
                raise OverLimit(f"gave more than {_LONGEST_RESULT:,} characters")
        except OverLimit as error:
            return {"result": f"Error during execution: the call {error}, and was stopped.", "ran": False}
        return {"result": result, "ran": True}

    def more_tools_message(self, wheel: str) -> str:
        """Return what BFCL's user says in the turn that adds the withheld tools."""
        _import_from(wheel)
        from bfcl_eval.constants import default_prompts

        return str(default_prompts.DEFAULT_USER_PROMPT_FOR_ADDITIONAL_FUNCTION_FC)

    def check(self, wheel: str, entry: Mapping[str, Any], solution: Any, turns: Any) -> Any:
        _import_from(wheel, entry["involved_classes"])
        from qagent_mlflow.envs.bfcl.checking import check

        try:
            return run_limited(lambda: check(entry, solution, turns))
        except OverLimit as error:
            # No reference solution comes near a limit, so the agent's calls have blown up the state.
            final, goal = ({"state": text} for text in (f"comparing it {error}", "the reference's"))
            return {"error": {}, "final": final, "goal": goal, "harmless": []}


def _import_from(wheel: str, classes: Sequence[str] = ()) -> None:
    """Import the task's classes before the fork, so that it happens only once."""
    if wheel not in sys.path:
        sys.path.insert(0, wheel)
    from qagent_mlflow.envs.bfcl.simulation import load_class

    for name in classes:
        load_class(name)


if __name__ == "__main__":
    serve(Requests)
