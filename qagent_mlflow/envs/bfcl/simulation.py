"""One task's objects, such as a file system and a mailbox, with the calls that a model can make on them."""

import copy
import importlib
import inspect
import json
from collections.abc import Mapping
from typing import Any

from bfcl_eval.constants.executable_backend_config import CLASS_FILE_PATH_MAPPING, STATELESS_CLASSES

from qagent_mlflow.envs.bfcl.limits import restart_clock
from qagent_mlflow.envs.bfcl.python_calls import Call


def load_class(name: str) -> Any:
    return getattr(importlib.import_module(CLASS_FILE_PATH_MAPPING[name]), name)


class Simulation:
    def __init__(self, entry: Mapping[str, Any]) -> None:
        self.objects = {name: _build(name, entry) for name in entry["involved_classes"]}
        self._tools = {
            name: method
            for instance in self.objects.values()
            for name, method in inspect.getmembers(instance, inspect.ismethod)
            if not name.startswith("_")
        }

    def run(self, call: Call) -> str:
        """Return a call's result in the words of BFCL's own runner, which its checker compares."""
        restart_clock()
        if call.name not in self._tools:
            return f"Error during execution: name {call.name!r} is not defined"
        try:
            # The objects keep what they are given, and may change it later.
            return _as_text(self._tools[call.name](*call.positional, **copy.deepcopy(call.keywords)))
        except MemoryError:
            raise
        except Exception as error:
            return f"Error during execution: {error}"

    def replay(self, call: Call) -> None:
        """Repeat an earlier call for its effect on the state. The slow calculator has no state."""
        method = self._tools.get(call.name)
        if method and type(method.__self__).__name__ not in STATELESS_CLASSES:
            self.run(call)

    def state(self) -> dict[str, Any]:
        """Return each object's public attributes, as BFCL's result files record them."""
        return {
            name: {key: as_json(value) for key, value in vars(instance).items() if not key.startswith("_")}
            for name, instance in self.objects.items()
        }


def as_json(value: object) -> Any:
    if isinstance(value, dict):
        return {str(key): as_json(item) for key, item in value.items()}
    if isinstance(value, list):
        return [as_json(item) for item in value]
    return value if isinstance(value, str | int | float | None) else str(value)


def _build(name: str, entry: Mapping[str, Any]) -> Any:
    built = load_class(name)()
    if name not in STATELESS_CLASSES:
        config = copy.deepcopy(entry["initial_config"].get(name, {}))
        built._load_scenario(config, long_context="long_context" in entry["id"])
    # Loading links some of the module's constants into the state, where a call could change them for all.
    return copy.deepcopy(built)


def _as_text(result: object) -> str:
    try:
        return json.dumps(result) if isinstance(result, dict) else str(result)
    except TypeError:
        return str(result)
