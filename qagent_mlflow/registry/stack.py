"""A stack is all that is needed to serve a model again as it was evaluated. Each version stores its own."""

import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Literal

from pydantic import Field, JsonValue

from qagent_mlflow.config.fields import PerArm
from qagent_mlflow.config.loading import load_config, validated
from qagent_mlflow.config.options import ArmSettings, Config
from qagent_mlflow.episode import Record, parse_record
from qagent_mlflow.errors import InputError
from qagent_mlflow.io.hashing import content_hash
from qagent_mlflow.io.output_folder import CONFIG_FILE
from qagent_mlflow.io.text import read_text
from qagent_mlflow.manifest import Manifest
from qagent_mlflow.migrations import upgrade_stack
from qagent_mlflow.plan.entries import listed_precisions, settings_of
from qagent_mlflow.precision.spec import Precision

STACK_FILE = "stack.json"
# The folder of a version's MLflow model that holds weights which were uploaded.
CHECKPOINT_FOLDER = "checkpoint"
# These say where the weights came from and how they were made or reached, which is done with.
_NOT_SERVED = {"model", "revision", "quantize", "base_url", "api_key_variable"}
_LARGEST_TEMPLATE = 2**20


class TemplateFile(Record):
    """A chat template that the engine's arguments named, in place of the checkpoint's own."""

    path: str
    text: str


class Stack(Record):
    schema_version: Literal[1] = Field(1, alias="schema")
    manifest: Manifest
    # The precision's name, such as `bf16-kvfp8`. A config's mapping may have given the run another label.
    precision: str
    # The engine's options that were not at their defaults, by their names in a config file.
    settings: dict[str, JsonValue] = Field(default_factory=dict)
    baseline_dtype: str | None = None
    template_file: TemplateFile | None = None

    def arm_settings(self, folder: Path, **changes: object) -> ArmSettings:
        """Return the settings that start this stack. Its template file is written into `folder`."""
        text = json.dumps(self.settings)
        if template := self.template_file:
            path = folder / "chat_template.jinja"
            path.write_text(template.text, encoding="utf-8")
            text = text.replace(json.dumps(template.path)[1:-1], json.dumps(str(path))[1:-1])
        engine, manifest = self.manifest.engine, self.manifest
        # What qagent chose by itself for the evaluation must not be chosen anew, perhaps otherwise.
        chosen = {
            "backend": engine.backend,
            "context_length": engine.context_length,
            "tool_format": engine.tool_format,
            "seed": manifest.seed,
            **manifest.sampling.model_dump(include={"temperature", "top_p", "top_k", "thinking"}),
        }
        return validated(ArmSettings, json.loads(text) | chosen | changes, "the version's settings")


def stack_of_run(manifest: Manifest, run_id: str) -> Stack:
    """Describe a run's stack from its manifest and from the config that its MLflow run holds."""
    from qagent_mlflow.tracking.download import read_artifact

    config = read_artifact(run_id, CONFIG_FILE, load_config) or Config()
    listed, label = listed_precisions(config), manifest.weights.precision or "served"
    precision = next((entry for entry in listed if entry.label == label), Precision(label))
    settings = settings_of(config, precision).model_dump(
        mode="json", include=ArmSettings.names_with(PerArm) - _NOT_SERVED, exclude_defaults=True
    )
    return Stack(
        manifest=manifest,
        precision=precision.name,
        settings=settings,
        baseline_dtype=manifest.baseline_dtype or (listed[0].dtype if listed else None),
        template_file=_template_file(settings, manifest.engine.chat_template_hash),
    )


def read_stack(path: Path) -> Stack:
    return parse_record(Stack, read_text(path, "stack file"), str(path), upgrade_stack)


def _template_file(settings: JsonValue, template_hash: str | None) -> TemplateFile | None:
    """Find the evaluated template among the files that the settings name. No other file is taken along."""
    for word in _words(settings):
        path = Path(word.partition("=")[2] if word.startswith("-") else word)
        with suppress(InputError, OSError):
            if path.is_absolute() and path.is_file():
                text = read_text(path, "chat template", _LARGEST_TEMPLATE)
                if content_hash(text) == template_hash:
                    return TemplateFile(path=str(path), text=text)
    return None


def _words(value: JsonValue) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _words(item)
