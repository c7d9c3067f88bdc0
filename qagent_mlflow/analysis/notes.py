"""What a reader must know about a run or a verdict, as data. report/notes.py puts each note into words."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Note:
    # Empty if the note is about whole runs.
    suite: str = ""
