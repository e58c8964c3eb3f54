"""One file's two versions as hunks and rows, and comments on its lines. It draws nothing."""

import bisect
import re
from collections.abc import Iterator, Mapping
from itertools import pairwise, takewhile, zip_longest
from typing import Literal, NamedTuple

from harness.session.interface import FileDiff
from tools.diffs import LineMatcher

LINE = re.compile(r"[^\n]*\n|[^\n]+")  # `splitlines` would break at form feeds too
ALIKE = 0.5  # lines that share less than this are no edit of each other, and marks on them would be noise
MOST_PAIRS = 20_000  # in one changed stretch, which take about 20 ms to compare
COMPARED = 200  # characters of a line, which tell as much as the whole
QUOTED_CHARACTERS = 200  # enough to find the line again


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


def review_message(comments: Mapping[CommentPlace, str]) -> str:
    parts = ["I reviewed the changes. Please address these comments."]
    for place, comment in sorted(comments.items()):
        where = f"{place.path}, removed line {place.number}" if place.sign == "-" else f"{place.path}:{place.number}"
        quote = f"> {place.text.strip()[:QUOTED_CHARACTERS]}\n" if place.text.strip() else ""
        parts.append(f"{where}\n{quote}{comment}")
    return "\n\n".join(parts)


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
                olds, news = range(old_start, old_end), range(new_start, new_end)
                pairs = list(self._paired(olds, news) if tag == "replace" else zip_longest(olds, news))
                if tag == "equal" or paired:
                    rows += [DiffRow(number, "same" if tag == "equal" else "both", *pair) for pair in pairs]
                else:
                    rows += [DiffRow(number, "old", *pair) for pair in pairs if pair[0] is not None]
                    rows += [DiffRow(number, "new", *pair) for pair in pairs if pair[1] is not None]
        return rows or [DiffRow(0, "heading")]

    def _paired(self, olds: range, news: range) -> Iterator[tuple[int | None, int | None]]:
        """The most alike first, where that keeps both sides in order. The lines between those pair as they come."""
        from rapidfuzz import fuzz

        scores = sorted(
            (-fuzz.ratio(self.old[old].strip()[:COMPARED], self.new[new].strip()[:COMPARED]), old, new)
            for old in (olds if 1 < len(olds) * len(news) <= MOST_PAIRS else ())
            for new in news
        )
        chosen = [(olds.start - 1, news.start - 1), (olds.stop, news.stop)]
        for _, old, new in takewhile(lambda score: -score[0] >= ALIKE * 100, scores):
            at = bisect.bisect(chosen, (old, new))
            if chosen[at - 1][0] < old < chosen[at][0] and chosen[at - 1][1] < new < chosen[at][1]:
                chosen.insert(at, (old, new))
        for (old, new), after in pairwise(chosen):
            yield from zip_longest(range(old + 1, after[0]), range(new + 1, after[1]))
            yield from [after] * (after[0] in olds)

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
