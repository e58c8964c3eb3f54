"""A search of the transcript or of a pager."""

import asyncio

from textual.app import ComposeResult
from textual.binding import Binding

from tui.transcript.viewport import Viewport
from tui.widgets.dialog import Dialog, key_row, title_row
from tui.widgets.editor import LineEditor
from tui.widgets.lists import MOVES, Marked


class FindBar(Dialog[None]):
    BINDINGS = [*MOVES, ("enter", "next"), Binding("ctrl+s", "next", id="search")]

    def __init__(self, viewport: Viewport, direction: int, query: str = "") -> None:
        super().__init__()
        self._viewport, self._direction = viewport, direction
        self.first = self._editor = LineEditor(query, "text to find")
        self._editor.edited = self.action_next
        self._finding: asyncio.Task[None] | None = None
        self._state = ("", "")
        self.result.add_done_callback(lambda _: self._stop())
        self.action_next()

    def compose(self) -> ComposeResult:
        yield title_row("Search")
        yield Marked("/", self._editor, lambda: self._state)
        yield key_row(("enter", "next"), ("↑", "earlier"), ("↓", "later"), ("esc", "close"))

    def action_next(self) -> None:
        self.action_move(self._direction)

    def action_move(self, step: int) -> None:
        async def find() -> None:
            found = await self._viewport.find(self._editor.text, step)
            self._state = ("", "") if found or not self._editor.text else ("no match", "warn")

        if self._finding:
            self._finding.cancel()
        self._state = ("searching…" if self._editor.text else "", "muted")
        self._finding = self.app.spawn(find())

    def _stop(self) -> None:
        if self._finding:
            self._finding.cancel()
        self._viewport.query = ""
