"""A viewport on the screen: its lines, a scrollbar, the wheel, and selection by mouse."""

from textual import events, getters
from textual.app import ComposeResult
from textual.containers import Horizontal
from textual.scrollbar import ScrollBar, ScrollTo

from tui.lines import Line
from tui.transcript.viewport import Viewport
from tui.view import View
from tui.widgets.surface import Surface

WHEEL_ROWS = 3


class _Text(Surface):
    DEFAULT_CSS = "_Text { width: 1fr; height: 1fr; }"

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

    @property
    def _viewport(self) -> Viewport:
        return self.query_ancestor(Scroller).viewport

    def _copy(self, text: str) -> None:
        if text:
            self.app.copy(text)
        self.app.redraw_in(0)


class _Bar(ScrollBar):
    DEFAULT_CSS = "_Bar { width: 1; height: 1fr; }"


class Scroller(Horizontal):
    """Textual's own scrolling needs every line counted, and so all laid out. This lays out one screenful."""

    app = getters.app(View)

    def __init__(self, viewport: Viewport) -> None:
        super().__init__()
        self.viewport = viewport
        self._text, self._bar = _Text(self._draw), _Bar()

    def compose(self) -> ComposeResult:
        yield self._text
        yield self._bar

    def _draw(self, width: int) -> list[Line]:
        height = self._text.outer_size.height
        lines = self.viewport.draw(width, height)
        above, shown = self.viewport.shares()
        size = max(1, round(shown * height))  # in whole rows, so that a stream seldom moves it
        self._bar.window_virtual_size, self._bar.window_size = height, size
        self._bar.position = round(above * (height - size))
        return lines

    def on_scroll_to(self, message: ScrollTo) -> None:
        self.viewport.to_share((message.y or 0) / max(1, self._bar.window_virtual_size - self._bar.window_size))
        self.app.redraw_in(0)

    def on_scroll_up(self) -> None:
        self._scroll(-self.viewport.page_rows)

    def on_scroll_down(self) -> None:
        self._scroll(self.viewport.page_rows)

    def on_mouse_scroll_up(self) -> None:
        self._scroll(-WHEEL_ROWS)

    def on_mouse_scroll_down(self) -> None:
        self._scroll(WHEEL_ROWS)

    def _scroll(self, rows: int) -> None:
        self.viewport.scroll(rows)
        self.app.redraw_in(0)
