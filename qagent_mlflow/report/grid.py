"""A table of text, for a terminal and for Markdown."""

from collections.abc import Sequence
from dataclasses import dataclass

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from qagent_mlflow.report.text import markdown_text, printable

# Logs of a pipeline have no width, and rich would fold them at 80.
_PIPED_WIDTH = 140


@dataclass(frozen=True)
class Row:
    cells: Sequence[str]
    strong: bool = False


@dataclass(frozen=True)
class Grid:
    headings: Sequence[str]
    rows: Sequence[Row]


def console() -> Console:
    found = Console(highlight=False)
    return found if found.is_terminal else Console(highlight=False, width=_PIPED_WIDTH)


def say(text: str, style: str = "") -> None:
    console().print(Text(printable(text), style), soft_wrap=True)


def print_grid(grid: Grid) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for column, heading in enumerate(grid.headings):
        table.add_column(Text(printable(heading)), justify="right" if column else "left", overflow="fold")
    for row in grid.rows:
        table.add_row(*(Text(printable(cell)) for cell in row.cells), style="bold" if row.strong else None)
    console().print(table)


def markdown_grid(grid: Grid) -> list[str]:
    """Return the table's lines in Markdown, after an empty line."""
    lines = [[*map(markdown_text, grid.headings)], ["---", *["---:"] * (len(grid.headings) - 1)]]
    for row in grid.rows:
        first, *others = map(markdown_text, row.cells)
        lines.append([f"**{first}**" if row.strong else first, *others])
    return ["", *(f"| {' | '.join(cells)} |" for cells in lines)]
