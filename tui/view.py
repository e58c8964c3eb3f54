"""What every screen and widget may ask of the application: the theme, the keys, a frame, a remark and a task."""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Coroutine, Iterator
from typing import Any

from textual.app import App
from textual.widget import Widget

from agent.text import one_line
from harness.errors import UserError
from tui.desktop import Desktop
from tui.driver import TerminalDriver
from tui.keys import Keymap
from tui.lines import Line, paragraphs
from tui.theme import Theme

FRAME_S = 0.05  # smooth enough for text, and most steps of a quick run meet no frame
FLASH_S = 4.0
READ_A_SECOND = 30  # characters, so that a long remark stays longer


class View(App[int], inherit_bindings=False):
    ENABLE_COMMAND_PALETTE = False
    DEFAULT_MODE = "first"
    AUTO_FOCUS = None
    ALLOW_SELECT = False  # a transcript anchors its own selection to blocks, since it has no line numbers
    CSS = """
    Screen { background: $background; color: $foreground; overflow: hidden; }
    EntryList, Editor, Scroller, VerticalScroll {
        scrollbar-size: 0 1;
        scrollbar-color: $faint;
        scrollbar-color-hover: $muted;
        scrollbar-color-active: $accent;
        scrollbar-background: $background;
        scrollbar-background-hover: $background;
        scrollbar-background-active: $background;
    }
    """

    def __init__(self, colours: Theme, banner: str) -> None:
        self.colours, self.banner = colours, banner
        super().__init__(TerminalDriver, ansi_color=True)
        self.animation_level = "none"
        self.desktop, self.keymap = Desktop(self), Keymap()
        self.last_input = 0.0  # when the user last typed in the prompt
        self.mounting: list[Awaitable[object]] = []  # the next key waits for these, since it may be meant for them
        self._flash = ("", "", 0.0)  # text, style and until when
        self._frame: asyncio.TimerHandle | None = None
        self._work: set[asyncio.Task[Any]] = set()

    def paint(self) -> None:
        """Bring what is drawn from lines up to date."""
        if self._frame:
            self._frame.cancel()
        self._frame = None

    def run_command(self, text: str) -> None:
        """As if it had been typed."""
        raise NotImplementedError

    def show_board(self) -> None:
        raise NotImplementedError

    def status(self, width: int, folded: bool) -> list[Line]:
        """The lines that every screen ends in."""
        raise NotImplementedError

    @property
    def waiting(self) -> str:
        """The title of a question on the main screen, which the other screens point to."""
        raise NotImplementedError

    def get_css_variables(self) -> dict[str, str]:
        return super().get_css_variables() | self.colours.css_variables()

    def delay_update(self, delay: float = 0) -> None:
        """Textual would hide a switch of screens for 50 ms."""

    def use_theme(self, colours: Theme) -> None:
        self.colours = colours
        self.refresh_css(animate=False)
        self.redraw_in(0)

    def use_keys(self, keymap: Keymap) -> None:
        self.keymap = keymap
        self.set_keymap(keymap.changes())

    def redraw_in(self, seconds: float) -> None:
        loop = asyncio.get_running_loop()
        if self._frame and self._frame.when() <= loop.time() + seconds:
            return
        if self._frame:
            self._frame.cancel()
        self._frame = loop.call_later(seconds, self.paint)

    def redraw_soon(self) -> None:
        self.redraw_in(FRAME_S)

    def flash(self, text: str, style: str = "accent") -> None:
        """A passing remark, just above the prompt."""
        text = one_line(text, 400)
        self._flash = (text, style, time.monotonic() + max(FLASH_S, len(text) / READ_A_SECOND))
        self.redraw_in(0)

    def remark(self, width: int) -> list[Line]:
        text, style, until = self._flash
        if not text or (left := until - time.monotonic()) <= 0:
            return []
        self.redraw_in(left)
        return paragraphs(text, width - 4, style)[: max(1, self.size.height // 4)]

    @contextlib.contextmanager
    def reporting(self) -> Iterator[None]:
        """What the user can put right is a remark, and no crash."""
        try:
            yield
        except (UserError, OSError) as error:
            self.flash(str(error), "bad")

    def copy(self, text: str) -> None:
        async def copy() -> None:
            self.flash(await self.desktop.copy(text))

        self.spawn(copy())

    def spawn(self, work: Coroutine[Any, Any, Any], owner: Widget | None = None) -> asyncio.Task[Any]:
        """It is cancelled when its owner leaves the screen."""

        def finished(task: asyncio.Task[Any]) -> None:
            self._work.discard(task)
            self.redraw_in(0)
            with self.reporting():
                task.cancelled() or task.result()

        task = asyncio.create_task(work)
        self._work.add(task)
        task.add_done_callback(finished)
        if owner:
            owner.task.add_done_callback(lambda _: task.cancel())
        return task

    async def end_work(self) -> None:
        for task in self._work:
            task.cancel()
        await asyncio.gather(*self._work, return_exceptions=True)
