"""Versions of the rules by which episodes are played. Runs that used different rules are not comparable.

Raise a part's version when a change to qagent could change the outcome of an episode that uses that part.
"""

from qagent_mlflow.manifest import Engine, Manifest, SuiteRun

CURRENT_VERSIONS = {"agreement": 1, "parser": 2, "submission": 2, "tool_errors": 2, "user": 2}
_SUBJECTS = {
    "agreement": "how a reply is compared with the recorded one",
    "parser": "how tool calls are read",
    "submission": "whether an agent with no final program is asked to submit one",
    "tool_errors": "whether a tool that raises on the model's arguments counts against the model",
    "user": "how the simulated user behaves",
}


def current_rules(suite: SuiteRun, engine: Engine) -> dict[str, int]:
    """Return the current version of each part that this suite uses on this engine."""
    has_tools = suite.environment.get("executor_calls") != "0" or suite.kind == "tools"
    used = {
        "agreement": suite.kind == "replay",
        "parser": has_tools and engine.tool_format == "native",
        "submission": has_tools and suite.kind == "coding",
        "tool_errors": "domain_file_hash" in suite.environment,
        # A model that plays the user shares the scripted user's reading of the agent. Solo mode has no user.
        "user": not (suite.user_simulator or "solo").startswith("solo"),
    }
    return {part: version for part, version in CURRENT_VERSIONS.items() if used[part]}


def rule_differences(first: Manifest, second: Manifest) -> list[str]:
    """Describe each part that the two runs played by different rules, in the suites that both have."""
    found = []
    for name in first.suites.keys() & second.suites.keys():
        ours, theirs = _rules(first, name), _rules(second, name)
        found += [
            f"in {name}, {_SUBJECTS.get(part, part)} ({part} version {ours[part]} against {theirs[part]})"
            for part in ours.keys() & theirs.keys()
            if ours[part] != theirs[part]
        ]
    return sorted(found)


def outdated_rules(manifest: Manifest) -> list[str]:
    """Describe each part that this release plays by other rules than the run did."""
    suites = {
        name: suite.model_copy(update={"rules": current_rules(suite, manifest.engine)})
        for name, suite in manifest.suites.items()
    }
    return rule_differences(manifest, manifest.model_copy(update={"suites": suites}))


def _rules(manifest: Manifest, name: str) -> dict[str, int]:
    suite, engine = manifest.suites[name], manifest.engine
    if suite.rules is not None:
        return {part: 1 for part in current_rules(suite, engine) if part == "tool_errors"} | suite.rules
    # The manifest is from before rules were recorded. A server's own parser was already that of version 2.
    # Only an in-process engine named a parser and had no settings.
    in_process = engine.tool_parser is not None and not engine.settings
    versions = {"parser": 1 if in_process else 2}
    return {part: versions.get(part, 1) for part in current_rules(suite, engine)}
