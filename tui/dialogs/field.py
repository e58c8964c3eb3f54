"""One line of text."""

from collections.abc import Callable

from tui.dialog import Dialog, dismisses
from tui.keys import Press
from tui.lines import Line, hints, indented, paragraphs, rule
from tui.prompt.editor import Editor


class Field(Dialog[str]):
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
        self._editor = Editor(text, placeholder=example, single_line=True, secret=secret)

    def draw(self, width: int, height: int) -> list[Line]:
        return [
            rule(width, [(self._title, "accent bold")], style="accent"),
            *(indented(paragraphs(self._about, width - 2, "muted"), [(" ", "")]) if self._about else []),
            [(" ▸ ", "accent bold"), *self._editor.draw(width - 4)[0]],
            hints(width, ("enter", "accept"), ("esc", "back")),
        ]

    def key(self, press: Press) -> None:
        if dismisses(press):
            self.finish()
        elif press.key == "enter":
            self._check(text := self._editor.text.strip())
            self.finish(text)
        else:
            self._editor.key(press)

    def paste(self, text: str) -> bool:
        self._editor.insert(text)
        return True
