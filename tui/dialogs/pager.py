"""A text, a stored output of any size, or a subagent's transcript, on the whole screen."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from agent.text import one_line, settled, visible
from tui.dialog import PAGES, STEPS, Dialog, dismisses
from tui.dialogs.search import FindBar
from tui.keys import Press
from tui.lines import Line, hints, indented, paragraphs, rule
from tui.transcript.blocks import TextBlock
from tui.transcript.viewport import Block, Viewport

if TYPE_CHECKING:
    from tui.view import View

CHUNK_BYTES = 32_768  # laid out within a frame or two
CHUNK_LINES = 200


class _Chunk(TextBlock):
    tight = True

    def render(self, width: int, expanded: bool) -> list[Line]:
        return indented(paragraphs(self.text, width - 2), [(" ", "")])


class _FileChunk(Block):
    """The lines that begin in one stretch of a file. A line longer than a stretch is split."""

    tight = True

    def __init__(self, file: Path, start: int) -> None:
        super().__init__()
        self._file, self._start = file, start

    def _bytes(self) -> bytes:
        with self._file.open("rb") as file:
            file.seek(self._start)
            data = file.read(2 * CHUNK_BYTES)
        first = data.find(b"\n", 0, CHUNK_BYTES) + 1 if self._start else 0
        return data[first : data.find(b"\n", CHUNK_BYTES) + 1 or CHUNK_BYTES]

    @property
    def source(self) -> str:
        return self._bytes().decode(errors="replace")

    def render(self, width: int, expanded: bool) -> list[Line]:
        text = self.source
        return indented(paragraphs(settled(text).removesuffix("\n"), width - 2), [(" ", "")]) if text else []


def text_blocks(text: str) -> list[Block]:
    """Exactly this text, with control characters spelt out."""
    lines = visible(text).split("\n")
    return [_Chunk("\n".join(lines[at : at + CHUNK_LINES])) for at in range(0, len(lines), CHUNK_LINES)]


def file_blocks(file: Path) -> list[Block]:
    return [_FileChunk(file, start) for start in range(0, file.stat().st_size, CHUNK_BYTES)]


class Pager(Dialog[None]):
    full = True

    def __init__(self, view: View, title: str, blocks: Sequence[Block], *, note: str = "", follows: bool = False):
        super().__init__()
        self.viewport: Viewport = Viewport(blocks, follows=follows)
        self.note: Callable[[], str] = lambda: note
        self.actions: dict[str, tuple[str, Callable[[], None]]] = {}  # key -> its hint, and what it does
        self._view, self._title = view, title

    def draw(self, width: int, height: int) -> list[Line]:
        lines = self.viewport.draw(width, height - 2)
        note = " · ".join(filter(None, (one_line(self.note()), "" if self.viewport.at_end else "more ↓")))
        own = [(key, hint) for key, (hint, _) in self.actions.items()]
        return [
            rule(width, [(one_line(self._title, width), "accent bold")], [(note, "muted")] if note else None, "accent"),
            *lines,
            hints(width, *own, ("/", "search"), ("↑↓ pgup pgdn", "scroll"), ("g G", "ends"), ("esc", "close")),
        ]

    def key(self, press: Press) -> None:
        if dismisses(press) or press.text == "q":
            self.finish()
        elif press.text in self.actions:
            self.actions[press.text][1]()
        elif press.text == "/" or press.action == "search":
            self._view.open(FindBar(self._view, self.viewport, 1))
        elif press.action == "expand":
            self.viewport.toggle_all()
        elif press.key in ("home", "g"):
            self.viewport.to_start()
        elif press.key == "end" or press.text == "G":
            self.viewport.to_end()
        elif pages := (PAGES | {"space": 1, "b": -1}).get(press.key):
            self.viewport.page(pages)
        else:
            self.viewport.scroll((STEPS | {"k": -1, "j": 1}).get(press.key, 0))

    def scroll(self, rows: int) -> bool:
        self.viewport.scroll(rows)
        return True
