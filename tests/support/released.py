"""Compares what an earlier release stored with what it loads as today."""


def without_new_keys(now, then):
    if isinstance(then, dict):
        return {key: without_new_keys(now[key], value) for key, value in then.items()}
    return list(map(without_new_keys, now, then)) if isinstance(then, list) else now
