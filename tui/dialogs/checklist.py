"""The rows of a question that can each be left out, such as the files of an undo."""

from collections.abc import Sequence

from agent.text import one_line, visible
from harness.events import Option
from tui.lines import Line, spread
from tui.widgets.lists import EntryList


class Checklist(EntryList[Option], can_focus=True):
    BINDINGS = [("space", "select"), ("a", "all")]

    def __init__(self, rows: Sequence[Option]) -> None:
        super().__init__(rows, self._row, self._toggle)
        self.left_out = {row.key for row in rows if row.kind == "no"}
        self.display = bool(rows)

    def summary(self, width: int) -> list[Line]:
        total = len(self.entries)
        return [[(f"   {total - len(self.left_out):,} of {total:,} included", "muted")]] if total else []

    def action_all(self) -> None:
        self.left_out = set() if self.left_out else {row.key for row in self.entries}
        self.redraw()

    def _toggle(self, row: Option) -> None:
        self.left_out ^= {row.key}
        self.redraw()

    def _row(self, row: Option, width: int) -> list[Line]:
        out = row.key in self.left_out
        label = [
            ("[ ] ", "muted") if out else ("[x] ", "accent"),
            (one_line(visible(row.label), width), "muted" if out else ""),
        ]
        return [spread(label, [(one_line(row.detail, width // 2), "muted")], min(width, 110))]
