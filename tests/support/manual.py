"""Reads the examples in the manual's pages."""

import re

from tests.support.server import says, turn_of


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def command_lines(page):
    lines = (line for block in blocks(page, "sh") for line in block.replace("\\\n", "").splitlines())
    return [line for line in lines if line.strip() and not line.startswith("#")]


def files_in(page):
    """The files that a page tells its reader to write: each is a block after a line with only its name."""
    return dict(re.findall(r"^`([\w.]+)`:\n\n```\w+\n(.*?)```", page.read_text(), re.DOTALL | re.MULTILINE))


def librarian(body):
    """A script that solves the tasks of the guide to your own tools."""
    title, book = ("Emma", "B1") if "Emma" in body["messages"][1]["content"] else ("Ulysses", "B2")
    heard = re.search(
        r"C-\d+", " ".join(each["content"] for each in body["messages"] if each["role"] == "user")
    )
    outcome = (
        "Renewed. It is due on June 30." if book == "B1" else "Sorry, it is reserved, and due on 9 June."
    )
    replies = [
        says("Could you give me your card number?"),
        says(None, ("find_book", {"title": title})),
        says(None, ("renew", {"book_id": book, "card": heard[0] if heard else ""})),
        says(outcome),
        says("Goodbye."),
    ]
    return replies[min(turn_of(body), 4)]
