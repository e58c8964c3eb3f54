"""Selected rows turned back into the text that they were laid out from."""

import re
from collections.abc import Iterable

from tui.lines import END, START, WAS_TAB, WRAP, Line, swallowed

WORD = re.compile(r"[\w~/@-]+(?:[.:]+[\w~/@-]+)*")  # a path or a dotted name is one word


def word_at(text: str, at: int) -> tuple[int, int]:
    return next((word.span() for word in WORD.finditer(text) if word.start() <= at < word.end()), (at, at))


def copied(rows: Iterable[tuple[Line, int, int]]) -> str:
    """Each row comes with the characters of it that are selected."""
    return "".join(_of_row(*row) for row in rows).strip("\n")


def _of_row(line: Line, start: int, end: int) -> str:
    taken, at = "", 0
    for text, style in line:
        if START[1] in style:
            taken = ""
        elif END[1] in style:
            return taken + "\n"
        elif WRAP in style:
            return taken + " " * swallowed(style) * (start <= at <= end)
        piece = text[max(0, start - at) : max(0, end - at)]
        taken += "\t" if piece and WAS_TAB in style else piece
        at += len(text)
    return taken.rstrip() + "\n"
