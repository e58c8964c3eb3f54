"""The Textual application: it delivers keys in the order typed, opens the session, and ends in good order."""

import asyncio
import importlib
import signal
from typing import TYPE_CHECKING, Any

from textual import events
from textual.screen import Screen

from harness.errors import UserError
from tui.input import MainScreen
from tui.keys import MODIFIER, bindings, typed_by
from tui.options import Options
from tui.theme import DEFAULT, chosen_theme
from tui.view import View
from tui.widgets.editor import Editor
from tui.widgets.page import Frame

if TYPE_CHECKING:
    from tui.link import Link

ENDING_SIGNALS = (signal.SIGHUP, signal.SIGTERM)


class PlimsollApp(View, inherit_bindings=False):
    """For a headless run, use `run_test` and await `opened`."""

    BINDINGS = [*bindings("suspend")]

    def __init__(self, options: Options, theme: str = DEFAULT) -> None:
        try:
            colours = chosen_theme(theme)
        except UserError:  # reported once the session is open
            colours = chosen_theme(DEFAULT)
        super().__init__(colours, options.banner)
        self._options = options
        self.link: Link | None = None
        self._opening: asyncio.Task[None] | None = None
        self.opened = asyncio.Event()  # the session takes messages
        self.failure: BaseException | None = None

    def get_default_screen(self) -> Screen[Any]:
        self.main = MainScreen(self._options)
        return self.main

    def on_mount(self) -> None:
        loop = asyncio.get_running_loop()
        loop.set_task_factory(None)  # Textual makes tasks eager, but the harness counts on theirs starting later
        loop.set_exception_handler(self._on_loop_error)
        if not self.is_headless:
            for number in ENDING_SIGNALS:
                loop.add_signal_handler(number, self.exit, 128 + number)
        self.app_resume_signal.subscribe(self, lambda app: self.screen.refresh())

    def on_ready(self) -> None:
        self._opening = asyncio.create_task(self._open())

    async def _open(self) -> None:
        try:
            module = await asyncio.to_thread(importlib.import_module, "tui.link")  # keys echo meanwhile
            self.link = self.main.link = link = module.Link(self.main, self._options)
            await link.start()
            self.opened.set()
        except Exception as error:
            self._handle_exception(error)

    async def on_unmount(self) -> None:
        if self._opening:
            self._opening.cancel()
            await asyncio.wait([self._opening])
        try:
            if self.link:
                await self.link.close()
        except Exception as error:
            self.failure = self.failure or error
        await self.end_work()

    def paint(self) -> None:
        super().paint()
        if self.is_running and self.screen_stack and isinstance(self.screen, Frame) and self.screen.is_mounted:
            self.screen.paint()

    def run_command(self, text: str) -> None:
        if self.link and self.link.session:
            self.link.submit(text)

    def action_suspend(self) -> None:
        self.desktop.suspend()

    async def on_event(self, event: events.Event) -> None:
        if isinstance(event, events.AppFocus | events.AppBlur):  # Textual would restyle every widget
            self.desktop.focused = isinstance(event, events.AppFocus)
        elif isinstance(event, events.Key | events.Paste):
            while self.mounting:
                await self.mounting.pop()
            with self.reporting():
                await self._deliver(event)
        else:
            await super().on_event(event)

    async def _deliver(self, event: events.Key | events.Paste) -> None:
        """Textual queues text at the widget, and bindings here, so in a burst Enter or Backspace would change places
        with the letters around it. This runs the same bindings, and finishes each key before the next."""
        screen = self.screen
        assert isinstance(screen, Frame)
        if isinstance(event, events.Paste):
            screen.type(event.text, pasted=True)
        elif not MODIFIER.fullmatch(key := event.key):
            text = typed_by(event)
            screen.key_pressed(key)
            only_text = text and isinstance(self.focused, Editor) and not self.keymap.action(key)
            if not only_text and (await self._check_bindings(key, priority=True) or await self._check_bindings(key)):
                await asyncio.sleep(0)  # for a task that the action began, which may open a dialog
            elif text:
                screen.type(text)
        self.redraw_soon()

    def _on_loop_error(self, loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
        error = context.get("exception")
        if isinstance(error, UserError | OSError):
            self.flash(str(error), "bad")
        elif error and "asyncgen" not in context:  # a generator that an interrupt left behind does no harm
            self._handle_exception(error)

    def _handle_exception(self, error: Exception) -> None:
        """Textual's own report of a crash prints local variables, and a key may be among them."""
        self.failure = self.failure or error
        self.exit(1)
