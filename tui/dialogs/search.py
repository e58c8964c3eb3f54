"""A search of the transcript or of a pager."""

from __future__ import annotations

import asyncio
from typing import TYPE_CHECKING

from tui.dialog import PAGES, STEPS, Dialog, dismisses
from tui.keys import Press
from tui.lines import Line, hints, rule, spread
from tui.prompt.editor import Editor
from tui.transcript.viewport import Viewport

if TYPE_CHECKING:
    from tui.view import View


class FindBar(Dialog[None]):
    def __init__(self, view: View, viewport: Viewport, direction: int, query: str = "") -> None:
        super().__init__()
        self._view, self._viewport, self._direction = view, viewport, direction
        self._editor = Editor(query, placeholder="text to find", single_line=True)
        self._finding: asyncio.Task[None] | None = None
        self._state: Line = []
        self.result.add_done_callback(lambda _: self._stop())
        self._find(direction)

    def draw(self, width: int, height: int) -> list[Line]:
        return [
            rule(width, [("Search", "accent bold")], style="accent"),
            spread([(" / ", "accent"), *self._editor.draw(width - 18)[0]], self._state, width - 1),
            hints(width, ("enter", "next"), ("↑", "earlier"), ("↓", "later"), ("esc", "close")),
        ]

    def key(self, press: Press) -> None:
        before = self._editor.text
        if dismisses(press):
            self.finish()
        elif press.key in PAGES:
            self._viewport.page(PAGES[press.key])
        elif press.key in (*STEPS, "enter") or press.action == "search":
            self._find(STEPS.get(press.key, self._direction))
        elif self._editor.key(press) and self._editor.text != before:
            self._find(self._direction)

    def paste(self, text: str) -> bool:
        self._editor.insert(text)
        self._find(self._direction)
        return True

    def _find(self, step: int) -> None:
        async def find() -> None:
            found = await self._viewport.find(self._editor.text, step)
            self._state = [] if found or not self._editor.text else [("no match", "warn")]

        if self._finding:
            self._finding.cancel()
        self._state = [("searching…", "muted")] if self._editor.text else []
        self._finding = self._view.spawn(find())

    def _stop(self) -> None:
        if self._finding:
            self._finding.cancel()
        self._viewport.query = ""
        self._view.redraw_in(0)
