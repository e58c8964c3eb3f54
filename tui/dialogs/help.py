"""`?` and /help: the keys as they are bound, and the commands of this session."""

from collections.abc import Iterable

from agent.text import one_line
from harness.session.interface import Command
from tui.dialogs.pager import Pager
from tui.keys import DEFAULTS, Keymap
from tui.lines import Line, cells, fit, indented, paragraphs
from tui.transcript.viewport import Block

TYPED = [
    ("/", "A command"),
    ("@", "Attach a file; an image's path attaches the image"),
    ("!", "Run a shell command; with !! the model does not see it"),
    ("ctrl+a e k u w y _", "Start, end, kill, yank and undo, as in readline"),
    ("alt+z", "Redo"),
    ("mouse", "Drag or double-click to copy; click a call, an option or a key's hint"),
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


def help_pager(keymap: Keymap, commands: Iterable[Command]) -> Pager:
    keys = [(", ".join(keymap.keys(action)), about) for action, (_, about) in DEFAULTS.items()]
    named = [
        (
            one_line(f"/{command.name} {command.usage}"),
            command.help + "".join(f" (/{name})" for name in command.aliases),
        )
        for command in commands
    ]
    return Pager("Help", [_Table("Keys", [row for row in keys if row[0]] + TYPED), _Table("Commands", named)])
