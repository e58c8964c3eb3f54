"""A viewport on the screen: its lines, a scrollbar, the wheel, and selection by mouse."""

from textual import events, getters
from textual.scrollbar import ScrollBar, ScrollTo

from tui.lines import Line
from tui.transcript.viewport import Viewport
from tui.view import View
from tui.widgets.page import WidgetGroup
from tui.widgets.surface import Surface, Unscrolled

WHEEL_ROWS = 3


class _Text(Surface):
    DEFAULT_CSS = "_Text { width: 1fr; height: 1fr; }"

    def __init__(self, viewport: Viewport, bar: "_Bar") -> None:
        super().__init__(self._draw)
        self._viewport, self._bar = viewport, bar

    def _draw(self, width: int) -> list[Line]:
        lines = self._viewport.draw(width, self.outer_size.height)
        self._bar.follow(self.outer_size.height)
        return lines

    def on_mouse_down(self, event: events.MouseDown) -> None:
        if event.button == 1:
            self.capture_mouse()
            self._viewport.press(event.x, event.y)

    def on_mouse_move(self, event: events.MouseMove) -> None:
        if self.app.mouse_captured is self:
            self._viewport.drag(event.x, event.y)
            self.app.redraw_in(0)

    def on_mouse_up(self, event: events.MouseUp) -> None:
        if self.app.mouse_captured is self:
            self.release_mouse()
            self._viewport.drag(event.x, event.y)
            self._copy(self._viewport.selected_text())

    def on_click(self, event: events.Click) -> None:
        if event.button == 1:
            self._copy(self._viewport.click(event.x, event.y, event.chain))

    def _copy(self, text: str) -> None:
        if text:
            self.app.copy(text)
        self.app.redraw_in(0)


class _Bar(ScrollBar, Unscrolled):
    DEFAULT_CSS = "_Bar { width: 1; height: 1fr; }"
    app = getters.app(View)

    def __init__(self, viewport: Viewport) -> None:
        super().__init__()
        self._viewport = viewport

    def follow(self, height: int) -> None:
        """In half rows, so that a stream seldom moves it."""
        (above, shown), length = self._viewport.shares(), 2 * height
        self.window_virtual_size, self.window_size = length, max(2, int(shown * length))
        self.position = round(above * (length - self.window_size))

    def on_scroll_to(self, message: ScrollTo) -> None:
        self._viewport.to_share((message.y or 0) / max(1, self.window_virtual_size - self.window_size))
        self.app.redraw_in(0)

    def on_scroll_up(self) -> None:
        self._viewport.page(-1)
        self.app.redraw_in(0)

    def on_scroll_down(self) -> None:
        self._viewport.page(1)
        self.app.redraw_in(0)


class Scroller(WidgetGroup):
    """Textual's own scrolling needs every line counted, and so all laid out. This lays out one screenful."""

    app = getters.app(View)

    def __init__(self, viewport: Viewport) -> None:
        bar = _Bar(viewport)
        super().__init__(_Text(viewport, bar), bar, classes="across fill")
        self._viewport = viewport

    def on_mouse_scroll_up(self) -> None:
        self._viewport.scroll(-WHEEL_ROWS)
        self.app.redraw_in(0)

    def on_mouse_scroll_down(self) -> None:
        self._viewport.scroll(WHEEL_ROWS)
        self.app.redraw_in(0)
