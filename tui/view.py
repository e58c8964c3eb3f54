"""What is on the screen, and where. Changing it only asks for a frame; `draw` does the work."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable, Coroutine
from typing import TYPE_CHECKING, Any, TypeVar

from agent.text import one_line
from harness.errors import UserError
from tui.desktop import Desktop
from tui.dialog import Dialog
from tui.keys import Keymap
from tui.lines import Line, fit, indented, paragraphs, rule, styled
from tui.options import Options
from tui.prompt.box import PromptBox
from tui.theme import Theme
from tui.transcript.viewport import Viewport
from tui.welcome import welcome_lines

if TYPE_CHECKING:
    from harness.session.interface import SessionHandle
    from tui.meters.dashboard import Dashboard
    from tui.meters.tiers import TierChooser

T = TypeVar("T")
FRAME_S = 0.05  # smooth enough for text, and most steps of a quick run meet no frame
PANEL_FROM = 110  # columns; below this the transcript needs them all
PANEL_WIDTH = 35
ROOMY_FROM = 30  # rows; from here one can be spared to set the prompt off from the status
TALL_FROM = 34  # rows; a shorter panel has no room for subagents and to-dos, so they stand above the prompt
FLASH_S = 4.0
READ_A_SECOND = 30  # characters, so that a long remark stays longer


class View:
    def __init__(self, options: Options, theme: Theme, desktop: Desktop, paint: Callable[[], None]) -> None:
        self.theme, self.desktop, self.keys = theme, desktop, Keymap()
        self.transcript, self.prompt = Viewport(), PromptBox()
        self.session: SessionHandle | None = None  # these three come once the harness has loaded
        self.dashboard: Dashboard | None = None
        self.tiers: TierChooser | None = None
        self.early = [options.prompt] if options.prompt.strip() else []  # sent before the session was open
        self.wants_panel = True
        self.last_input = 0.0
        self.width, self.height = 80, 24
        self.selectable: tuple[Viewport, int] | None = None  # what the mouse acts on, and its first row
        self._options, self._paint = options, paint
        self._dialogs: list[Dialog[Any]] = []
        self._flash = ("", "", 0.0)  # text, style and until when
        self._frame: asyncio.TimerHandle | None = None
        self._tasks: set[asyncio.Task[None]] = set()

    def redraw_in(self, seconds: float) -> None:
        loop = asyncio.get_running_loop()
        if self._frame and self._frame.when() <= loop.time() + seconds:
            return
        if self._frame:
            self._frame.cancel()
        self._frame = loop.call_later(seconds, self._paint)

    def redraw_soon(self) -> None:
        self.redraw_in(FRAME_S)

    def flash(self, text: str, style: str = "accent") -> None:
        """A passing remark, just above the prompt."""
        text = one_line(text, 400)
        self._flash = (text, style, time.monotonic() + max(FLASH_S, len(text) / READ_A_SECOND))
        self.redraw_in(0)

    @property
    def panel_fits(self) -> bool:
        return self.width >= PANEL_FROM

    @property
    def dialogs(self) -> list[Dialog[Any]]:
        return [dialog for dialog in self._dialogs if not dialog.result.done()]

    def open(self, dialog: Dialog[T]) -> None:
        self._dialogs = [*self.dialogs, dialog]
        dialog.result.add_done_callback(lambda _: self.redraw_in(0))
        self.redraw_in(0)

    async def show(self, dialog: Dialog[T]) -> T | None:
        """Cancelling the caller closes the dialog."""
        self.open(dialog)
        return await dialog.result

    def spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        def finished(task: asyncio.Task[None]) -> None:
            self._tasks.discard(task)
            self.redraw_in(0)
            try:
                task.cancelled() or task.result()
            except (UserError, OSError) as error:
                self.flash(str(error), "bad")

        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(finished)
        return task

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        self._paint = lambda: None

    def draw(self, width: int, height: int) -> list[Line]:
        if self._frame:
            self._frame.cancel()
        self._frame, self.width, self.height = None, width, height
        board, dialogs = self.dashboard, self.dialogs
        page = next((dialog for dialog in reversed(dialogs) if dialog.full), None)
        docked = dialogs[-1] if dialogs and not dialogs[-1].full else None
        beside = bool(board and board.pinned and self.wants_panel and self.panel_fits and not page)
        banner = paragraphs(self._options.banner, width - 2) if self._options.banner else []
        top = [styled(fit([(" ", ""), *line], width), "match bold") for line in banner]
        bottom = board.status(self.theme, width, folded=not beside) if board else [[]]
        if not page:
            has_keys = not any(dialog.has_keys() for dialog in dialogs)
            self.prompt.editor.placeholder = "" if docked else self._invitation()
            typed = self.prompt.draw(width, 2 if docked else max(1, height // 3), focused=has_keys)
            bottom = [*typed, *([rule(width)] if height >= ROOMY_FROM else []), *bottom]
        remark = self._remark(width)
        bottom = [*indented(remark[1:], [("  ", "")]), *bottom]
        room = height - len(top) - len(bottom) - 1
        above = docked.draw(width, max(room - 2, room * 3 // 4))[:room] if docked else []
        above += [] if page else self.prompt.draw_menu(width, max(0, room - len(above) - 1))
        room -= len(above)
        if page:
            middle = page.draw(width, room + bool(docked))[:room]  # its last row lists keys that it has lent away
            self.selectable = page.viewport and (page.viewport, len(top) + 1)
        else:
            middle = self._conversation(width, room, beside, bool(docked))
            self.selectable = (self.transcript, len(top))
        if board and (wait := board.next_change()):
            self.redraw_in(wait)
        scrolled = not page and self.transcript.top is not None
        edge = rule(width, remark[0]) if remark else self._edge(width, beside and not docked, scrolled)
        rows = [*top, *middle, *above, edge, *bottom] if docked else [*top, *middle, edge, *above, *bottom]
        return rows[-height:]

    @property
    def _resuming(self) -> bool:
        return self._options.resume is not None and not self.session

    def _invitation(self) -> str:
        if self.session and self.session.busy:
            return (
                f"Steer it: {self.keys.label('send')} for the next step, {self.keys.label('complete')} for afterwards"
            )
        if self.session and self.session.pinned:
            return f"Reply, or / for commands and {self.keys.label('help')} for keys"
        return "Describe a task"

    def _conversation(self, width: int, height: int, beside: bool, asking: bool) -> list[Line]:
        width -= PANEL_WIDTH * beside
        board, tall = self.dashboard, self.height >= TALL_FROM
        dock = [[(" ↳ ", "accent"), (one_line(text, width), "")] for text in self.early]
        if board and self.tiers:
            dock += board.dock(self.keys, width, folded=not (beside and tall), asking=asking)
            dock += [] if asking or self.prompt.menu else self.tiers.draw(self.keys, width, self.prompt.editor.text)
        dock = dock[: max(0, height - 1)]
        if self.transcript.blocks or self._resuming or (board and board.pinned):
            lines = self.transcript.draw(width, height - len(dock)) + dock
        else:
            lines = welcome_lines(self.keys, width, height - len(dock), self.height) + dock
        if not (board and beside):
            return lines
        panel = board.panel(self.theme, height, tall=tall) + [[]] * height
        return [[*fit(left, width), ("│ ", "faint"), *right] for left, right in zip(lines, panel, strict=False)]

    def _remark(self, width: int) -> list[Line]:
        text, style, until = self._flash
        if not text or (left := until - time.monotonic()) <= 0:
            return []
        self.redraw_in(left)
        return paragraphs(text, width - 4, style)[: max(1, self.height // 4)]

    def _edge(self, width: int, joins_panel: bool, scrolled: bool) -> Line:
        key, note = "", ""
        if scrolled:
            key, note = self.keys.label("bottom"), "goes to the end ↓"
        elif self.prompt.has_folds:
            key, note = self.keys.label("unfold"), "unfolds the paste"
        hint = [(key, "accent"), (f" {note}", "muted")] if note else None
        if joins_panel:
            return [*rule(width - PANEL_WIDTH, note=hint), ("┴" + "─" * (PANEL_WIDTH - 1), "faint")]
        return rule(width, note=hint)
