"""The board's screen."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable

from msgspec.structs import replace
from textual.widget import Widget

from agent.figures import counted, show_dollars
from harness.errors import UserError
from harness.events import Question
from tui.board.rows import Row, row_lines
from tui.board.survey import Survey, reachable
from tui.dialogs.question import QuestionDialog, confirm
from tui.keys import bindings
from tui.lines import Line, hint_rows, indented, rule
from tui.widgets.lists import MOVES, EntryList
from tui.widgets.page import PageScreen
from tui.widgets.surface import Surface

LOOK_S = 1  # as often as a countdown changes


class Board(PageScreen[None]):
    DEFAULT_CSS = "Board > EntryList { height: 1fr; }"
    BINDINGS = [
        *MOVES,
        *bindings("board"),
        ("k", "move(-1)"),
        ("j", "move(1)"),
        ("pageup", "move(-5)"),
        ("pagedown", "move(5)"),
        ("enter", "act('open')"),
        ("a", "act('answer')"),
        ("x", "act('stop')"),
        ("r", "act('review')"),
        ("m", "act('merge')"),
        ("n", "start(True)"),
        ("h", "start(False)"),
    ]

    def __init__(
        self,
        survey: Survey,
        go_to: Callable[[Row, str], Awaitable[None]],
        start: Callable[[bool], Awaitable[None]],
        clock: Callable[[], float],
        in_sight: str,
    ) -> None:
        """`go_to` opens a session and runs a command in it. `start` begins a task, in a worktree or not."""
        super().__init__("Sessions")
        self._survey, self._go_to, self._start, self._clock, self._in_sight = survey, go_to, start, clock, in_sight
        self._rows: dict[str, Row] = {}
        self._layout_of_rows: list[tuple[str, int]] = []
        self._answering: tuple[Row, QuestionDialog] | None = None
        self._settled = False  # until all rows are in, or a key is pressed, the cursor seeks the likeliest
        self._list: EntryList[str] = EntryList(
            [], self._draw, lambda id: self.action_act("open"), height=self._height, clicks_twice=True
        )
        self._update()

    def body(self) -> Iterable[Widget]:
        return Surface(self._empty), self._list

    def note(self) -> str:
        def bill(rows: list[Row]) -> str:
            dollars = [row.summary.dollars for row in rows]
            return show_dollars(sum(filter(None, dollars))) + (" + $?" if None in dollars else "")

        rows = list(self._rows.values())
        opened = [row for row in rows if row.state != "closed"]
        return f"{len(opened)} open {bill(opened)}" + (f" · all {len(rows)} {bill(rows)}" if rows != opened else "")

    def keys(self) -> list[tuple[str, str]]:
        starts = [("n", "new in a worktree"), ("h", "new here")]
        if not (row := self._chosen):
            return starts
        answer = [("a", "answer")] if row.question else []
        stop = [] if row.state == "closed" else [("x", "stop" if row.state in ("asks", "running") else "close")]
        return [("enter", "open"), *answer, *stop, ("r", "review"), *[("m", "merge")] * row.in_worktree, *starts]

    def on_mount(self) -> None:
        self.app.spawn(self._watch(), self)

    def key_pressed(self, key: str) -> None:
        self._settled = True

    def action_board(self) -> None:
        self.finish()

    def on_mouse_down(self) -> None:
        self._settled = True

    def action_move(self, rows: int) -> None:
        self._list.move(rows)

    def action_start(self, in_worktree: bool) -> None:
        self._run(self._start(in_worktree))

    def action_act(self, verb: str) -> None:
        acts = {"answer": self._answer, "stop": self._stop, "review": self._review, "merge": self._merge}
        if (row := self._chosen) and reachable(row):
            self._run(acts[verb](row) if verb in acts else self._go_to(row, ""))

    def _run(self, work: Awaitable[None]) -> None:
        async def run() -> None:
            await work
            if not self.result.done():
                await self._survey.look(self._update)
                self._update()

        self.app.spawn(run())

    async def _answer(self, row: Row) -> None:
        if not (question := row.question):
            raise UserError("That session has no question.")
        dialog = QuestionDialog(replace(question, call_id=None))  # so Esc leaves it waiting
        self._answering = row, dialog
        if answer := await dialog.show(self):
            await self._survey.tell(row, "answer", question=question, answer=answer)

    def _withdraw_if_answered(self) -> None:
        """A notice takes its place, or the rest of a typed answer would be taken for the board's keys."""
        if not self._answering:
            return
        asked, dialog = self._answering
        now = self._rows.get(asked.id)
        if not dialog.result.done() and not (
            now and (now.question == asked.question or now.where == "another program")
        ):
            dialog.finish()
            QuestionDialog(Question("That question is no longer open")).open(self)

    async def _stop(self, row: Row) -> None:
        if row.state in ("asks", "running"):
            await self._survey.tell(row, "stop")
        elif row.state != "closed":
            jobs = f"That ends {counted(row.jobs, 'job')}. " if row.jobs else ""
            if await confirm(f"Close “{row.title}”?", "Close it", f"{jobs}Its work is kept, and it can be resumed."):
                await self._survey.tell(row, "close")

    async def _review(self, row: Row) -> None:
        await self._go_to(row, "/diff branch" if row.in_worktree else "/diff session")

    async def _merge(self, row: Row) -> None:
        if not row.in_worktree:
            raise UserError("That session has no worktree, so its work is in its checkout already.")
        if row.state in ("asks", "running"):
            raise UserError("It is still at work. Wait for it, or stop it first.")
        what = f"The work of “{row.title}” is committed, and merged into the checkout that it began from."
        if await confirm(f"Merge {row.summary.branch}?", "Merge", what):
            await self._go_to(row, "/worktree merge")

    @property
    def _chosen(self) -> Row | None:
        return self._rows.get(self._list.chosen or "")

    async def _watch(self) -> None:
        looking = None
        try:
            while True:
                if not looking or looking.done():
                    looking = self.app.spawn(self._survey.look(self._update))
                await asyncio.sleep(LOOK_S)
                self._settled |= looking.done()
                self._update()
        finally:
            if looking:
                looking.cancel()

    def _update(self) -> None:
        """The cursor stays on its session while the rows change places."""
        chosen, self._rows = self._list.chosen, {row.id: row for row in self._survey.rows()}
        layout, ids = [(row.id, row.height) for row in self._rows.values()], list(self._rows)
        if not self._settled:
            opened = (row for row in self._rows.values() if row.state != "closed")
            chosen = next((row.id for row in opened if row.question or row.id != self._in_sight), None)
        at = ids.index(chosen) if chosen in self._rows else min(self._list.highlighted or 0, max(0, len(ids) - 1))
        if layout != self._layout_of_rows:
            self._layout_of_rows = layout
            self._list.show(ids, at)
        self._list.highlighted = at
        self._list.redraw()
        self._withdraw_if_answered()
        self.app.redraw_in(0)

    def _foot(self, width: int) -> list[Line]:
        """Without the status and the question of the session behind it, since its row has those."""
        keys = [] if self.dialogs else hint_rows(width, *self.keys(), ("esc", "back"))
        return [*indented(self.app.remark(width), [(" ", "")]), rule(width), *keys]

    def _height(self, id: str, width: int) -> int:
        return self._rows[id].height

    def _draw(self, id: str, width: int) -> list[Line]:
        return row_lines(self._rows[id], self._survey.project, self._clock(), width)

    def _empty(self, width: int) -> list[Line]:
        return [] if self._rows else [[], [("   There is no session yet.", "muted")]]
