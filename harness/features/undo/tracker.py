"""Follows the workspace through a turn, and tells the agent's changes from everyone else's.

`edit` and `write` name their file, which is looked at before and after. A command names nothing, and a walk around each
would slow every step. So the times at which commands ran are noted, and a later walk gives a change to the agent unless
the file's own time says that no command was running.
"""

import asyncio
import contextlib
import os
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from agent.serialize import encodable
from harness.features.undo.ledger import CHANGES, OPEN, WARNED, Batch, Opened, Owner, keep_edits
from harness.features.undo.shadow import Shadow, ShadowError
from harness.features.undo.snapshot import Snapshot, holds_home
from harness.features.undo.versions import FileChange, FileState, joined, tick
from harness.features.undo.walk import GIT, WalkResult
from harness.session.session import Session
from harness.settings.schema import Mode
from tools.threads import perform

PAUSE_S = 0.25  # nobody edits and saves a file in less
WALK_SHARE = 0.01  # of a pause, the most that the walk after it may add
NAMES_KEPT = 20
HEAD_START_S = 3  # for the first request, if no reply begins sooner; the provider's SDK takes two to import


@dataclass
class CommandPeriod:
    """A time during which a command, or a job that it started, may have changed files."""

    owner: Owner
    start: int
    end: int | None = None
    lingers: Callable[[], bool] | None = None  # set while only its job runs


class Tracker:
    """One for a session and its subagents."""

    def __init__(self, session: Session) -> None:
        self._session = session
        added = {(session.root / os.path.expanduser(name)).resolve() for name in session.settings.add_dirs}
        folders = sorted({session.root, *(folder for folder in added if not holds_home(folder))})
        roots = [folder for folder in folders if not any(other in folder.parents for other in folders)]
        self.shadow = Shadow(session.project.folder / "snapshots")
        self.snapshot = Snapshot(roots, self.shadow, session.id)
        self.failure = ""  # why there is no snapshot of the whole workspace
        self.turn = 0
        self.periods: list[CommandPeriod] = []
        self.edits: defaultdict[Owner, list[FileChange]] = defaultdict(list)
        self._others: dict[bytes, None] = {}
        self._commanded: set[Owner] = set()
        self._opened: set[Owner] = set()
        self._writing: dict[bytes, FileState | None] = {}
        self._handled: set[bytes] = set()  # paths about which the walk under way is out of date
        self._walk: asyncio.Task[None] | None = None
        self._first: asyncio.Task[None] | None = None  # the walk that every change waits for
        self._walked_at = 0
        self._walk_s = 0.0
        self._message = 0
        self.go = asyncio.Event()  # the session's first walk would slow its first request, so it waits for this

    @property
    def owner(self) -> Owner:
        said = self._session.history.branch.said
        return Owner(self.turn, said[-1].id if said else 0)

    async def begin_turn(self) -> None:
        """Start the turn's snapshot."""
        self.turn, self._message = self._session.history.last_id, 0
        self._first = self.walk(baseline=not self._opened)
        if not self.go.is_set():
            asyncio.get_running_loop().call_later(HEAD_START_S, self.go.set)

    async def before_change(self, owner: Owner) -> None:
        self.go.set()
        if self._first is None or (self._message and owner.message > self._message):  # /rewind may cut the turn here
            self._first = self.walk(baseline=not self._opened)
        self._message = max(self._message, owner.message)
        await asyncio.shield(self._first)
        if owner not in self._opened:
            self._session.record(OPEN, Opened(owner))
            self._opened.add(owner)

    async def begin_command(self, owner: Owner) -> CommandPeriod:
        self._end_jobs()
        last = max([self._walked_at, *(period.end or time.time_ns() for period in self.periods[-1:])])
        if (time.time_ns() - last) / 1e9 > max(PAUSE_S, self._walk_s / WALK_SHARE):
            await asyncio.shield(self.walk())
        self.periods.append(CommandPeriod(owner, time.time_ns()))
        self._commanded.add(owner)
        return self.periods[-1]

    def catch_up(self) -> None:
        """Collect what commands did while the model thinks, before the user changes the same files."""
        self._end_jobs()
        if self.periods and all(period.end for period in self.periods) and not (self._walk and not self._walk.done()):
            self.walk()

    def begin_write(self, owner: Owner, seen: dict[bytes, FileState | None]) -> None:
        outside = []
        for path, now in seen.items():
            self._writing[path] = now
            if self.covers(path):
                status = os.lstat(path) if now and self.periods else None
                self._notice(path, now, status.st_ctime_ns if status else None)
            else:
                outside.append(FileChange(path, now.version if now else None, None))
        if outside:
            self._session.record(OPEN, Opened(owner, tuple(outside)))

    def end_write(self, owner: Owner, seen: dict[bytes, FileState | None]) -> None:
        for path, now in seen.items():
            if path in self._writing:  # two calls of one step may have made the same folder
                before = self._writing.pop(path)
                self.edits[owner].append(
                    FileChange(path, before.version if before else None, now.version if now else None)
                )
                self._handled.add(path)
                if self.covers(path):
                    self.snapshot.update(path, now)

    def drop_write(self, paths: Sequence[bytes], error: OSError) -> None:
        for path in paths:
            self._writing.pop(path, None)
        self._session.notice(f"The change to {self.name(paths[-1])} cannot be undone: {error}", "warning", "undo")

    def covers(self, path: bytes) -> bool:
        return not self.failure and self.snapshot.covers(path)

    def unprotected(self, mode: Mode) -> list[Path]:
        """What the snapshot does not cover. Ask just before a command starts, when the turn's snapshot is complete."""
        if self.failure:  # in the other modes a person has approved the command, and has been told
            paths = self.snapshot.roots if mode == "auto" else []
        else:
            paths = [path for path in self.snapshot.uncovered() if os.path.lexists(path)]
        return [Path(os.fsdecode(path)) for path in sorted(paths)]

    def look(self, paths: Sequence[bytes]) -> dict[bytes, FileState | None]:
        return {path: self.snapshot.look(path) for path in paths}

    @property
    def busy(self) -> bool:
        return bool(self._writing) or any(not period.end and not period.lingers for period in self.periods)

    async def flush(self, *, last: bool = False) -> None:
        """Log the changes so far. After a turn's `last` flush, what its jobs do counts as someone else's."""
        self._end_jobs(every=last)
        if self.periods:
            await asyncio.shield(self.walk())
        pending, self.edits = self.edits, defaultdict(list)
        for owner, edits in pending.items():
            if net := [edit for chain in joined(edits).values() for edit in chain]:
                others = tuple(map(self.name, list(self._others)[:NAMES_KEPT]))
                batch = Batch(owner, keep_edits(self.shadow, net), owner in self._commanded, others)
                self._session.record(CHANGES, batch)
        self._others.clear()
        if last and not self.periods and not self._writing:
            if self._opened:
                self._session.record(OPEN, None)
            self._opened.clear()
            self._first = None

    def name(self, path: bytes) -> str:
        return self._session.workspace.name(Path(os.fsdecode(path)))

    def walk(self, *, baseline: bool = False) -> asyncio.Task[None]:
        self._walk = asyncio.create_task(self._walk_after(self._walk, baseline))
        return self._walk

    async def close(self) -> None:
        await self.flush(last=True)
        if self._walk:
            self._walk.cancel()
            await asyncio.wait([self._walk])
        if not self._opened and self.turn:
            self.snapshot.baseline.unlink(missing_ok=True)

    async def _walk_after(self, earlier: asyncio.Task[None] | None, baseline: bool) -> None:
        if earlier:
            await earlier
        await self.go.wait()
        began = time.time_ns()
        try:
            if deleted := baseline and self.shadow.was_deleted():
                self.snapshot.known.clear()
                self.snapshot.unsaved.clear()
            if not self.shadow.is_open:
                await perform(self.shadow.open)
            if not self.snapshot.known:
                await perform(self.snapshot.load)
            if baseline or not self.failure:
                self._handled.clear()
                began = time.time_ns()
                found = await perform(self.snapshot.walk)
                if deleted or self.failure:  # with nothing to compare with, every file would pass for the agent's
                    found.shifted = set(found.changed)
                self._absorb(found)
                self._walk_s = (time.time_ns() - began) / 1e9
                if baseline:
                    await perform(self.snapshot.save)
                self.failure = ""
        except (ShadowError, OSError, RecursionError) as error:
            self.failure = "folders are nested too deeply" if isinstance(error, RecursionError) else str(error)
            with contextlib.suppress(OSError):
                self.snapshot.baseline.unlink()
        self.periods = [period for period in self.periods if not period.end or period.end > began]
        self._walked_at = began
        self._warn()

    def _absorb(self, found: WalkResult) -> None:
        for path, now in found.changed.items():
            if path in found.shifted:
                self.snapshot.update(path, now)
            elif path not in self._handled and path not in self._writing:
                self._notice(path, now, found.times.get(path))
        for path in found.departed:
            self.snapshot.update(path, None)

    def _notice(self, path: bytes, now: FileState | None, touched: int | None) -> None:
        edit = FileChange(path, self.snapshot.version(path), now.version if now else None)
        self.snapshot.update(path, now)
        if edit.before == edit.after:
            return
        if owner := author(self.periods, touched, self._walked_at):
            self.edits[owner].append(edit)
        elif self._opened:
            self._others[path] = None

    def _end_jobs(self, every: bool = False) -> None:
        for period in self.periods:
            if period.lingers and (every or not period.lingers()):
                period.end, period.lingers = time.time_ns(), None

    def _warn(self) -> None:
        session = self._session
        if self.failure:
            still = " Those of edit and write still can." if self.shadow.is_open else ""
            text = f"There is no snapshot, since {self.failure}: what commands change cannot be undone.{still}"
        elif left := [f"{self.name(path)} ({why})" for path, why in self.snapshot.uncovered().items() if why != GIT]:
            text = f"Undo cannot restore these, so no sandboxed command may change them: {listed(sorted(left))}."
        else:
            return
        if encodable(text) != session.history.latest(WARNED):
            session.record(WARNED, text)
            session.notice(text, "warning", "undo")


def author(periods: Sequence[CommandPeriod], touched: int | None, last_walk: int) -> Owner | None:
    """Whose change it is. What was deleted has no time, and what came in a moved folder has an old one."""
    if touched is None or touched < last_walk - tick(touched):
        return periods[-1].owner if periods else None
    during = (
        period for period in reversed(periods) if period.start - tick(touched) <= touched <= (period.end or touched)
    )
    return next((period.owner for period in during), None)


def listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - NAMES_KEPT:,} more" if len(names) > NAMES_KEPT else ""
    return ", ".join(names[:NAMES_KEPT]) + more
