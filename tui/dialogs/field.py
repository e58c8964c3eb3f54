"""One line of text."""

from collections.abc import Callable

from textual.app import ComposeResult

from tui.lines import indented, paragraphs
from tui.widgets.dialog import Dialog, key_row, title_row
from tui.widgets.editor import LineEditor
from tui.widgets.lists import Marked
from tui.widgets.surface import Surface


class Field(Dialog[str]):
    BINDINGS = [("enter", "accept"), ("ctrl+o", "copy_link")]

    def __init__(
        self,
        title: str,
        about: str = "",
        *,
        text: str = "",
        example: str = "",
        secret: bool = False,
        link: str = "",
        check: Callable[[str], None] = lambda text: None,
    ) -> None:
        """If `check` raises a UserError, the text stays to be corrected."""
        super().__init__()
        self._title, self._about, self._check, self._link = title, about, check, link
        self.first = self._editor = LineEditor(text, example, secret=secret)

    def compose(self) -> ComposeResult:
        yield title_row(self._title)
        if self._about:
            yield Surface(lambda width: indented(paragraphs(self._about, width - 2, "muted"), [(" ", "")]))
        yield Marked("▸", self._editor)
        yield key_row(("enter", "accept"), *([("ctrl+o", "copy the link")] if self._link else []), ("esc", "back"))

    def action_copy_link(self) -> None:
        if self._link:
            self.app.copy(self._link)

    def action_accept(self) -> None:
        self._check(text := self._editor.text.strip())
        self.finish(text)
