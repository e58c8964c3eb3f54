"""Tells the tracker what one agent's turns and calls are doing."""

import asyncio
import contextlib
import os
import time
from collections.abc import Callable

from agent.events import CallEnded, ReplyBegan
from agent.tool import Output, Page, ToolError
from harness.events import Event
from harness.features.undo.ledger import Owner
from harness.features.undo.shadow import ShadowError
from harness.features.undo.tracker import PAUSE_S, CommandPeriod, Tracker
from harness.features.undo.versions import FileState
from harness.session.seams import Invocation
from harness.session.session import Session
from tools.jobs import Jobs
from tools.revision import QUICK_BYTES
from tools.threads import perform


class CallTracking:
    def __init__(self, session: Session, tracker: Tracker, jobs: Jobs, main: Session) -> None:
        """A subagent works for the turn of `main` that sent it off, however long it takes."""
        self._session, self._tracker, self._main = session, tracker, main
        self._jobs: Callable[[], set[str]] = lambda: set(jobs.running())
        self._inherited = None if session is main else tracker.owner
        self._commands: dict[str, tuple[CommandPeriod, set[str]]] = {}
        self._writes: dict[str, tuple[Owner, list[bytes]]] = {}
        self._timer: asyncio.TimerHandle | None = None

    async def before_call(self, invocation: Invocation) -> None:
        effects, owner, tracker = invocation.effects, self._inherited or self._tracker.owner, self._tracker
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
        await self._tracker.flush(last=not (self._inherited and self._main.turns.busy))

    def _end_command(self, period: CommandPeriod, jobs_before: set[str]) -> None:
        if started := self._jobs() - jobs_before:
            period.lingers = lambda: bool(started & self._jobs())
        else:
            period.end = time.time_ns()
        self._stop_timer()
        self._timer = asyncio.get_running_loop().call_later(PAUSE_S, self._tracker.catch_up)

    def _stop_timer(self) -> None:
        if self._timer:
            self._timer.cancel()

    async def _look(self, paths: list[bytes]) -> dict[bytes, FileState | None]:
        slow = any(os.path.isfile(path) and os.path.getsize(path) > QUICK_BYTES for path in paths)
        return await perform(lambda: self._tracker.look(paths), slow=slow)


def install(session: Session, tracker: Tracker, jobs: Jobs, main: Session) -> None:
    tracking, seams = CallTracking(session, tracker, jobs, main), session.seams
    seams.before_call.append(tracking.before_call)
    seams.after_call.append(tracking.after_call)
    seams.after_turn.append(tracking.after_turn)
    session.events.subscribers.append(tracking.follow)
