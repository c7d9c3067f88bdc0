"""A Kattis statement with its samples, as contestants see it. Models read LaTeX, so it is not converted."""

import re
from collections.abc import Iterator

from qagent_mlflow.errors import InputError
from qagent_mlflow.judge.formats.folder import Folder

_LARGEST_SAMPLE_BYTES = 2**16
_STATEMENT = re.compile(r"problem(?:\.([\w-]+))?\.(?:md|tex)")
# Authors keep notes on the solution in comments. In verbatim text and addresses, % is only a character.
_TEX_COMMENT = re.compile(
    r"(\\begin\{(verbatim|lstlisting)\}.*?\\end\{\2\}|\\verb\*?(\W).*?\3|\\(?:url|href)\{[^}]*\})"
    r"|\\begin\{comment\}.*?\\end\{comment\}|(\\.)|^[ \t]*%[^\n]*\n?|%[^\n]*",
    re.DOTALL | re.MULTILINE,
)
_MARKDOWN_COMMENT = re.compile(r"<!--.*?-->", re.DOTALL)
_TEX_INPUT = re.compile(r"\\(?:input|include)\{([^}]+)\}")
_SAMPLE_MARK = re.compile(r"\\(nextsample|remainingsamples)\b(\{\})?|\{\{(nextsample|remainingsamples)\}\}")


def read(folder: Folder, title: object, interactive: bool) -> str:
    """Return the statement, in English if there is a choice. It is empty if there is none, or only a PDF."""
    found = [
        (match[1] not in ("en", None), name)
        for home in ("statement", "problem_statement")
        for name in folder.children(home)
        if (match := _STATEMENT.fullmatch(name.partition("/")[2]))
    ]
    if not found:
        return ""
    _, name = min(found)
    text = _tex(folder, name, ()) if name.endswith(".tex") else _MARKDOWN_COMMENT.sub("", folder.text(name))
    text = _SAMPLE_MARK.sub("", text).strip()
    title = title.get("en") if isinstance(title, dict) else title
    if text and title and not re.search(r"\\problemname\{[^}]|\A# ", text):
        text = f"# {title}\n\n" + text.replace("\\problemname{}", "").lstrip()
    return text and "\n\n".join([text, *_samples(folder, interactive)])


def _tex(folder: Folder, name: str, within: tuple[str, ...]) -> str:
    if name in within:
        raise InputError(f"{folder.path / name} includes itself. Remove that \\input.")

    def included(match: re.Match[str]) -> str:
        path = f"{name.partition('/')[0]}/{match[1]}"
        return _tex(folder, path if folder.has(path) else f"{path}.tex", (*within, name))

    text = _TEX_COMMENT.sub(lambda match: match[1] or match[4] or "", folder.text(name))
    return _TEX_INPUT.sub(included, text)


def _samples(folder: Folder, interactive: bool) -> Iterator[str]:
    names = folder.walk("data/sample")
    # An interactive sample's .in is the interactor's secret, which a program never reads.
    endings = (".interaction",) if interactive else (".in", ".in.statement")
    bases = {name.removesuffix(ending) for name in names for ending in endings if name.endswith(ending)}
    parts = (
        {"interaction (< is read, > is written)": (".interaction",)}
        if interactive
        else {"input": (".in.statement", ".in"), "output": (".ans.statement", ".out", ".ans")}
    )
    for number, base in enumerate(sorted(bases), 1):
        for heading, choices in parts.items():
            name = next((base + ending for ending in choices if base + ending in names), base + choices[-1])
            fits = folder.blob(name).size <= _LARGEST_SAMPLE_BYTES
            shown = folder.text(name).rstrip("\n") if fits else "(too long to show)"
            yield f"## Sample {number} {heading}\n\n```text\n{shown}\n```"
