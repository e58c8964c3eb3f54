"""The Textual application: it delivers keys in the order typed, opens the sessions, and ends in good order."""

import asyncio
import importlib
import signal
from typing import TYPE_CHECKING, Any

from textual import events
from textual._context import active_message_pump
from textual.dom import DOMNode
from textual.screen import Screen

from agent.text import one_line, plain
from harness.errors import UserError
from tui.input import MainScreen
from tui.keys import MODIFIER, bindings, typed_by
from tui.lines import Line
from tui.options import Options
from tui.tether import Tether
from tui.theme import DEFAULT, chosen_theme
from tui.view import View
from tui.widgets.editor import Editor
from tui.widgets.page import Frame

if TYPE_CHECKING:
    from tui.board.desk import Desk
    from tui.link import Link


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
        self.main = self._first = MainScreen(options)  # `main` is that of the session in sight
        self.add_mode(self.DEFAULT_MODE, lambda: self._first)
        self.desk: Desk | None = None
        self.tether: Tether | None = None
        self._opening: asyncio.Task[None] | None = None
        self.opened = asyncio.Event()  # the session takes messages
        self.failure: BaseException | None = None

    @property
    def link(self) -> "Link | None":
        return self.main.link

    def on_mount(self) -> None:
        loop = asyncio.get_running_loop()
        loop.set_task_factory(None)  # Textual makes tasks eager, but the harness counts on theirs starting later
        loop.set_exception_handler(self._on_loop_error)
        if not self.is_headless:
            loop.add_signal_handler(signal.SIGTERM, self.exit, 128 + signal.SIGTERM)
            loop.add_signal_handler(signal.SIGHUP, self._hung_up)
        if line := self._options.line:
            self.tether = Tether(self, line, self._hung_up)
        self.screen_change_signal.subscribe(self, self._note_screen, immediate=True)
        self.app_resume_signal.subscribe(self, lambda app: self.screen.refresh())

    def on_ready(self) -> None:
        self._opening = asyncio.create_task(self._open())

    async def _open(self) -> None:
        try:
            module = await asyncio.to_thread(importlib.import_module, "tui.board.desk")  # keys echo meanwhile
            self.desk = desk = module.Desk(self, self._options, self.tether)
            await desk.begin(self.main)
            self.opened.set()
        except Exception as error:
            self._fail(error, self._first)

    def _note_screen(self, screen: Screen[Any]) -> None:
        self.main = screen if isinstance(screen, MainScreen) else self.main

    def _hung_up(self) -> None:
        if not (self.desk and self.desk.outlive_terminal()):
            self.exit(128 + signal.SIGHUP)

    async def _shutdown(self) -> None:
        """The work stops before the screens go. A question that went with its screen would count as refused."""
        for link in self.desk.sessions.links if self.desk else ():
            link.ready = False  # waiting messages now stay in the log, for the next resume
            link.stop()
        await super()._shutdown()

    async def on_unmount(self) -> None:
        if self._opening:
            self._opening.cancel()
            await asyncio.wait([self._opening])
        try:
            if self.desk:
                await self.desk.sessions.close_all()
        except Exception as error:
            self.failure = self.failure or error
        await self.end_work()

    def last_words(self) -> str:
        """For the scrollback."""
        unsent = plain(self.main.unsent)
        others = [link.last_words() for link in self.desk.sessions.links if link is not self.link] if self.desk else []
        parts = (self.link.farewell() if self.link else "", "\n".join(others), unsent and f"Not sent:\n{unsent}")
        return "\n\n".join(filter(None, parts))

    def paint(self) -> None:
        super().paint()
        if not (self.is_running and self.screen_stack) or self.desktop.detached:
            return
        try:
            if isinstance(self.screen, Frame) and self.screen.is_mounted:
                self.screen.paint()
            if self.desk:
                self.desk.announce()
        except Exception as error:
            self._fail(error, self.screen)

    def status(self, width: int, folded: bool) -> list[Line]:
        return [*(self.desk.badge(width) if self.desk else []), *self.main.meter_lines(width, folded)]

    @property
    def waiting(self) -> str:
        return one_line(self.link.question.title) if self.link and self.link.question else ""

    def show_board(self) -> None:
        if self.desk:
            self.desk.show_board()

    def run_command(self, text: str) -> None:
        if self.link and self.link.session:
            self.link.submit(text)

    def action_suspend(self) -> None:
        self.desk.suspend() if self.desk else self.desktop.suspend()

    async def on_event(self, event: events.Event) -> None:
        if isinstance(event, events.AppFocus | events.AppBlur):  # Textual would restyle every widget
            self.desktop.focused = isinstance(event, events.AppFocus)
        elif isinstance(event, events.Key | events.Paste):
            while self.mounting:
                await self.mounting.pop()
            try:
                with self.reporting():
                    await self._deliver(event)
            except Exception as error:
                self._fail(error, self.screen)
        else:
            await super().on_event(event)

    async def _deliver(self, event: events.Key | events.Paste) -> None:
        """Textual queues text at the widget, and bindings here, so in a burst Enter or Backspace would change places
        with the letters around it. This runs the same bindings, and finishes each key before the next."""
        screen = self.screen
        assert isinstance(screen, Frame)
        if self.link:
            self.link.unseen = None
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
            self._fail(error, None)

    def _handle_exception(self, error: Exception) -> None:
        """Textual's own report of a crash prints local variables, and a key may be among them."""
        widget = active_message_pump.get(None)
        within = widget.ancestors_with_self if isinstance(widget, DOMNode) else []
        self._fail(error, next((node for node in within if isinstance(node, Screen)), None))

    def _fail(self, error: BaseException, screen: Screen[Any] | None) -> None:
        if not (self.desk and self.desk.sessions.survive(error, screen)):
            self.failure = self.failure or error
            self.exit(1)
