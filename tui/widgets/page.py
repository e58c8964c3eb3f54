"""What the screens have in common, and the kind that opens over the conversation."""

import asyncio
from collections.abc import Iterable
from typing import Any, Generic, TypeVar

from textual import events, getters
from textual.app import ComposeResult
from textual.screen import Screen
from textual.widget import Widget

from agent.text import one_line
from tui.lines import Line, fit, hint_rows, indented, paragraphs, rule, styled
from tui.view import View
from tui.widgets.editor import Editor
from tui.widgets.surface import Surface, Unscrolled

T = TypeVar("T")


class WidgetGroup(Unscrolled):
    """Widgets one under another or, with the class `across`, side by side. With `fill` it takes the spare rows."""

    DEFAULT_CSS = """
    WidgetGroup { layout: vertical; width: 1fr; height: auto; }
    WidgetGroup.across { layout: horizontal; }
    WidgetGroup.fill { height: 1fr; }
    """
    BLANK = True  # it has no border or padding to draw, and Textual's containers look for them at every frame


class Frame(Screen[Any], inherit_bindings=False):
    """A screen with the banner at its top and, at its foot, a place for dialogs."""

    DEFAULT_CSS = "Frame #foot { dock: bottom; }"
    BLANK = True
    app = getters.app(View)

    def __init__(self) -> None:
        super().__init__()
        self.banner, self.dock = Surface(self._banner), WidgetGroup()
        self.dialogs: list[Widget] = []  # those that are open, which the dock holds

    def paint(self) -> None:
        pending: list[Widget] = [self]
        while pending:
            widget = pending.pop()
            if isinstance(widget, Surface):
                widget.paint()
            pending += widget.displayed_children

    @property
    def dialog_rows(self) -> int:
        """How tall a dialog can be."""
        beneath = self.query_one("#foot").outer_size.height - self.dock.outer_size.height
        return self.app.size.height - len(self.banner.rows) - beneath

    def key_pressed(self, key: str) -> None:
        """Called before any binding."""

    def type(self, text: str, *, pasted: bool = False) -> None:
        if isinstance(self.focused, Editor):
            self.focused.type(text, pasted=pasted)

    def refocus(self) -> None:
        """Give the keys to whatever has them when no dialog does."""
        self.set_focus(None)

    def on_resize(self) -> None:
        self.app.redraw_in(0)

    def on_screen_resume(self, event: events.ScreenResume) -> None:
        event.refresh_styles = False  # only a change of theme alters them, and that reaches every screen
        self.paint()

    def _banner(self, width: int) -> list[Line]:
        lines = paragraphs(self.app.banner, width - 2) if self.app.banner else []
        return [styled(fit([(" ", ""), *line], width), "match bold") for line in lines]


class PageScreen(Frame, Generic[T]):
    """Await `show` for its result, which is None if it was dismissed."""

    BINDINGS = [("escape,ctrl+c", "close")]

    def __init__(self, heading: str) -> None:
        super().__init__()
        self.heading = heading
        self.result: asyncio.Future[T | None] = asyncio.get_running_loop().create_future()

    def body(self) -> Iterable[Widget]:
        raise NotImplementedError

    def note(self) -> str:
        return ""

    def keys(self) -> list[tuple[str, str]]:
        """Each is also a button."""
        return []

    def compose(self) -> ComposeResult:
        yield self.banner
        yield Surface(self._title)
        yield from self.body()
        yield WidgetGroup(self.dock, Surface(self._foot), id="foot")

    def on_mount(self) -> None:
        self.refocus()

    def on_unmount(self) -> None:
        self.finish()

    def open(self) -> None:
        self.app.mounting.append(self.app.push_screen(self))

    async def show(self) -> T | None:
        """Cancelling the caller closes the page."""
        self.open()
        try:
            return await self.result
        finally:
            self.finish()

    def finish(self, result: T | None = None) -> None:
        if not self.result.done():
            self.result.set_result(result)
        while self.app.is_running and self in self.app.screen_stack:
            self.app.pop_screen()

    def action_close(self) -> None:
        self.finish()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return not self.dialogs

    def _title(self, width: int) -> list[Line]:
        note = [(one_line(self.note(), width * 2 // 3), "muted")] if self.note() else None
        return [rule(width, [(one_line(self.heading, width), "accent bold")], note, "accent")]

    def _foot(self, width: int) -> list[Line]:
        app = self.app
        waiting = [[(f"Close this screen to answer: {app.waiting}", "warn bold")]] if app.waiting else []
        first, *rest = app.remark(width) or waiting or [[]]
        keys = [] if self.dialogs else hint_rows(width, *self.keys(), ("esc", "close"))
        return [*keys, rule(width, first), *indented(rest, [("  ", "")]), *app.status(width, True)]
