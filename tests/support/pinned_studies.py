"""The verdicts and figures of the committed studies. `make pin-studies` writes them to tests/studies.json."""

import json
import tempfile

from tests.support.commands import PROJECT, run_process

PINS = PROJECT / "tests/studies.json"
FOLDERS = sorted(config.parent for config in PROJECT.glob("studies/*/config.yaml"))
# A study that ended with its baseline has no verdict.
STUDIES = [folder for folder in FOLDERS if len(list(folder.glob("*/manifest.json"))) > 1]


def figures_in(printed):
    """Return what is pinned of the JSON that `qagent compare` printed."""
    document = json.loads(printed)
    gates = document["gates"] | ({"control": document["control"]} if document["control"] else {})
    return {
        "ship": document["release"]["ship"],
        "family": document["family"],
        "findings": {f"{row['suite']} {row['candidate']}": row["kind"] for row in document["findings"]},
        "gates": {name: _of_gate(gate) for name, gate in gates.items()},
        "differences": {
            f"{row['suite']} {row['candidate']} {row['measure']}": _values(
                row, "difference low high p_adjusted"
            )
            for row in document["comparisons"]
        },
    }


def _of_gate(gate):
    checks = {
        f"{row['suite']} {row['name']}": _values(row, "verdict estimate bound") for row in gate["checks"]
    }
    return {"verdict": gate["verdict"], "tasks_needed": gate["tasks_needed"], "checks": checks}


def _values(row, keys):
    return [float(f"{row[key]:.6g}") if isinstance(row[key], float) else row[key] for key in keys.split()]


def flat(values, place=""):
    """Return one entry for each list or single value, so that a diff shows a line for each figure."""
    if not isinstance(values, dict):
        return {place: values}
    return {
        name: value
        for key, inner in values.items()
        for name, value in flat(inner, f"{place} {key}".strip()).items()
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        printed = {
            one.name: run_process("qagent", "compare", one, "--json", cwd=folder).stdout for one in STUDIES
        }
    pins = flat({name: figures_in(text) for name, text in printed.items()})
    lines = (f"{json.dumps(name)}: {json.dumps(value)}" for name, value in sorted(pins.items()))
    PINS.write_text("{\n" + ",\n".join(lines) + "\n}\n")
