"""`?` and /help: the keys as they are bound, and the commands of this session."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from agent.text import one_line
from harness.session.interface import Command
from tui.dialogs.pager import Pager
from tui.keys import DEFAULTS
from tui.lines import Line, cells, fit, indented, paragraphs
from tui.transcript.viewport import Block

if TYPE_CHECKING:
    from tui.view import View

TYPED = [
    ("/", "A command"),
    ("@", "Attach a file; an image's path attaches the image"),
    ("!", "Run a command yourself; !! keeps it from the model"),
    ("ctrl+a e k u w y _", "Start, end, kill, yank and undo, as in readline"),
    ("mouse", "Drag to copy; click a call to expand it"),
]
WIDEST_NAME = 28


class _Table(Block):
    def __init__(self, title: str, rows: list[tuple[str, str]]) -> None:
        super().__init__()
        self._title, self._rows = title, rows

    @property
    def source(self) -> str:
        return "\n".join(" ".join(row) for row in self._rows)

    def render(self, width: int, expanded: bool) -> list[Line]:
        column = min(WIDEST_NAME, width // 3, max(cells(name) for name, _ in self._rows))
        lines: list[Line] = [[(f" {self._title}", "bold")]]
        for name, about in self._rows:
            apart = cells(name) > column
            lines += indented(paragraphs(name, width - 4, "accent"), [("   ", "")]) if apart else []
            label = [("   ", ""), *fit([("" if apart else name, "accent")], column), ("  ", "")]
            lines += indented(paragraphs(about, width - column - 6), label)
        return lines


def help_pager(view: View, commands: Iterable[Command]) -> Pager:
    keys = [(", ".join(view.keys.keys(action)), about) for action, (_, about) in DEFAULTS.items()]
    named = [
        (
            one_line(f"/{command.name} {command.usage}"),
            command.help + "".join(f" (/{name})" for name in command.aliases),
        )
        for command in commands
    ]
    return Pager(view, "Help", [_Table("Keys", [row for row in keys if row[0]] + TYPED), _Table("Commands", named)])
