"""Every upgrade of stored data. Each function takes what any release wrote, and returns today's form.

They run as the data is loaded, on plain JSON values, and never change a file. Other code sees only
today's form, in which a fact may be missing.
"""

import json
from collections.abc import Mapping
from typing import Any

Json = dict[str, Any]

# Sweeps wrote these into configs for their child processes. A child now gets its arm instead.
_PRIVATE_CONFIG_KEYS = (
    "baseline_dtype",
    "baseline_label",
    "drop_unlikely",
    "pause_likely",
    "role",
    "sampling_seed",
    "seen_scenarios",
    "sweep_policy_hash",
    "traffic_sample",
)
# Manifests held only the hash of their policy. This one was the default's.
_DEFAULT_POLICY_HASH = "76bb1c3e0db3aa7436aa4976cda8705617d24de43c2ae09b772f4ac875c37bf8"
_UNQUANTIZED_CACHES = (None, "auto", "bfloat16", "float16", "float32")


def upgrade_episode(episode: Json) -> Json:
    """An episode was scored even if a gateway had answered for the model, with no text and no tokens."""
    messages = episode.get("messages")
    if (
        episode.get("reward") is None
        or not isinstance(messages, list)
        or not any(map(_had_no_model, messages))
    ):
        return episode
    return episode | {
        "reward": None,
        "termination": "setup_fault",
        "fault": "no model ran: the reply is empty, and counts no prompt tokens",
        "final_fault": True,
        "as_first_scored": {key: episode.get(key) for key in ("reward", "termination")},
    }


def upgrade_manifest(manifest: Json, stored_name: str = "") -> Json:
    """`stored_name` is the name of the run's folder or MLflow run."""
    engine, suites, weights = manifest.get("engine"), manifest.get("suites"), manifest.get("weights")
    # Validation says what is wrong with a manifest of another shape.
    if not (isinstance(engine, dict) and isinstance(suites, dict) and isinstance(weights, dict)):
        return manifest
    if not all(isinstance(suite, dict) for suite in suites.values()):
        return manifest
    changes: Json = {
        "suites": {name: suite | {"rules": _rules(suite, engine)} for name, suite in suites.items()}
    }
    # Ollama was known only by the owner that it gives its models.
    if engine.get("name") == "library":
        changes["engine"] = engine | {"name": "ollama"}
    if "role" not in manifest:
        label = weights.get("precision")
        changes["role"] = {f"{label}+repair": "repair", f"{label}+control": "repair_control"}.get(stored_name)
    if manifest.get("stopped_early") and not manifest.get("stop_kind"):
        changes["stop_kind"] = _stop_kind(str(manifest["stopped_early"]))
    if manifest.get("sweep_policy_hash") == _DEFAULT_POLICY_HASH and not manifest.get("policy"):
        changes["policy"] = {"name": "the default policy", "settings": {}}
    return manifest | changes


def upgrade_stack(stack: Json) -> Json:
    if not isinstance(stack.get("manifest"), dict):
        return stack
    return stack | {"manifest": upgrade_manifest(stack["manifest"])}


def upgrade_config(config: Json) -> Json:
    return {key: value for key, value in config.items() if key not in _PRIVATE_CONFIG_KEYS}


def traffic_sample_in(config: Mapping[str, Any]) -> str | None:
    """Return the path of a replay's sample from its stored config. The manifest has that path now."""
    return config.get("traffic_sample")


def upgrade_policy(policy: Json) -> Json:
    """A coding section could name failure causes, which coding suites never had."""
    coding = policy.get("coding")
    if not isinstance(coding, dict):
        return policy
    kept = dict(coding)
    for key, rules in coding.items():
        if isinstance(rules, dict):
            kept[key] = {name: amount for name, amount in rules.items() if not name.startswith("failure/")}
    return policy | {"coding": kept}


def upgrade_policy_meaning(meaning: Json) -> Json:
    """A gate's policy.json left out the switches that were as in policy schema 1.

    That schema credited no improvements, but it lacked the checks that a credit could have spared.
    """
    return {"allow_identical": True, "credit_improvements": "version" not in meaning} | meaning


def upgrade_version_tags(tags: dict[str, str]) -> dict[str, str]:
    """The first release described how a version was served in one tag only."""
    if "qagent.backend" in tags or "qagent.serving" not in tags:
        return tags
    engine = json.loads(tags["qagent.serving"])
    added = {"qagent.backend": "endpoint" if engine.get("served_model") else engine["backend"]}
    if engine.get("kv_cache_dtype") not in _UNQUANTIZED_CACHES:
        added["qagent.kv_cache"] = engine["kv_cache_dtype"]
    if engine.get("chat_template_hash"):
        added["qagent.chat_template_hash"] = engine["chat_template_hash"]
    return tags | added


def _had_no_model(message: Any) -> bool:
    if not isinstance(message, dict) or message.get("prompt_tokens") != 0 or message.get("cut_off"):
        return False
    # The store's copy of a private reply has no text, whatever the model wrote.
    if isinstance(message.get("replayed"), dict):
        return bool(message["replayed"].get("ending") == "empty_reply")
    said = str(message.get("content") or "").strip() or message.get("calls") or message.get("reasoning")
    return message.get("role") == "assistant" and not said


def _rules(suite: Json, engine: Json) -> Any:
    """Fill in the version of each part that the suite used before the part had a version."""
    environment = suite.get("environment") or {}
    unversioned = {"tool_errors": 1} if "domain_file_hash" in environment else {}
    if (stored := suite.get("rules")) is not None:
        return unversioned | stored if isinstance(stored, dict) else stored
    has_tools = environment.get("executor_calls") != "0" or suite.get("kind") == "tools"
    if has_tools and engine.get("tool_format") == "native":
        # A server's parser was already that of version 2. Only an in-process engine had no settings.
        is_in_process = engine.get("tool_parser") is not None and not engine.get("settings")
        unversioned["parser"] = 1 if is_in_process else 2
    if has_tools and suite.get("kind") == "coding":
        unversioned["submission"] = 1
    if not str(suite.get("user_simulator") or "solo").startswith("solo"):
        unversioned["user"] = 1
    return unversioned


def _stop_kind(sentence: str) -> str:
    if sentence.startswith("It is likely to pass"):
        return "paused"
    return "unlikely_to_pass" if "it is unlikely to pass" in sentence else "sure_to_fail"
