"""The board's view of the machine: this TUI's sessions, those of other processes, and the latest saved ones."""

import asyncio
import contextlib
from collections.abc import Callable
from pathlib import Path

import msgspec

from harness.errors import UserError
from harness.session.interface import Checkout, SavedSession, open_and_latest, open_sessions
from tui import wire
from tui.board.holder import Holder
from tui.board.rows import Row, live_row, order, saved_row
from tui.sessions import OpenSessions

LATEST = 20  # closed sessions of this repository, and of all others; /resume searches the rest


class Survey:
    def __init__(self, sessions: OpenSessions, holder: Holder, root: Path) -> None:
        self._sessions, self._holder = sessions, holder
        self.checkout = Checkout.at(root)
        self.project = self.checkout.project.folder.name
        self._saved: list[SavedSession] = []
        self._saved_for: object = None
        self._held: dict[Path, list[Row]] = {}

    def rows(self) -> list[Row]:
        """Those of this TUI are current, and the others as of the last `look`."""
        held = (row for rows in self._held.values() for row in rows)
        rows = {row.id: row for row in (*map(saved_row, self._saved), *held, *map(live_row, self._sessions.links))}
        return sorted(rows.values(), key=lambda row: order(row, self.project))

    async def look(self, found: Callable[[], None] = lambda: None) -> None:
        """`found` is called as each part comes in, so that a process that does not answer holds up no other."""

        async def ask(holder: Path) -> None:
            rows: list[Row] = []
            with contextlib.suppress(UserError, msgspec.ValidationError):  # its log then speaks for it
                rows = msgspec.convert(
                    (await asyncio.to_thread(wire.call, holder, {"verb": "rows"}))["rows"], list[Row]
                )
            self._held[holder] = rows
            found()

        async def read() -> None:
            opened = {(each.id, each.state) for each in open_sessions()}
            told = {link.id for link in self._sessions.links} | {row.id for rows in self._held.values() for row in rows}
            if opened != self._saved_for or any(id not in told for id, _ in opened):  # no other log can have changed
                self._saved = await asyncio.to_thread(open_and_latest, self.checkout.project, LATEST)
                self._saved_for = opened
                found()

        others = [holder for holder in wire.holders() if str(holder) != self._holder.socket]
        self._held = {holder: rows for holder, rows in self._held.items() if holder in others}
        await asyncio.gather(read(), *map(ask, others))

    async def tell(self, row: Row, verb: str, **details: object) -> None:
        request = {"verb": verb, "id": row.id, **msgspec.to_builtins(details)}
        if reachable(row).holder:
            await asyncio.to_thread(wire.call, Path(row.holder), request)
        else:
            self._holder.obey(request)


def reachable(row: Row) -> Row:
    if row.where == "another program":
        process = next((each.process for each in open_sessions() if each.id == row.id), "?")
        raise UserError(f"Process {process} has it: print mode, an editor, or a TUI that is suspended.")
    return row
