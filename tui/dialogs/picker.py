"""One entry of a list, found by typing."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from agent.text import one_line
from tui.dialog import ChoiceList, Dialog, dismisses
from tui.keys import Press
from tui.lines import Line, cells, fit, hints, rule

T = TypeVar("T")
ROWS = 10


class Picker(Dialog[T]):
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
        self._title, self._describe, self._preview = title, describe, preview
        self._choices = ChoiceList(entries, lambda entry: " ".join(describe(entry)))
        self._choices.move(at)
        self._column = max((cells(describe(entry)[0][:100]) for entry in entries), default=0) + 3

    def draw(self, width: int, height: int) -> list[Line]:
        return [
            rule(width, [(self._title, "accent bold")], style="accent"),
            self._choices.filter_line(width),
            *self._choices.draw(width, min(ROWS, height - 3), self._row),
            hints(width, ("↑↓", "move"), ("enter", "choose"), ("esc", "close")),
        ]

    def _row(self, entry: T, width: int) -> Line:
        label, detail = (one_line(text, width) for text in self._describe(entry))
        return [*fit([(label, "")], min(self._column, width // 2)), (detail, "muted")] if detail else [(label, "")]

    def key(self, press: Press) -> None:
        if dismisses(press):
            self.finish()
        elif press.key == "enter":
            self.finish(self._choices.chosen)
        else:
            self._choices.move(press.action == "history")
            self._choices.key(press)
            if (chosen := self._choices.chosen) is not None:
                self._preview(chosen)

    def paste(self, text: str) -> bool:
        self._choices.paste(text)
        return True
