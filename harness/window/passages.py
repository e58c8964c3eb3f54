"""Stretches of files inside a result that is not a single read: what a command printed, or several definitions."""

import itertools

from msgspec.structs import replace

from agent.tool import Output, Page
from harness.log.entries import FileView, Item, Span
from harness.settings.schema import Budgets
from tools.paging import MARKER_CHARACTERS


def as_read(output: Output, budgets: Budgets) -> Page | None:
    """The page that `read` would give, if the output is one stretch of a file and nothing else."""
    if not (output.printed and output.printed.alone and (page := output.printed.passage)):
        return None
    if output.head or output.foot or output.is_error:
        return None
    sizes = itertools.accumulate(len(line.encode()) + 1 for line in page.lines)
    count = max(1, min(budgets.read_lines, sum(size <= budgets.read_bytes for size in sizes)))
    if len("\n".join(page.lines[count:])) <= MARKER_CHARACTERS + len(page.name):
        return page
    return replace(page, lines=page.lines[:count], more=True, wanted_last=page.first + len(page.lines) - 1)


def printed_view(output: Output, text: str) -> FileView | None:
    """The stretch of a file that a command printed, if all of it is in the `text` that reached the model."""
    if not (output.printed and (page := output.printed.passage)):
        return None
    at = f"\n{text}\n".find("\n".join(["", *page.lines]).rstrip("\n") + "\n")
    if at < 0:
        return None
    start = text.count("\n", 0, at)
    rows = zip(text.split("\n")[start:], page.lines, strict=False)
    count = sum(1 for _ in itertools.takewhile(lambda pair: pair[0] == pair[1], rows))  # blank lines at the end go
    return FileView(page.path, page.name, page.first, (Span(start, count),), page.total, page.hash)


def longest_view(parts: list[Item]) -> FileView:
    """An item has one view, so this stands for pages that are joined line after line. None of them holds a stub."""
    views, row = [], 0
    for part in parts:
        assert part.view
        views.append(replace(part.view, spans=tuple(Span(row + span.start, span.count) for span in part.view.spans)))
        row += part.message.text.count("\n") + 1
    return max(views, key=lambda view: view.count)
