"""The Textual application: it hands input to the controls, paints frames, and ends in good order."""

import asyncio
import contextlib
import importlib
import signal
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from textual import events
from textual.app import App, ComposeResult

from harness.errors import UserError
from tui.desktop import Desktop
from tui.input import InputHandler
from tui.options import Options
from tui.surface import Surface
from tui.theme import DEFAULT, chosen_theme
from tui.view import View

if TYPE_CHECKING:
    from tui.link import Link

ENDING_SIGNALS = (signal.SIGHUP, signal.SIGTERM)


class PlimsollApp(App[int], inherit_bindings=False):
    """For a headless run, use `run_test` and await `opened`."""

    ENABLE_COMMAND_PALETTE = False
    AUTO_FOCUS = None

    def __init__(self, options: Options, theme: str = DEFAULT) -> None:
        super().__init__(ansi_color=True)
        self._options = options
        self.surface = Surface(self.paint)
        try:
            colours = chosen_theme(theme)
        except UserError:  # reported once the session is open
            colours = chosen_theme(DEFAULT)
        self.view = View(options, colours, Desktop(self), self.paint)
        self._handler = InputHandler(self.view, lambda: self.exit(0))
        self.link: Link | None = None
        self._opening: asyncio.Task[None] | None = None
        self.opened = asyncio.Event()  # the session takes messages
        self.failure: BaseException | None = None

    def compose(self) -> ComposeResult:
        yield self.surface

    def on_mount(self) -> None:
        loop = asyncio.get_running_loop()
        loop.set_task_factory(None)  # Textual makes tasks eager, but the harness counts on theirs starting later
        loop.set_exception_handler(self._on_loop_error)
        if not self.is_headless:
            for number in ENDING_SIGNALS:
                loop.add_signal_handler(number, self.exit, 128 + number)
        self.app_resume_signal.subscribe(self, lambda app: self.surface.refresh())
        self.paint()

    def on_ready(self) -> None:
        self._opening = asyncio.create_task(self._open())

    async def _open(self) -> None:
        try:
            module = await asyncio.to_thread(importlib.import_module, "tui.link")  # keys echo meanwhile
            self.link = self._handler.link = link = module.Link(self.view, self._options, self.exit)
            await link.start()
            self.opened.set()
        except Exception as error:
            self._fail(error)

    async def on_unmount(self) -> None:
        if self._opening:
            self._opening.cancel()
            await asyncio.wait([self._opening])
        try:
            if self.link:
                await self.link.close()
        except Exception as error:
            self.failure = self.failure or error
        await self.view.close()

    def paint(self) -> None:
        width, height = self.size
        if self.is_running and width and height:
            with self._failing():
                self.surface.show(self.view.draw(width, height), self.view.theme, width)

    async def on_event(self, event: events.Event) -> None:
        """Input skips Textual's focus and bindings, and a change of the terminal's focus restyles nothing."""
        if isinstance(event, events.AppFocus | events.AppBlur):
            self.view.desktop.focused = isinstance(event, events.AppFocus)
        elif not isinstance(event, events.Key | events.Paste | events.MouseEvent):
            await super().on_event(event)
        elif not isinstance(event, events.MouseMove) or event.button:
            with self._failing():
                self._input(event)
            self.view.redraw_in(0)

    def _input(self, event: events.Key | events.Paste | events.MouseEvent) -> None:
        try:
            if isinstance(event, events.Key):
                self._handler.key(event.key, event.character or "")
            elif isinstance(event, events.Paste):
                self._handler.paste(event.text)
            else:
                self._handler.mouse(event)
        except (UserError, OSError) as error:
            self.view.flash(str(error), "bad")

    @contextlib.contextmanager
    def _failing(self) -> Iterator[None]:
        """Textual's own report of a crash prints local variables, and a key may be among them."""
        try:
            yield
        except Exception as error:
            self._fail(error)

    def _on_loop_error(self, loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
        error = context.get("exception")
        if isinstance(error, UserError | OSError):
            self.view.flash(str(error), "bad")
        elif error and "asyncgen" not in context:  # a generator that an interrupt left behind does no harm
            self._fail(error)

    def _fail(self, error: BaseException) -> None:
        self.failure = self.failure or error
        self.exit(1)
