"""What every dialog is, and the list that most of them hold."""

import asyncio
from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

from tui.keys import Press
from tui.lines import Line, fit, spread, styled
from tui.prompt.editor import Editor
from tui.transcript.viewport import Viewport

T = TypeVar("T")
Entry = TypeVar("Entry")
STEPS = {"up": -1, "ctrl+p": -1, "down": 1, "ctrl+n": 1}
PAGES = {"pageup": -1, "pagedown": 1}


class Dialog(Generic[T]):
    """Await `view.show(dialog)` for its result, which is None if it was dismissed."""

    full = False  # it takes the whole screen; otherwise it sits just above the prompt
    viewport: Viewport | None = None  # where the mouse selects, under a title row

    def __init__(self) -> None:
        self.result: asyncio.Future[T | None] = asyncio.get_running_loop().create_future()

    def finish(self, result: T | None = None) -> None:
        if not self.result.done():
            self.result.set_result(result)

    def draw(self, width: int, height: int) -> list[Line]:
        raise NotImplementedError

    def has_keys(self) -> bool:
        return True

    def takes(self, press: Press) -> bool:
        """A key that it does not take goes to what is under it."""
        return True

    def key(self, press: Press) -> None:
        raise NotImplementedError

    def paste(self, text: str) -> bool:
        return True

    def scroll(self, rows: int) -> bool:
        return False


def dismisses(press: Press) -> bool:
    return press.key in ("escape", "ctrl+c")


class ChoiceList(Generic[T]):
    """A list with a cursor, narrowed to the entries that hold every word of a filter."""

    def __init__(self, entries: Sequence[T], text: Callable[[T], str], placeholder: str = "type to filter") -> None:
        self.filter = Editor(placeholder=placeholder, single_line=True)
        self.at = self._top = 0
        self._text, self._height = text, 10
        self.replace(entries)

    @property
    def chosen(self) -> T | None:
        return self.shown[self.at] if self.shown else None

    def replace(self, entries: Sequence[T]) -> None:
        self.entries = entries
        words = self.filter.text.lower().split()
        self.shown = [entry for entry in entries if all(word in self._text(entry).lower() for word in words)]
        self.move(0)

    def move(self, rows: int) -> None:
        self.at = max(0, min(self.at + rows, len(self.shown) - 1))

    def navigate(self, press: Press) -> bool:
        rows = STEPS.get(press.key) or PAGES.get(press.key, 0) * self._height
        self.move(rows)
        return bool(rows)

    def key(self, press: Press) -> None:
        before = self.filter.text
        if not self.navigate(press) and self.filter.key(press) and self.filter.text != before:
            self.at = 0
            self.replace(self.entries)

    def paste(self, text: str) -> None:
        self.filter.insert(text)
        self.replace(self.entries)

    def filter_line(self, width: int) -> Line:
        count = [(f"{len(self.shown)} of {len(self.entries)} ", "muted")]
        return spread([(" / ", "accent"), *self.filter.draw(max(10, width - 20))[0]], count, width)

    def draw(self, width: int, height: int, row: Callable[[T, int], Line], *, active: bool = True) -> list[Line]:
        self._height = height = max(1, height)
        self._top = max(0, self.at - height + 1, min(self._top, self.at, len(self.shown) - height))
        lines = []
        for number, entry in enumerate(self.shown[self._top : self._top + height], self._top):
            chosen = active and number == self.at
            line = fit([(" ▸ " if chosen else "   ", "accent bold"), *row(entry, width - 4)], width)
            lines.append(styled(line, "surface") if chosen else line)
        return lines or [[("   Nothing matches." if self.entries else "   There is nothing here yet.", "muted")]]


class ListScreen(Dialog[T], Generic[T, Entry]):
    """A whole screen around one list: a paste goes to its filter, and the wheel moves its cursor."""

    full = True

    def __init__(self, choices: ChoiceList[Entry]) -> None:
        super().__init__()
        self._choices = choices

    def paste(self, text: str) -> bool:
        self._choices.paste(text)
        return True

    def scroll(self, rows: int) -> bool:
        self._choices.move(rows)
        return True
