"""Reads the calls that BFCL stores as Python text, such as `mv('a', destination='b')`. Nothing is run."""

import ast
from typing import Any, NamedTuple


class Call(NamedTuple):
    name: str
    keywords: dict[str, Any]
    positional: tuple[Any, ...] = ()


def parse_call(text: str) -> Call:
    """Raises ValueError unless the text is one call whose arguments are all literals."""
    try:
        node = ast.parse(text.strip(), mode="eval").body
        if not isinstance(node, ast.Call):
            raise ValueError("not a call")
        keywords = {given.arg or "**": ast.literal_eval(given.value) for given in node.keywords}
        return Call(ast.unparse(node.func), keywords, tuple(map(ast.literal_eval, node.args)))
    except (SyntaxError, TypeError, MemoryError, RecursionError) as error:
        raise ValueError(str(error)) from None
