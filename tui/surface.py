"""The one widget. It is given every row of the screen, and repaints those that differ."""

from collections.abc import Callable

from rich.segment import Segment
from textual.geometry import Offset, Region
from textual.strip import Strip
from textual.widget import Widget

from agent.text import plain
from tui.lines import Line, fit, width_of
from tui.theme import Theme


class Surface(Widget):
    ALLOW_SELECT = False  # the transcript anchors its own selection to blocks

    def __init__(self, on_resize: Callable[[], None]) -> None:
        super().__init__()
        self._resized = on_resize
        self.rows: list[Line] = []
        self._strips: list[Strip] = []
        self._drawn_with: tuple[Theme, int, int] | None = None

    def on_resize(self) -> None:
        self._resized()

    def show(self, rows: list[Line], theme: Theme, width: int) -> None:
        if self._drawn_with != (theme, width, len(rows)):
            self._drawn_with = (theme, width, len(rows))
            self._strips = [Strip.blank(width)] * len(rows)
            changed = list(range(len(rows)))
        else:
            changed = [y for y, row in enumerate(rows) if row != self.rows[y]]
        self.rows = rows
        for y in changed:
            row = fit(rows[y], width)
            # Whatever a caller let through, no control character gets past this line.
            safe = [(text if text.isprintable() else " ".join(plain(text).split("\n")), style) for text, style in row]
            self._strips[y] = Strip([Segment(text, theme.style(style)) for text, style in safe if text], width)
            for at, (_, style) in enumerate(row):
                if style.endswith("cursor"):  # an input method opens its window at the terminal's own cursor
                    self.app.cursor_position = Offset(width_of(row[:at]), y)
        if changed:
            self.refresh(*(Region(0, y, width, 1) for y in changed))

    def render_lines(self, crop: Region) -> list[Strip]:
        strips = self._strips[crop.y : crop.bottom]
        strips += [Strip.blank(crop.right)] * (crop.height - len(strips))
        return [strip.crop_extend(crop.x, crop.right, None) for strip in strips]
