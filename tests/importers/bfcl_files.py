"""Writes made-up runs in the layout of BFCL's own runner."""

import json


def step(content, *results, decoded=None):
    """One reply's log. A reply with no results is one that BFCL could not decode."""
    note = {"role": "handler_log", "content": "Decoded." if results else "Error decoding."}
    if results:
        note["model_response_decoded"] = decoded or ["call()"] * len(results)
    return [
        {"role": "assistant", "content": content},
        note,
        *({"role": "tool", "content": r} for r in results),
    ]


def called(name, result="None", **arguments):
    return step([{name: json.dumps(arguments)}], result)


def files(*names):
    entries = ", ".join(f"{name!r}: <<File: {name}, Content: a, b>>" for name in names)
    return {"long_context": False, "root": f"<Directory: home, Parent: None, Contents: {{{entries}}}>"}


def result(task, *steps):
    """A task of one turn, which starts with the file old.txt."""
    steps = [*(steps or [called("touch", file_name="new.txt")]), step("Done.")]
    state = [{"role": "state_info", "class_name": "GorillaFileSystem", "content": files("old.txt")}]
    turn = {"begin_of_turn_query": [{"role": "user", "content": "Make new.txt."}]}
    return {
        "id": f"multi_turn_{task}",
        "result": [[each[0]["content"] for each in steps]],
        "input_token_count": [[100] * len(steps)],
        "output_token_count": [[7] * len(steps)],
        "latency": [[0.5] * len(steps)],
        "inference_log": [state, turn | {f"step_{n}": each for n, each in enumerate(steps)}, state],
    }


def crashed(task, error):
    return {"id": f"multi_turn_{task}", "result": f"Error during inference: {error}", "traceback": ""}


def rejection(row, kind="force_terminated", solution="touch(file_name='new.txt')", **details):
    error = {"error_type": f"multi_turn:{kind}", "error_message": "GorillaFileSystem does not match."}
    question = [[{"role": "user", "content": "Make new.txt."}]]
    return {
        "id": row["id"],
        "valid": False,
        "error": error | {"details": details, "execution_result": [{}]},
        "prompt": {"id": row["id"], "question": question, "initial_config": {}, "involved_classes": []},
        "model_result_raw": row["result"],
        "possible_answer": [[solution]],
    }


def wrong_state(row, *names):
    states = {
        "model_instance_state": files(*names),
        "ground_truth_instance_state": files("old.txt", "new.txt"),
    }
    return rejection(row, "instance_state_mismatch", differences={}, **states)


def save(folder, results, rejections=(), set_name="base", model="org_model"):
    """Return the result file and the score file."""
    totals = {"correct_count": len(results) - len(rejections), "total_count": len(results)}
    paths = []
    for role, rows in (("result", results), ("score", [totals, *rejections])):
        paths.append(folder / role / model / "multi_turn" / f"BFCL_v4_multi_turn_{set_name}_{role}.json")
        paths[-1].parent.mkdir(parents=True, exist_ok=True)
        paths[-1].write_text("".join(json.dumps(row) + "\n" for row in rows))
    return paths
