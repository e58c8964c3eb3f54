"""What the rows of a comparison look like. Heights are known without highlighting anything."""

import difflib
import re
from collections.abc import Mapping
from itertools import accumulate, zip_longest

from agent.text import one_line, visible
from harness.session.interface import FileDiff
from tui.lines import TAB, Line, breaks, cells, fit, indented, marked, paragraphs, rule, spread, styled, width_of, wrap
from tui.review.comparison import ALIKE, CommentPlace, Comparison, DiffRow
from tui.transcript.code import SIDES, counts, highlight

GUTTER = 8
LONGEST_LINE = 2_000  # characters; the rest of a minified line would fill screens
TOKEN = re.compile(r"\w+|\s+|.")
MOST_TOKENS = 300  # difflib is quadratic


def changed_words(text: str, other: str) -> list[tuple[int, int]]:
    """The stretches of `text` that `other` lacks."""
    ours, theirs = TOKEN.findall(text), TOKEN.findall(other)
    if max(len(ours), len(theirs)) > MOST_TOKENS:
        return []
    matcher = difflib.SequenceMatcher(None, ours, theirs, autojunk=False)
    starts = list(accumulate(map(len, ours), initial=0))
    changed = [(starts[first], starts[end]) for tag, first, end, _, _ in matcher.get_opcodes() if tag != "equal"]
    return changed if matcher.ratio() >= ALIKE else []


def file_row(change: FileDiff, commented: bool, width: int) -> Line:
    """A path that is too long loses its start, since the name is at the end."""
    state = ("A ", "good") if change.old is None else ("D ", "bad") if change.new is None else ("M ", "muted")
    right = [(" ✎" if commented else "", "warn")]
    right += [(" ignored", "muted")] if change.generated else counts(change.added, change.removed)
    path, room = one_line(visible(change.path), 1000), max(2, width - 3 - width_of(right))
    return spread([state, (path if cells(path) <= room else "…" + path[1 - room :], "")], right, width)


class RowPainter:
    def __init__(self, comparison: Comparison, comments: Mapping[CommentPlace, str], *, paired: bool) -> None:
        self._comparison, self._comments, self.paired = comparison, comments, paired

    def height(self, row: DiffRow, width: int) -> int:
        sides = self._sides(row)
        room = width // max(1, len(sides)) - GUTTER - 1
        wrapped = (len(breaks(self._text(sign, at), room)) for sign, at, _ in sides if at is not None)
        return max(wrapped, default=1) + len(self._comment(row, width))

    def lines(self, row: DiffRow, width: int) -> list[Line]:
        if not (sides := self._sides(row)):
            return [self._heading(row.hunk, width), *self._comment(row, width)]
        share = width // len(sides)
        columns = [self._side(*side, share) for side in sides]
        lines = [[span for piece in pieces for span in fit(piece or [], share)] for pieces in zip_longest(*columns)]
        return lines + self._comment(row, width)

    def _sides(self, row: DiffRow) -> list[tuple[str, int | None, int | None]]:
        """For each column its sign, its line, and the line on the other side."""
        if row.shows == "same":
            return [(" ", row.new, row.old), (" ", row.new, row.new)][not self.paired :]
        old, new = ("-", row.old, row.new), ("+", row.new, row.old)
        return {"old": [old], "new": [new], "both": [old, new]}.get(row.shows, [])

    def _text(self, sign: str, at: int) -> str:
        line = (self._comparison.old if sign == "-" else self._comparison.new)[at]
        text = visible(line[:LONGEST_LINE].removesuffix("\n")).expandtabs(TAB)
        if len(line) > LONGEST_LINE:
            return f"{text} … {len(line) - LONGEST_LINE:,} more characters"
        return text if line.endswith("\n") or sign == " " else f"{text}  (no line end)"

    def _side(self, sign: str, at: int | None, other: int | None, width: int) -> list[Line]:
        if at is None:
            return []
        text, (colour, ground) = self._text(sign, at), SIDES[sign]
        code = styled(highlight(text, self._comparison.change.path.rpartition(".")[2], growing=True)[0], ground)
        if ground and other is not None:
            for start, end in changed_words(text, self._text("+" if sign == "-" else "-", other)):
                code = marked(code, start, end, f"{ground}-word")
        number = other if sign == " " and other is not None else at
        gutter = [(f"{number + 1:>5} ", f"muted {ground}"), (f"{sign} ", f"{colour} {ground}")]
        rows = indented(wrap(code, width - GUTTER - 1), gutter, [(" " * GUTTER, ground)])
        return [fit(row, width - 1, ground) for row in rows]

    def _heading(self, hunk: int, width: int) -> Line:
        change, hunks = self._comparison.change, self._comparison.hunks
        about = f"hunk {hunk + 1} of {len(hunks)}" if hunks else one_line(change.note) or "no line differs"
        return rule(width, [(about, "muted")])

    def _comment(self, row: DiffRow, width: int) -> list[Line]:
        comment = self._comments and self._comments.get(self._comparison.place(row))
        return indented(paragraphs(comment, width - GUTTER, "warn"), [("✎ ".rjust(GUTTER), "warn")]) if comment else []
