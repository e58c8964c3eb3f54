"""The side panel on a terminal that is too narrow to keep it in sight."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import zip_longest
from typing import TYPE_CHECKING

from tui.dialog import Dialog
from tui.keys import Press
from tui.lines import Line, fit, hints, rule
from tui.meters.panel import WIDTH

if TYPE_CHECKING:
    from tui.view import View


class MetersPage(Dialog[None]):
    full = True

    def __init__(self, view: View) -> None:
        super().__init__()
        self._view = view

    def draw(self, width: int, height: int) -> list[Line]:
        view, room = self._view, height - 2
        lines = view.dashboard.panel(view.theme, 2 * room) if view.dashboard else []
        gaps = [at for at, line in enumerate([*lines, []][: room + 1]) if not line]
        columns: Iterable[tuple[Line, Line]] = zip_longest(lines[: gaps[-1]], lines[gaps[-1] :], fillvalue=[])
        rows: list[Line] = [[("   ", ""), *fit(left, WIDTH + 6), *right] for left, right in columns]
        title = rule(width, [("Meters", "accent bold")], style="accent")
        return [title, *(rows + [[]] * room)[:room], hints(width, ("esc", "close"))]

    def key(self, press: Press) -> None:
        self.finish()
