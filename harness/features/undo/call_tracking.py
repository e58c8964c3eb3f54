"""Tells the tracker what one agent's calls are doing, and puts the files that a command changed on its result."""

import asyncio
from collections.abc import Callable
from functools import partial

from msgspec.structs import replace

from agent.events import CallEnded, ReplyBegan
from agent.figures import counted
from agent.tool import Output, Page
from harness.changes.announced import Writer
from harness.changes.preview import diff_of, listed, loader, name_of, rows_of, show_line_counts, unified
from harness.changes.tracker import Tracker
from harness.changes.versions import FileChange, overall
from harness.events import Event
from harness.session.seams import Invocation
from harness.session.session import Session
from harness.window.gate import DIFF_CHARACTERS
from tools.threads import perform

NAMED_TO_MODEL = 10


class CallTracking:
    def __init__(self, session: Session, tracker: Tracker, main: Session, observes: Callable[[], bool]) -> None:
        """A subagent works for the turn of `main` that sent it off, however long it takes."""
        self._session, self._tracker, self._observes = session, tracker, observes
        self._inherited = None if session is main else tracker.owner
        self._calls: dict[str, tuple[Writer, int]] = {}  # with the number of the latest job before each
        self._ending: set[asyncio.Task[list[bytes]]] = set()
        self._prepared = session is not main

    async def before_call(self, invocation: Invocation) -> None:
        session, effects = self._session, invocation.effects
        runs = bool(effects.external or (effects.command and not session.seams.is_read_only(effects.command)))
        if not runs and not effects.writes:
            return
        writer = Writer(self._inherited or self._tracker.owner, named=not runs)
        self._calls[invocation.call.id] = writer, session.jobs.last_number
        if runs:
            await self._tracker.begin_command(writer, invocation.scope, effects.cwd or session.root)
        else:
            await self._tracker.begin_write(writer, effects.writes)

    async def after_call(self, invocation: Invocation, result: Output | Page) -> Output | Page:
        if invocation.call.id not in self._calls:
            return result
        writer = self._calls[invocation.call.id][0]
        unsettled = await asyncio.shield(self._end(invocation.call.id))
        if writer.named or not isinstance(result, Output) or not (writer.changes or unsettled):
            return result
        diff, summary, line = await perform(partial(self._described, list(writer.changes), unsettled, invocation))
        foot, summary = (
            "\n".join(filter(None, (result.foot, line))),
            " · ".join(filter(None, (result.summary, summary))),
        )
        return replace(result, diff=diff, summary=summary, foot=foot)

    def follow(self, event: Event) -> None:
        if isinstance(event, CallEnded) and event.call_id in self._calls:  # it failed, or was interrupted
            self._end(event.call_id)
        elif isinstance(event, ReplyBegan):
            self._tracker.expect_pause()
            if not self._prepared and self._session.mode != "plan" and not self._observes():
                self._prepared = True
                self._session.spawn(self._tracker.prepare_snapshot())

    async def after_turn(self) -> None:
        await asyncio.gather(*self._ending)

    def _end(self, call_id: str) -> asyncio.Task[list[bytes]]:
        jobs, (writer, earlier) = self._session.jobs, self._calls.pop(call_id)
        own = range(earlier + 1, jobs.last_number + 1)

        def lingers() -> bool:
            return any(row.running and row.number in own for row in jobs.rows())

        task = asyncio.create_task(self._tracker.end(writer, lingers if own and not writer.named else None))
        self._ending.add(task)
        task.add_done_callback(self._ending.discard)
        return task

    def _described(self, changes: list[FileChange], unsettled: list[bytes], call: Invocation) -> tuple[str, str, str]:
        """The diff and a summary for the screen, and a line for the model."""
        name, load = self._tracker.name, loader(self._tracker.blobs)
        if unsettled:
            paths = {*unsettled, *(change.path for change in changes)}
            tops = sorted({"".join(name(path).partition("/")[:2]) for path in paths})
            return (
                "",
                f"about {len(paths):,} files",
                f"Changed about {len(paths):,} files: {listed(tops, NAMED_TO_MODEL)}",
            )
        if not (rows := rows_of(overall(changes), self._session.root)):
            return "", "", ""
        diffs = [diff_of(row, name, load) for row in rows]
        shown = (
            replace(diff, old="", new="", note="hidden") if call.scope.hidden(diff.file) else diff for diff in diffs
        )
        names = [
            name_of(row, name) + " (new)" * (diff.old is None) + " (deleted)" * (diff.new is None)
            for row, diff in zip(rows, diffs, strict=True)
        ]
        count = sum(len(row.changes) for row in rows)
        summary = f"{counted(count, 'file')} {show_line_counts(diffs)}"
        return unified(shown, DIFF_CHARACTERS), summary, f"Changed: {listed(names, NAMED_TO_MODEL)}"


def install(session: Session, tracker: Tracker, main: Session, observes: Callable[[], bool]) -> None:
    """`observes` guesses whether the next command's writes will be observed."""
    tracking, seams = CallTracking(session, tracker, main, observes), session.seams
    seams.before_call.append(tracking.before_call)
    seams.after_call.append(tracking.after_call)
    seams.after_turn.append(tracking.after_turn)
    session.events.subscribers.append(tracking.follow)
