"""The prompt: an editor with folded pastes, history and a menu of completions."""

from collections.abc import Callable
from typing import NamedTuple

from tui.keys import Press
from tui.lines import Line, cells, clip, counted, fit, indented, styled
from tui.prompt.editor import Editor, typed
from tui.prompt.history import PromptHistory

FOLDED_LINES = 10  # a longer paste would push the transcript off a small screen
FOLDED_CHARACTERS = 1_500
FIRST_FOLD = 0x10F000  # a folded paste is one private-use character, so that it moves and is deleted as a whole
MENU_ROWS = 8


class Completion(NamedTuple):
    start: int  # it replaces the text from here to the cursor
    text: str
    label: str
    detail: str = ""
    runs: bool = False  # Enter may send it as it is


class PromptBox:
    def __init__(self) -> None:
        self.editor = Editor()
        self.history = PromptHistory(None)
        self.complete: Callable[[str], list[Completion]] = lambda before_cursor: []
        self.menu: list[Completion] = []
        self._chosen = 0
        self._completing = False  # only typing opens the menu, so Enter after a paste or a recall always sends
        self._folds: dict[int, str] = {}
        self._recalled = -1
        self._draft = ""

    @property
    def text(self) -> str:
        return self.editor.text.translate(self._folds)

    @property
    def has_folds(self) -> bool:
        return any(chr(code) in self.editor.text for code in self._folds)

    @property
    def choice(self) -> Completion | None:
        return self.menu[self._chosen] if self.menu else None

    def set(self, text: str) -> None:
        self.editor.set(typed(text))
        self._recalled = -1
        self.close_menu()

    def give_back(self, texts: list[str]) -> None:
        """Put messages ahead of whatever is being typed."""
        if texts:
            self.set("\n\n".join(filter(None, [*texts, self.editor.text])))

    def paste(self, text: str) -> None:
        text = typed(text)
        lines = text.rstrip("\n").count("\n") + 1
        if lines > FOLDED_LINES or len(text) > FOLDED_CHARACTERS:
            code = FIRST_FOLD + len(self._folds)
            self._folds[code] = text
            size = counted(lines, "line") if lines > 1 else counted(len(text), "character")
            self.editor.labels[code] = f"[pasted {size}]"
            text = chr(code)
        self.editor.insert(text)
        self.close_menu()

    def continue_line(self) -> bool:
        """Turn a backslash that was just typed into a new line."""
        at = self.editor.cursor
        if continues := self._completing and self.editor.text[:at].endswith("\\"):
            self.editor.replace(at - 1, at, "\n")
        return continues

    def key(self, press: Press) -> None:
        step = {"up": -1, "ctrl+p": -1, "down": 1, "ctrl+n": 1}.get(press.key)
        if step and self.menu:
            self._chosen = (self._chosen + step) % len(self.menu)
        elif self.editor.key(press):
            self._completing = bool(press.text) or press.key == "backspace"
            self._chosen = 0
            self.refresh_menu()
        elif step:
            self._recall(self._recalled - step)

    def refresh_menu(self) -> None:
        self.menu = self.complete(self.editor.text[: self.editor.cursor]) if self._completing else []
        self._chosen = min(self._chosen, max(0, len(self.menu) - 1))

    def close_menu(self) -> None:
        self.menu, self._chosen, self._completing = [], 0, False

    def accept(self, choice: Completion) -> None:
        self.editor.replace(choice.start, self.editor.cursor, choice.text + " ")
        self.close_menu()

    def draw(self, width: int, height: int, *, focused: bool) -> list[Line]:
        mark = (" $ ", "warn bold") if self.editor.text.startswith("!") else (" › ", "accent bold")
        return indented(self.editor.draw(width - 4, height, focused=focused), [mark if focused else (" › ", "muted")])

    def draw_menu(self, width: int, height: int) -> list[Line]:
        height = min(height, MENU_ROWS)
        top = max(0, self._chosen - height + 1)
        shown = self.menu[top : top + height]
        column = min(width // 3, max((cells(choice.label) for choice in self.menu), default=0)) + 2
        lines = []
        for number, choice in enumerate(shown, top):
            chosen = number == self._chosen
            label = [(choice.label, "accent bold" if chosen else "")]
            line = [
                (" ▸ " if chosen else "   ", "accent"),
                *(fit(clip(label, column - 2), column) if choice.detail else label),
            ]
            line = fit([*line, (choice.detail, "muted")], width)
            lines.append(styled(line, "surface") if chosen else line)
        return lines

    def _recall(self, number: int) -> None:
        if not -1 <= number < len(self.history.entries):
            return
        if self._recalled < 0:
            self._draft = self.editor.text
        older = number > self._recalled
        self.set(self.history.entries[number] if number >= 0 else self._draft)
        self._recalled = number
        if older and "\n" in self.editor.text:
            self.editor.cursor = 0  # so that the next Up goes on to the message before
