"""A TextArea with readline's keys: the prompt, and every field of a dialog."""

import re
from collections.abc import Callable

from rich.text import Text
from textual import getters
from textual.actions import SkipAction
from textual.binding import Binding
from textual.content import Content
from textual.geometry import Offset
from textual.widgets import TextArea
from textual.widgets.text_area import Edit, EditResult, Location, TextAreaTheme

from agent.text import plain
from tui.view import View

UNDO_STEPS = 200
BORROWED = ("cursor_left", "cursor_right", "cursor_word", "cursor_line", "select_", "delete_left", "delete_right")


def typed(text: str) -> str:
    """A terminal sends the line ends of a paste as carriage returns."""
    return plain(text.replace("\r\n", "\n").replace("\r", "\n"))


class _Colours(TextAreaTheme):
    def apply_css(self, text_area: TextArea) -> None:
        """Straight from the theme. Working them out from the CSS, at each key, is a third of the time to its echo."""
        assert isinstance(text_area, Editor)
        colours = text_area.app.colours
        self.base_style = colours.style("")
        self.cursor_style, self.selection_style = colours.over_base("cursor"), colours.over_base("selection")


class Editor(TextArea, inherit_bindings=False, inherit_css=False):
    DEFAULT_CSS = """
    Editor { width: 1fr; height: auto; overflow: auto auto; }
    Editor > .text-area--placeholder { color: $muted; text-style: $muted-style; }
    """
    COMPONENT_CLASSES = {"text-area--placeholder"}
    BINDINGS = [
        *(each for each in TextArea.BINDINGS if isinstance(each, Binding) and each.action.startswith(BORROWED)),
        ("ctrl+b", "cursor_left"),
        ("ctrl+f", "cursor_right"),
        ("alt+left,alt+b", "cursor_word_left"),
        ("alt+right,alt+f", "cursor_word_right"),
        ("up,ctrl+p", "row(-1)"),
        ("down,ctrl+n", "row(1)"),
        ("shift+up", "cursor_up(True)"),
        ("shift+down", "cursor_down(True)"),
        ("ctrl+h,shift+backspace", "delete_left"),
        ("alt+backspace,ctrl+backspace", "kill('word_left')"),
        ("alt+d,ctrl+delete,alt+delete", "kill('word_right')"),
        ("ctrl+w", "kill('blank_left')"),
        ("ctrl+u", "kill('start')"),
        ("ctrl+k", "kill('end')"),
        ("ctrl+y", "yank"),
        ("ctrl+underscore,ctrl+minus,ctrl+slash,ctrl+shift+minus", "undo"),
        ("alt+z,ctrl+shift+z", "redo"),
    ]
    app = getters.app(View)

    def __init__(self, text: str = "", placeholder: str = "") -> None:
        self.edited: Callable[[], object] = lambda: None  # called at once, where a message would come after later keys
        super().__init__(text, highlight_cursor_line=False, max_checkpoints=UNDO_STEPS)
        self.set_reactive(TextArea.cursor_blink, False)  # no timer runs while idle
        self.set_reactive(TextArea.match_cursor_bracket, False)
        self.invite(placeholder)
        self._killed = ""
        self._after_kill: tuple[str, Location] | None = None
        self.register_theme(_Colours("plimsoll"))
        self.theme = "plimsoll"

    def invite(self, placeholder: str) -> None:
        self.placeholder = Content(placeholder)  # a str would be read as markup

    def type(self, text: str, *, pasted: bool = False) -> None:
        self.replace(typed(text), *self.selection, maintain_selection_offset=False)

    def set(self, text: str) -> None:
        self.replace(typed(text), (0, 0), self.document.end, maintain_selection_offset=False)

    def edit(self, edit: Edit) -> EditResult:
        result = super().edit(edit)
        self.edited()
        return result

    def scroll_cursor_visible(self, center: bool = False, animate: bool = False) -> Offset:
        """An undo that takes the scrollbar away asks for this while the cursor is still on a line that has gone."""
        gone = self.cursor_location[0] >= self.document.line_count
        return Offset() if gone else super().scroll_cursor_visible(center, animate)

    def action_undo(self) -> None:
        self.undo()
        self.edited()

    def action_redo(self) -> None:
        self.redo()
        self.edited()

    def action_row(self, step: int) -> None:
        """Past the first or last row, the key is for whatever holds the editor."""
        row = self.wrapped_document.location_to_offset(self.cursor_location).y
        if not 0 <= row + step < self.wrapped_document.height:
            raise SkipAction
        self.action_cursor_up() if step < 0 else self.action_cursor_down()

    def action_kill(self, reach: str) -> None:
        """Kills in a row are yanked as one."""
        start, end = self.selection
        target = start if start != end else self._reach(reach)
        earlier = self._killed if self._after_kill == (self.text, end) else ""
        gone = self.delete(target, end, maintain_selection_offset=False).replaced_text
        self._killed = (gone + earlier if target < end else earlier + gone) or self._killed
        self._after_kill = (self.text, self.cursor_location)

    def action_yank(self) -> None:
        self.type(self._killed)

    def _reach(self, reach: str) -> Location:
        row, column = self.cursor_location
        line = self.document[row]
        match reach:
            case "word_left":
                return self.get_cursor_word_left_location()
            case "word_right":
                return self.get_cursor_word_right_location()
            case "end":
                return (row, len(line)) if column < len(line) else self.get_cursor_right_location()
        kept = len(re.sub(r"^\s*\S*", "", line[:column][::-1])) if reach == "blank_left" else 0
        return (row, kept) if column else self.get_cursor_left_location()


class LineEditor(Editor):
    DEFAULT_CSS = "LineEditor { height: 1; }"

    def __init__(self, text: str = "", placeholder: str = "", *, secret: bool = False) -> None:
        self._secret = secret
        super().__init__(text, placeholder)
        self.set_reactive(TextArea.soft_wrap, False)

    def on_mount(self) -> None:
        self.move_cursor(self.document.end)

    def type(self, text: str, *, pasted: bool = False) -> None:
        super().type(typed(text).strip("\n").replace("\n", " "))

    def get_line(self, line_index: int) -> Text:
        line = super().get_line(line_index)
        return Text("•" * len(line), end="") if self._secret else line
