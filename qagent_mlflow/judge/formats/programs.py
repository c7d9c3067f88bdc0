"""A problem's own checker or interactor, from its source files."""

from collections.abc import Mapping
from pathlib import PurePosixPath
from typing import Literal

from qagent_mlflow.judge.blob import Blob, TextBlob
from qagent_mlflow.judge.formats.folder import Folder
from qagent_mlflow.judge.problem import CustomProgram

Language = Literal["cpp", "c", "python"]

_LANGUAGES: dict[str, Language] = {
    **dict.fromkeys((".cpp", ".cc", ".cxx", ".c++", ".C"), "cpp"),
    ".c": "c",
    ".py": "python",
    ".py3": "python",
}
_ENTRY_POINTS = ("__main__", "main")


def custom_program(
    folder: Folder,
    where: str,
    files: Mapping[str, Blob],
    protocol: Literal["default", "testlib", "kattis"],
    language: Language | None = None,
) -> CustomProgram:
    sources = {name: found for name in files if (found := _LANGUAGES.get(PurePosixPath(name).suffix))}
    languages = set(sources.values())
    if len(languages) != 1:
        raise folder.unsupported(
            where,
            f"a checker or interactor made of {', '.join(files) or 'no files'}",
            "Write it in one of C++, C and Python 3",
        )
    language = language or languages.pop()
    files = {**files, **{name: TextBlob(files[name], unix_lines=False) for name in sources}}
    if language == "python":
        entry = next((name for name in sources if PurePosixPath(name).stem in _ENTRY_POINTS), None)
        if entry is None and len(sources) > 1:
            raise folder.unsupported(
                where, f"Python files with no entry point ({', '.join(sources)})", "Name one __main__.py"
            )
        entry = entry or next(iter(sources))
        with files[entry].open() as stream:
            first_line = stream.readline(200)
        if first_line.startswith(b"#!") and b"python2" in first_line:
            raise folder.unsupported(where, f"Python 2 in {entry}", "Port it to Python 3")
        files = {entry: files[entry], **files}
    return CustomProgram(files, language, protocol)
