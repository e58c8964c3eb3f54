"""The side panel on a terminal that is too narrow to keep it in sight."""

from collections.abc import Iterable
from itertools import zip_longest

from textual.widget import Widget

from tui.lines import Line, fit
from tui.meters.dashboard import Dashboard
from tui.meters.panel import WIDTH
from tui.widgets.page import PageScreen
from tui.widgets.surface import Surface


class MetersPage(PageScreen[None]):
    DEFAULT_CSS = "MetersPage #meters { height: 1fr; }"
    BINDINGS = [("q,enter,space", "close")]

    def __init__(self, dashboard: Dashboard) -> None:
        super().__init__("Meters")
        self._dashboard, self._surface = dashboard, Surface(self._draw, id="meters")

    def body(self) -> Iterable[Widget]:
        yield self._surface

    def _draw(self, width: int) -> list[Line]:
        room = self._surface.outer_size.height
        lines = self._dashboard.panel(self.app.colours, 2 * room)
        split = max((at for at, line in enumerate([*lines, []][: room + 1]) if not line), default=0)
        columns: Iterable[tuple[Line, Line]] = zip_longest(lines[:split], lines[split:], fillvalue=[])
        return [[("   ", ""), *fit(left, WIDTH + 6), *right] for left, right in columns]
