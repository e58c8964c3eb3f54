"""Tells the tracker what one agent's calls are doing, and puts the files that a command changed on its result."""

import asyncio
from collections.abc import Callable
from functools import partial

from msgspec.structs import replace

from agent.events import ReplyBegan
from agent.figures import counted
from agent.tool import Output, Page, ToolError
from harness.changes.announced import Writer
from harness.changes.preview import diff_of, listed, loader, name_of, rows_of, show_line_counts, unified
from harness.changes.tracker import Tracker
from harness.changes.versions import FileChange, overall
from harness.events import Event
from harness.session.seams import Invocation, Run
from harness.session.session import Session
from harness.window.gate import DIFF_CHARACTERS
from tools.threads import finish, perform

NAMED_TO_MODEL = 10


class CallTracking:
    def __init__(self, session: Session, tracker: Tracker, main: Session, observes: Callable[[], bool]) -> None:
        """A subagent works for the turn of `main` that sent it off, however long it takes."""
        self._session, self._tracker, self._observes = session, tracker, observes
        self._inherited = None if session is main else tracker.owner
        self._preparing: asyncio.Task[None] | None = None
        self._prepared_for = -1  # a turn

    async def record(self, invocation: Invocation, run: Run) -> Output | Page:
        session, tracker, effects = self._session, self._tracker, invocation.effects
        named, earlier = not (effects.command or effects.external), session.jobs.last_number
        writer = Writer(self._inherited or tracker.owner, named, effects.command or "", effects.cwd or session.root)
        writer.hooked = any(hook.event == "after_tool" for hook in session.settings.hooks)
        if self._preparing and tracker.has_snapshot:
            self._preparing.cancel()
        try:
            await (
                tracker.begin_write(writer, effects.writes)
                if named
                else tracker.begin_command(writer, invocation.scope)
            )
            result = await run()
        except ToolError:
            writer.saved = dict.fromkeys(effects.writes)
            raise
        finally:
            if isinstance(invocation.result, Output) and invocation.result.saved:
                writer.saved = dict.fromkeys(effects.writes, invocation.result.saved)
            own = range(earlier + 1, session.jobs.last_number + 1)
            ending = asyncio.create_task(tracker.end(writer, partial(self._runs, own) if own and not named else None))
            unsettled = await finish(ending)
        if named or not isinstance(result, Output) or not (writer.changes or unsettled):
            return result
        diff, summary, line = await perform(partial(self._described, list(writer.changes), unsettled, invocation))
        foot, summary = (
            "\n".join(filter(None, (result.foot, line))),
            " · ".join(filter(None, (result.summary, summary))),
        )
        return replace(result, diff=diff, summary=summary, foot=foot)

    def follow(self, event: Event) -> None:
        if not isinstance(event, ReplyBegan) or self._inherited or self._session.mode == "plan":
            return
        if not self._observes() and (self._preparing is None or self._preparing.done()):
            first, self._prepared_for = self._prepared_for != self._tracker.turn, self._tracker.turn
            self._preparing = self._session.spawn(self._tracker.prepare_snapshot(thorough=first))

    def _runs(self, jobs: range) -> bool:
        return any(row.running and row.number in jobs for row in self._session.jobs.rows())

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
            name_of(row, name) + (" (new)" if diff.old is None else " (deleted)" if diff.new is None else "")
            for row, diff in zip(rows, diffs, strict=True)
        ]
        count = sum(len(row.changes) for row in rows)
        summary = f"{counted(count, 'file')} {show_line_counts(diffs)}"
        return unified(shown, DIFF_CHARACTERS), summary, f"Changed: {listed(names, NAMED_TO_MODEL)}"


def install(session: Session, tracker: Tracker, main: Session, observes: Callable[[], bool]) -> None:
    """`observes` guesses whether the next command's writes will be observed."""
    tracking = CallTracking(session, tracker, main, observes)
    session.seams.record = tracking.record
    session.events.subscribers.append(tracking.follow)
