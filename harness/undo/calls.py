"""Tells the tracker what one agent's turns and calls are doing."""

from __future__ import annotations

import asyncio
import contextlib
import os
import time
from typing import TYPE_CHECKING

from agent.events import CallEnded, ReplyBegan
from agent.tool import Output, Page, ToolError
from harness.events import Event
from harness.undo.ledger import Owner
from harness.undo.shadow import ShadowError
from harness.undo.tracker import PAUSE_S, Spell, Tracker
from harness.undo.versions import Sighting
from tools.jobs import Jobs
from tools.revision import QUICK_BYTES
from tools.threads import perform

if TYPE_CHECKING:
    from harness.session.executor import Invocation
    from harness.session.session import Session

HEAD_START_S = 3  # for the first request, if no reply begins sooner; the provider's SDK takes two to import


class Calls:
    def __init__(self, session: Session, tracker: Tracker) -> None:
        self._session, self._tracker = session, tracker
        self._inherited: Owner | None = session.parent.feature(Calls).owner if session.parent else None
        self._commands: dict[str, tuple[Spell, set[str]]] = {}
        self._writes: dict[str, tuple[Owner, list[bytes]]] = {}
        self._timer: asyncio.TimerHandle | None = None

    @property
    def owner(self) -> Owner:
        """A subagent works for the turn that sent it off, however long it takes."""
        said = self._session.history.branch.said
        return self._inherited or Owner(self._tracker.turn, said[-1].id if said else 0)

    async def before_turn(self) -> None:
        self._tracker.begin()
        if not self._tracker.go.is_set():
            asyncio.get_running_loop().call_later(HEAD_START_S, self._tracker.go.set)

    async def before_call(self, invocation: Invocation) -> None:
        effects, owner, tracker = invocation.effects, self.owner, self._tracker
        command = effects.command and not self._session.seams.is_read_only(effects.command)
        waits_for_job = invocation.tool.name == "job" and self._jobs()
        if command or effects.external or waits_for_job:
            await tracker.before_change(owner)
            self._commands[invocation.call.id] = await tracker.begin_command(owner), self._jobs()
        elif effects.writes:
            await tracker.before_change(owner)
            if not tracker.shadow.is_open:
                return
            folders = [folder for path in effects.writes for folder in path.parents if not os.path.lexists(folder)]
            paths = [os.fsencode(path) for path in (*folders, *effects.writes)]
            try:
                tracker.begin_write(owner, await self._look(paths))
            except (OSError, ShadowError) as error:
                raise ToolError(f"Not written, since the old bytes could not be saved for undo: {error}") from error
            self._writes[invocation.call.id] = owner, paths

    async def after_call(self, invocation: Invocation, result: Output | Page) -> Output | Page:
        if write := self._writes.get(invocation.call.id):
            with contextlib.suppress(OSError):  # the write stands, and its result must say so
                self._tracker.end_write(write[0], await self._look(write[1]))
                del self._writes[invocation.call.id]
        return result

    def follow(self, event: Event) -> None:
        if isinstance(event, ReplyBegan):
            self._tracker.go.set()
        elif isinstance(event, CallEnded):
            if command := self._commands.pop(event.call_id, None):
                self._end_command(*command)
            elif write := self._writes.pop(event.call_id, None):  # it failed or was interrupted
                try:
                    self._tracker.end_write(write[0], self._tracker.look(write[1]))
                except OSError as error:
                    self._tracker.drop_write(write[1], error)

    async def after_turn(self) -> None:
        self._stop_timer()
        await self._tracker.flush(last=not self._session.parent or not self._session.parent.turns.busy)

    def _end_command(self, spell: Spell, jobs_before: set[str]) -> None:
        if started := self._jobs() - jobs_before:
            spell.lingers = lambda: bool(started & self._jobs())
        else:
            spell.end = time.time_ns()
        self._stop_timer()
        self._timer = asyncio.get_running_loop().call_later(PAUSE_S, self._tracker.catch_up)

    def _stop_timer(self) -> None:
        if self._timer:
            self._timer.cancel()

    def _jobs(self) -> set[str]:
        return set(self._session.feature(Jobs).running())

    async def _look(self, paths: list[bytes]) -> dict[bytes, Sighting | None]:
        slow = any(os.path.isfile(path) and os.path.getsize(path) > QUICK_BYTES for path in paths)
        return await perform(lambda: self._tracker.look(paths), slow=slow)
