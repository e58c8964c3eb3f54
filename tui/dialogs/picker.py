"""One entry of a list, found by typing."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from textual.app import ComposeResult
from textual.binding import Binding

from agent.text import one_line
from tui.lines import Line, cells, fit
from tui.widgets.dialog import Dialog, key_row, title_row
from tui.widgets.lists import MOVES, EntryList, Filter

T = TypeVar("T")


class Picker(Dialog[T]):
    DEFAULT_CSS = "Picker EntryList { max-height: 10; }"
    BINDINGS = [*MOVES, Binding("ctrl+r", "move(1)", id="history"), ("enter", "choose")]

    def __init__(
        self,
        title: str,
        entries: Sequence[T],
        describe: Callable[[T], tuple[str, str]],
        *,
        at: int = 0,
        preview: Callable[[T], None] = lambda entry: None,
    ) -> None:
        """`describe` gives an entry's label and detail."""
        super().__init__()
        self._title, self._describe = title, describe
        self._column = max((cells(describe(entry)[0][:100]) for entry in entries), default=0) + 3
        self._choices = EntryList(entries, self._row, self.finish)
        self._choices.highlighted, self._choices.moved = at, preview
        self._filter = Filter(self._choices, lambda entry: " ".join(describe(entry)))
        self.first = self._filter.field

    def compose(self) -> ComposeResult:
        yield from (title_row(self._title), self._filter, self._choices)
        yield key_row(("↑↓", "move"), ("enter", "choose"), ("esc", "close"))

    def _row(self, entry: T, width: int) -> list[Line]:
        label, detail = (one_line(text, width) for text in self._describe(entry))
        return [[*fit([(label, "")], min(self._column, width // 2)), (detail, "muted")] if detail else [(label, "")]]

    def action_move(self, rows: int) -> None:
        self._choices.move(rows)

    def action_choose(self) -> None:
        self.finish(self._choices.chosen)

    def page(self, pages: int) -> bool:
        self._choices.move(pages * self._choices.size.height)
        return True
