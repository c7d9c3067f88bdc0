"""Finds the program in a model's reply.

A Markdown parser would not do: models open a fence after prose, and close it on a line of code.
"""

import re
import textwrap
from collections.abc import Iterator

_LABELS = {
    "python": {"python", "python3", "py", "py3", "pypy", "pypy3"},
    "cpp": {"cpp", "c++", "cc", "cxx", "cpp17", "c++17"},
}
_FENCE = re.compile(r"`{3,}|~{3,}")
_LABEL = re.compile(r"[A-Za-z][\w+#-]*")


def extract_program(text: str, language: str = "python") -> str | None:
    """Return the last closed block labelled with the language, else the last with no label, else None."""
    labels = _LABELS.get(language, {language})
    labelled = unlabelled = None
    for label, code in _closed_blocks(text):
        if code.strip() and label in labels:
            labelled = code
        elif code.strip() and not label:
            unlabelled = code
    program = labelled or unlabelled
    if program is None:
        return None
    # dedent also empties lines of spaces, even within strings, so it is kept for code that needs it.
    indented = program.lstrip("\n")[0] in " \t"
    return (textwrap.dedent(program) if indented else program).strip("\n").rstrip()


def _closed_blocks(text: str) -> Iterator[tuple[str, str]]:
    fence = label = ""
    code: list[str] = []
    for line in text.replace("\r\n", "\n").split("\n"):
        if not fence:
            if opening := _opening(line):
                fence, label, rest = opening
                code = []
                if rest.endswith(fence):
                    yield label, rest.rstrip(fence[0])
                    fence = ""
        elif line.lstrip().startswith(fence):
            rest = line.strip().lstrip(fence[0])
            if _LABEL.fullmatch(rest):
                # The model gave up on a block without closing it, and began another.
                label, code = rest.lower(), []
            else:
                yield label, "\n".join(code)
                fence = ""
        elif fence[0] == "`" and line.rstrip().endswith(fence):
            yield label, "\n".join([*code, line.rstrip().rstrip("`")])
            fence = ""
        else:
            code.append(line)


def _opening(line: str) -> tuple[str, str, str] | None:
    """Return a code fence, its label and the rest of the line, if the line opens a code block."""
    if not (fence := _FENCE.search(line)):
        return None
    info = line[fence.end() :].strip()
    label = found[0] if (found := _LABEL.match(info)) else ""
    rest = info[len(label) :]
    whole_block = rest.endswith(fence[0])
    if whole_block and not (label and rest[0].isspace()):
        return None
    if not whole_block and fence[0] in rest:
        return None
    # After prose, a fence is more often talked about than opened.
    if line[: fence.start()].strip() and not (
        whole_block or (label and line.rstrip().endswith(fence[0] + label))
    ):
        return None
    return fence[0], label.lower(), rest.lstrip()
