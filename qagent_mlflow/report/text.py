"""Keeps untrusted text as text."""

import re

_MARKDOWN_SYNTAX = re.compile(r"([\\`*\[\]<>|&!~#]|(?<![^\W_])_|_(?![^\W_]))")


def printable(text: str) -> str:
    """Return the text as one line, with no escape sequence that a terminal would obey."""
    return "".join(character if character.isprintable() else " " for character in text)


def markdown_text(text: str) -> str:
    return _MARKDOWN_SYNTAX.sub(r"\\\1", printable(text))


def chart_text(text: str) -> str:
    """Shorten a chart's label, and keep Matplotlib from reading it as a formula."""
    return printable(text)[:80].replace("$", r"\$")


def cell_text(text: str) -> str:
    """Escape a CSV cell that a spreadsheet would take for a formula."""
    text = printable(text)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
