"""One file's diff, as a list with a cursor on a line."""

from collections.abc import Callable, Mapping

from harness.session.interface import FileDiff
from tui.review.comparison import CommentPlace, Comparison, DiffRow
from tui.review.rows import RowPainter
from tui.widgets.lists import EntryList

PAIRED_FROM = 120  # columns, which leave about 50 for the code on each side


class FileDiffView(EntryList[DiffRow], can_focus=True):
    DEFAULT_CSS = "FileDiffView { height: 1fr; scrollbar-gutter: stable; }"
    BINDINGS = [("k", "move(-1)"), ("j", "move(1)"), ("space", "page_down"), ("g", "first"), ("G", "last")]

    def __init__(self, comments: Mapping[CommentPlace, str], selected: Callable[[DiffRow], object]) -> None:
        super().__init__([], lambda row, width: [], selected, clicks_twice=True)
        self._comments = comments
        self.comparison: Comparison | None = None
        self.wants_pairs: bool | None = None  # None leaves it to the width
        self._paired = False

    def load(self, change: FileDiff | None) -> None:
        """The cursor keeps its hunk if it is the same file."""
        same = change and self.comparison and change.path == self.comparison.change.path
        self.comparison = Comparison(change) if change else None
        self._list(self.chosen.hunk if same and self.chosen else 0)

    def switch_sides(self) -> None:
        self.wants_pairs = not self._paired
        self.on_resize()

    def on_resize(self) -> None:
        if self._paired != self._should_pair:
            self._list(self.chosen.hunk if self.chosen else 0)

    def go_to_hunk(self, hunk: int) -> bool:
        """With the cursor on its first change. False if there is no such hunk."""
        rows = [(at, row) for at, row in enumerate(self.entries) if row.hunk == hunk]
        if rows:
            self.highlighted = rows[0][0]
            self.scroll_to_highlight(top=True)
            self.highlighted = next((at for at, row in rows if row.shows not in ("heading", "same")), rows[0][0])
        return bool(rows)

    @property
    def _should_pair(self) -> bool:
        two_sided = bool(self.comparison and self.comparison.old and self.comparison.new)
        return two_sided and (self.size.width >= PAIRED_FROM if self.wants_pairs is None else self.wants_pairs)

    def _list(self, hunk: int) -> None:
        self._paired = self._should_pair
        if not self.comparison:
            return self.show([])
        painter = RowPainter(self.comparison, self._comments, paired=self._paired)
        self.draw, self.height_of = painter.lines, painter.height
        self.show(rows := self.comparison.rows(paired=self._paired))
        self.go_to_hunk(min(hunk, rows[-1].hunk))
        return None
