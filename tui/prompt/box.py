"""The prompt: an editor with folded pastes, history and a menu of completions."""

import re
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

from rich.text import Text
from textual.actions import SkipAction
from textual.widgets.text_area import Edit, EditResult, Location

from agent.figures import counted
from tui.lines import Line, cells, clip, fit
from tui.prompt.history import PromptHistory
from tui.prompt.vim import Vim
from tui.widgets.editor import Editor, typed
from tui.widgets.lists import EntryList

FOLDED_LINES = 10  # a longer paste would push the transcript off a small screen
FOLDED_CHARACTERS = 1_500
MENU_ROWS = 8
FOLD = re.compile(r"\[paste \d+: [\d,]+ \w+\]")


class Completion(NamedTuple):
    start: int  # it replaces the text from here to the cursor
    text: str
    label: str
    detail: str = ""
    runs: bool = False  # Enter may send it as it is


class Menu(EntryList[Completion]):
    DEFAULT_CSS = "Menu { display: none; }"

    def __init__(self, selected: Callable[[Completion], object]) -> None:
        super().__init__([], self._row, selected)
        self._column = 0

    def offer(self, completions: list[Completion]) -> None:
        if completions != self.entries:
            self._column = max((cells(each.label) for each in completions), default=0)
            self.styles.height = min(MENU_ROWS, len(completions))  # `auto` would lay out the screen at every key
            self.show(completions)
            self.display = bool(completions)

    def _row(self, choice: Completion, width: int) -> list[Line]:
        column = min(width // 3, self._column) + 2
        label = [(choice.label, "")]
        return [[*fit(clip(label, column - 2), column), (choice.detail, "muted")] if choice.detail else label]


class PromptBox(Editor):
    DEFAULT_CSS = "PromptBox { max-height: 33vh; } PromptBox.under-a-dialog { max-height: 2; }"

    def __init__(self, menu: Menu) -> None:
        self._folds: dict[str, str] = {}  # by the label that stands for each
        super().__init__()
        self.menu, self.sent = menu, PromptHistory(None)
        self.complete: Callable[[str], list[Completion]] = lambda before_cursor: []
        self._completing = False  # only typing opens the menu, so Enter after a paste or a recall always sends
        self._recalled = -1
        self._draft = ""
        self.vim: Vim | None = None

    @property
    def message(self) -> str:
        return FOLD.sub(lambda label: self._folds.get(label[0], label[0]), self.text)

    @property
    def has_folds(self) -> bool:
        return any(label in self.text for label in self._folds)

    def set(self, text: str) -> None:
        super().set(text)
        self._recalled = -1

    def give_back(self, texts: list[str]) -> None:
        """Put messages ahead of whatever is being typed."""
        if texts:
            self.set("\n\n".join(filter(None, [*texts, self.text])))

    def type(self, text: str, *, pasted: bool = False) -> None:
        text, self.app.last_input = typed(text), time.monotonic()
        lines = text.rstrip("\n").count("\n") + 1
        if pasted and (lines > FOLDED_LINES or len(text) > FOLDED_CHARACTERS):
            size = counted(lines, "line") if lines > 1 else counted(len(text), "character")
            self._folds[label := f"[paste {len(self._folds) + 1}: {size}]"] = text
            text = label
        super().type(text)
        self._completing = not pasted
        self.refresh_menu()

    def action_delete_left(self) -> None:
        super().action_delete_left()
        self._completing = True
        self.refresh_menu()

    def edit(self, edit: Edit) -> EditResult:
        """A folded paste goes as a whole, and nothing is typed into its label."""
        top, bottom = edit.top, edit.bottom
        for start, end in (*self._labels(top[0]), *self._labels(bottom[0])):
            if start < top < end:
                top = end if edit.top == edit.bottom else start
            if start < bottom < end:
                bottom = end
        return super().edit(Edit(edit.text, top, bottom, edit.maintain_selection_offset))

    def get_line(self, line_index: int) -> Text:
        line = super().get_line(line_index)
        for start, end in self._labels(line_index):
            line.stylize(self.app.colours.over_base("accent"), start[1], end[1])
        return line

    def check_consume_key(self, key: str, character: str | None = None) -> bool:
        """The screen may bind a character, such as `?`, for when the prompt is empty."""
        return False

    def continue_line(self) -> bool:
        """Turn a backslash that was just typed into a new line."""
        if continues := self._completing and self._before_cursor.endswith("\\"):
            self.replace("\n", self.get_cursor_left_location(), self.cursor_location, maintain_selection_offset=False)
        return continues

    def action_row(self, step: int) -> None:
        if self.menu.entries:
            self.menu.highlighted = ((self.menu.highlighted or 0) + step) % len(self.menu.entries)
            return
        try:
            super().action_row(step)
        except SkipAction:
            self._recall(self._recalled - step)

    def watch_selection(self) -> None:
        """Any edit or move closes the menu. Typing then opens it again, before anything is drawn."""
        if self.is_mounted:
            self._completing = False
            self.call_next(lambda: None if self._completing else self.refresh_menu())

    def refresh_menu(self) -> None:
        self.menu.offer(self.complete(self._before_cursor) if self._completing else [])

    def close_menu(self) -> None:
        self._completing = False
        self.refresh_menu()

    @property
    def choice(self) -> Completion | None:
        return self.menu.chosen if self._completing else None

    def accept(self, choice: Completion) -> None:
        row, column = self.cursor_location
        start = (row, column - (len(self._before_cursor) - choice.start))
        self.replace(choice.text + " ", start, (row, column), maintain_selection_offset=False)
        self.close_menu()

    @property
    def _before_cursor(self) -> str:
        return self.get_text_range((0, 0), self.cursor_location)

    def _labels(self, row: int) -> Iterator[tuple[Location, Location]]:
        for label in FOLD.finditer(self.document[row]) if self._folds and row < self.document.line_count else ():
            if label[0] in self._folds:
                yield (row, label.start()), (row, label.end())

    def _recall(self, number: int) -> None:
        if not -1 <= number < len(self.sent.entries):
            return
        if self._recalled < 0:
            self._draft = self.text
        older = number > self._recalled
        self.set(self.sent.entries[number] if number >= 0 else self._draft)
        self._recalled = number
        if older and "\n" in self.text:
            self.move_cursor((0, 0))  # so that the next Up goes on to the message before
