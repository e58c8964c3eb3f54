"""One line of text."""

from collections.abc import Callable

from textual.app import ComposeResult

from tui.lines import indented, paragraphs
from tui.widgets.dialog import Dialog, key_row, title_row
from tui.widgets.editor import LineEditor
from tui.widgets.lists import Marked
from tui.widgets.surface import Surface


class Field(Dialog[str]):
    BINDINGS = [("enter", "accept")]

    def __init__(
        self,
        title: str,
        about: str = "",
        *,
        text: str = "",
        example: str = "",
        secret: bool = False,
        check: Callable[[str], None] = lambda text: None,
    ) -> None:
        """If `check` raises a UserError, the text stays to be corrected."""
        super().__init__()
        self._title, self._about, self._check = title, about, check
        self.first = self._editor = LineEditor(text, example, secret=secret)

    def compose(self) -> ComposeResult:
        yield title_row(self._title)
        if self._about:
            yield Surface(lambda width: indented(paragraphs(self._about, width - 2, "muted"), [(" ", "")]))
        yield Marked("▸", self._editor)
        yield key_row(("enter", "accept"), ("esc", "back"))

    def action_accept(self) -> None:
        self._check(text := self._editor.text.strip())
        self.finish(text)
