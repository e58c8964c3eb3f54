"""One file's two versions as hunks and rows. It draws nothing."""

import re
from itertools import zip_longest
from typing import Literal, NamedTuple

from harness.session.interface import FileDiff
from tools.diffs import LineMatcher

LINE = re.compile(r"[^\n]*\n|[^\n]+")  # `splitlines` would break at form feeds too


class DiffRow(NamedTuple):
    """`old` and `new` count lines from 0. A row that shows one side still names the line that it is compared with."""

    hunk: int
    shows: Literal["heading", "same", "old", "new", "both"]
    old: int | None = None
    new: int | None = None


class CommentPlace(NamedTuple):
    """A line that can be commented on."""

    path: str
    number: int
    sign: str
    text: str


class Comparison:
    def __init__(self, change: FileDiff) -> None:
        self.change = change
        self.old: list[str] = LINE.findall(change.old or "")
        self.new: list[str] = LINE.findall(change.new or "")
        self.hunks = list(LineMatcher(self.old, self.new).get_grouped_opcodes())

    def rows(self, *, paired: bool) -> list[DiffRow]:
        """A file with no lines to show still has a heading."""
        rows = []
        for number, hunk in enumerate(self.hunks):
            rows.append(DiffRow(number, "heading"))
            for tag, old_start, old_end, new_start, new_end in hunk:
                pairs = list(zip_longest(range(old_start, old_end), range(new_start, new_end)))
                if tag == "equal" or paired:
                    rows += [DiffRow(number, "same" if tag == "equal" else "both", *pair) for pair in pairs]
                else:
                    rows += [DiffRow(number, "old", *pair) for pair in pairs[: old_end - old_start]]
                    rows += [DiffRow(number, "new", *pair) for pair in pairs[: new_end - new_start]]
        return rows or [DiffRow(0, "heading")]

    def without(self, hunk: int) -> str | None:
        """The new text with that hunk taken back, or None if it is the file's only change."""
        if len(self.hunks) < 2:
            return None
        (_, old_start, _, new_start, _), (_, _, old_end, _, new_end) = self.hunks[hunk][0], self.hunks[hunk][-1]
        return "".join([*self.new[:new_start], *self.old[old_start:old_end], *self.new[new_end:]])

    def line_on_disk(self, row: DiffRow) -> int:
        """From 1. For a heading or a removed line, where its hunk first differs."""
        if row.new is not None or not self.hunks:
            return (row.new or 0) + 1
        return next(start for tag, _, _, start, _ in self.hunks[row.hunk] if tag != "equal") + 1

    def place(self, row: DiffRow) -> CommentPlace:
        path = self.change.path
        if row.old is not None and (row.shows == "old" or row.new is None):
            return CommentPlace(path, row.old + 1, "-", self.old[row.old].rstrip("\n"))
        if row.new is not None:
            return CommentPlace(path, row.new + 1, " " if row.shows == "same" else "+", self.new[row.new].rstrip("\n"))
        return CommentPlace(path, self.line_on_disk(row), "", "")
