"""A dialog at the foot of a screen. What is above it stays in sight, and can be scrolled."""

import asyncio
from typing import Generic, TypeVar

from textual import getters
from textual.containers import VerticalGroup
from textual.widget import Widget

from agent.text import one_line
from tui.lines import hints, rule
from tui.view import View
from tui.widgets.page import Frame
from tui.widgets.surface import Surface

T = TypeVar("T")


def title_row(title: str) -> Surface:
    return Surface(lambda width: [rule(width, [(one_line(title, width), "accent bold")], style="accent")])


def key_row(*keys: tuple[str, str]) -> Surface:
    return Surface(lambda width: [hints(width, *keys)])


class Dialog(VerticalGroup, Generic[T]):
    """Await `show` for its result, which is None if it was dismissed."""

    BINDINGS = [("escape,ctrl+c", "close")]
    app = getters.app(View)
    first: Widget  # what has the focus in it

    def __init__(self) -> None:
        super().__init__()
        self.result: asyncio.Future[T | None] = asyncio.get_running_loop().create_future()

    def open(self, host: Frame | None = None) -> None:
        screen = host or self.app.screen
        assert isinstance(screen, Frame)
        self.host = screen
        screen.dialogs.append(self)
        self.app.mounting.append(screen.dock.mount(self))
        self.app.redraw_in(0)

    async def show(self, host: Frame | None = None) -> T | None:
        """On the screen in sight, unless another is named. Cancelling the caller closes the dialog."""
        self.open(host)
        try:
            return await self.result
        finally:
            self.finish()

    def finish(self, result: T | None = None) -> None:
        if not self.result.done():
            self.result.set_result(result)
        if self in self.host.dialogs:
            self.host.dialogs.remove(self)
            if self.app.is_running and self.host.is_attached:
                self._leave()

    def offer_keys(self) -> None:
        """It has opened, or the dialog over it has closed."""
        self.take_keys()

    def take_keys(self) -> None:
        if not self.result.done():
            self.host.set_focus(self.first, scroll_visible=False)
            self.app.redraw_in(0)

    @property
    def has_keys(self) -> bool:
        return bool(self.host.focused and self in self.host.focused.ancestors_with_self)

    def page(self, pages: int) -> bool:
        """Whether it had a use for PgUp or PgDn."""
        return False

    def on_mount(self) -> None:
        self.offer_keys()

    def on_unmount(self) -> None:
        if not self.result.done():
            self.result.set_result(None)

    def action_close(self) -> None:
        self.finish()

    def _leave(self) -> None:
        if self.has_keys:
            self.host.refocus()
            for under in self.host.dialogs[-1:]:
                assert isinstance(under, Dialog)
                under.offer_keys()
        self.display = False
        self.call_later(self.remove)  # once it has mounted, if it is still at that
        self.app.redraw_in(0)
