"""Tells the tracker what one agent's calls are doing, and puts the files that a command changed on its result."""

import asyncio
import os
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from agent.events import ReplyBegan
from agent.tool import Change, Output, Page, Scope, ToolError
from harness.changes.announced import Writer
from harness.changes.diffs import FileDiff
from harness.changes.preview import diff_of, listed, loader, rows_of, show_size, unified, with_generated_marked
from harness.changes.tracker import Tracker
from harness.changes.versions import FileChange, overall
from harness.events import Event
from harness.paths import real, within
from harness.session.seams import Invocation, Run
from harness.session.session import Session
from harness.window.gate import DIFF_CHARACTERS
from tools.threads import finish, perform

NAMED_TO_MODEL = 10
NAMED_IN_FOLDER = 2  # of a build's or a tool's. One or two may be what the command was for
LOGGED_PATHS = 50  # on one result. Past it their folders stand for them, and undo's own store has each one


class CallTracking:
    def __init__(self, session: Session, tracker: Tracker, main: Session, observes: Callable[[], bool]) -> None:
        """A subagent works for the turn of `main` that sent it off, however long it takes."""
        self._session, self._tracker, self._observes = session, tracker, observes
        self._inherited = None if session is main else tracker.owner
        self._apart = None if session.checkout == main.checkout else session.checkout.top
        self._preparing: asyncio.Task[None] | None = None
        self._prepared_for = -1  # a turn

    async def record(self, invocation: Invocation, run: Run) -> Output | Page:
        session, tracker, effects = self._session, self._tracker, invocation.effects
        named, earlier = not (effects.command or effects.external), session.jobs.last_number
        if named and self._apart:  # the files of a subagent's worktree are recorded when they are merged
            return await run()
        writer = Writer(self._inherited or tracker.owner, named, effects.command or "", effects.cwd or session.root)
        writer.apart = self._apart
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
        return await perform(partial(self._with_changes, result, list(writer.changes), unsettled, invocation.scope))

    def follow(self, event: Event) -> None:
        if not isinstance(event, ReplyBegan) or self._inherited or self._session.mode == "plan":
            return
        if not self._observes() and (self._preparing is None or self._preparing.done()):
            first, self._prepared_for = self._prepared_for != self._tracker.turn, self._tracker.turn
            self._preparing = self._session.spawn(self._tracker.prepare_snapshot(thorough=first))

    def _runs(self, jobs: range) -> bool:
        return any(row.running and row.number in jobs for row in self._session.jobs.rows())

    def _with_changes(self, result: Output, changes: list[FileChange], unsettled: list[bytes], scope: Scope) -> Output:
        """A diff and a summary for the screen, a line for the model, and paths for the log."""
        name, load, root = self._tracker.name, loader(self._tracker.blobs), self._session.root
        if unsettled:
            names = [name(path) for path in {*unsettled, *(change.path for change in changes)}]
            diff, summary = "", f"about {len(names):,} files"
            line = f"Changed {summary}: {listed(_outermost(names), NAMED_TO_MODEL)}"
        elif rows := rows_of(list(filter(_still_holds, overall(changes))), root):
            diffs = with_generated_marked([diff_of(row, name, load) for row in rows], root)
            shown = (replace(one, old="", new="", note="hidden") if scope.hidden(one.file) else one for one in diffs)
            names, diff = [one.path for one in diffs], unified(shown, DIFF_CHARACTERS)
            summary = show_size(diffs)
            line = f"Changed: {listed(_for_model(diffs), NAMED_TO_MODEL)}"
        else:
            return result
        paths = [str(root / each) for each in (names if len(names) <= LOGGED_PATHS else _outermost(names))]
        noted = {change.path for change in result.changes}
        return replace(
            result,
            diff=diff,
            summary=" · ".join(filter(None, (result.summary, summary))),
            foot="\n".join(filter(None, (result.foot, line))),
            changes=(
                *result.changes,
                *(Change(path, "", known=False) for path in paths[:LOGGED_PATHS] if path not in noted),
            ),
        )


def _still_holds(change: FileChange) -> bool:
    """A build or an environment that was deleted may be there again, since what tools create there is not recorded."""
    return change.is_real and bool(change.after or not os.path.lexists(change.path))


def _for_model(diffs: Sequence[FileDiff]) -> list[str]:
    """The project's own files come first. A build's output, or a tool's folder in the home, is named as a whole."""
    names, by_folder, home = [], defaultdict(list), real(Path.home())
    for diff in diffs:
        top = (
            diff.file.relative_to(home).parts[0] if os.path.isabs(diff.path) and within(diff.file.parent, home) else ""
        )
        if top.startswith(".") or diff.generated:
            by_folder[top or diff.path.partition("/")[0]].append(diff)
        else:
            names.append(_marked(diff))
    for held in by_folder.values():
        if len(held) <= NAMED_IN_FOLDER:
            names += map(_marked, held)
        else:
            kind = "ignored files" if all(diff.generated for diff in held) else "files"
            names.append(f"{kind} in {os.path.commonpath([diff.path for diff in held])}/")
    return names


def _marked(diff: FileDiff) -> str:
    return diff.path + (" (new)" if diff.old is None else " (deleted)" if diff.new is None else "")


def _outermost(names: list[str]) -> list[str]:
    """Each file or folder at the top of the workspace that holds any of them. Outside it, their own folders."""
    tops = {os.path.dirname(name) + "/" if os.path.isabs(name) else "".join(name.partition("/")[:2]) for name in names}
    return sorted(top for top in tops if top + "/" not in tops)


def install(session: Session, tracker: Tracker, main: Session, observes: Callable[[], bool]) -> None:
    """`observes` guesses whether the next command's writes will be observed."""
    tracking = CallTracking(session, tracker, main, observes)
    session.seams.record = tracking.record
    session.events.subscribers.append(tracking.follow)
