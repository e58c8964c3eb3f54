"""A widget that shows styled lines, and repaints those that have changed."""

from collections.abc import Callable

from rich.segment import Segment
from rich.style import Style
from textual import events, getters
from textual.geometry import Region, Size
from textual.reactive import Reactive
from textual.strip import Strip
from textual.widget import Widget

from agent.text import plain
from tui.keys import full_name
from tui.lines import PRESS, RUN, Line, fit, tag_at
from tui.view import View


def strip_of(line: Line, width: int, style: Callable[[str], Style]) -> Strip:
    """Whatever a caller let through, no control character gets past this."""
    safe = [(text if text.isprintable() else " ".join(plain(text).split("\n")), roles) for text, roles in line]
    return Strip([Segment(text, style(roles)) for text, roles in fit(safe, width) if text], width)


class Unscrolled(Widget):
    """Textual lays the screen out a second time when a widget's size has changed, in case it now needs a scrollbar."""

    virtual_size = Reactive(Size(0, 0), layout=False)


class Surface(Unscrolled):
    """`draw` is given the width. Unless a style sets the height, the lines do."""

    DEFAULT_CSS = "Surface { height: auto; }"
    app = getters.app(View)

    def __init__(self, draw: Callable[[int], list[Line]], *, id: str | None = None) -> None:
        super().__init__(id=id)
        self.draw = draw
        self.rows: list[Line] = []
        self._strips: dict[int, Strip] = {}
        self._width = 0
        self._drawn_for: object = None

    def paint(self) -> None:
        if not self._width:
            return
        before, self.rows = self.rows, self.draw(self._width)
        if len(before) != len(self.rows):
            self._strips.clear()
            self.refresh(layout=self.styles.is_auto_height)
        elif changed := [y for y, row in enumerate(self.rows) if row != before[y]]:
            for y in changed:
                self._strips.pop(y, None)
            self.refresh(*(Region(0, y, self._width, 1) for y in changed))

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        if width != self._width:
            self._draw_anew(width)
        return len(self.rows)

    def render_lines(self, crop: Region) -> list[Strip]:
        colours, size = self.app.colours, self.outer_size
        if self._drawn_for != (colours, size) or size.width != self._width:  # layout may try other widths
            self._drawn_for = (colours, size)
            self._strips.clear()
            if size.width != self._width or not self.styles.is_auto_height:
                self._draw_anew(size.width)
        self._dirty_regions.clear()
        for y in crop.line_range:
            if y not in self._strips:
                self._strips[y] = strip_of(self.rows[y] if y < len(self.rows) else [], size.width, colours.style)
        return [self._strips[y].crop(crop.x, crop.right) for y in crop.line_range]

    def on_click(self, event: events.Click) -> None:
        line = self.rows[event.y] if 0 <= event.y < len(self.rows) else []
        if key := tag_at(line, event.x, PRESS):
            self.app.post_message(events.Key(full_name(key), None))
        elif command := tag_at(line, event.x, RUN):
            with self.app.reporting():
                self.app.run_command(f"/{command}")

    def _draw_anew(self, width: int) -> None:
        self._width, self.rows = width, self.draw(width)
        self._strips.clear()
