"""Follows the workspace through a turn, and tells the agent's changes from everyone else's.

`edit` and `write` name their file, which is looked at before and after. A command names nothing, and a walk around each
would slow every step. So the times at which commands ran are noted, and a later walk gives a change to the agent unless
the file's own time says that no command was running.
"""

from __future__ import annotations

import asyncio
import contextlib
import os
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from agent.text import encodable
from harness.paths import project_dir
from harness.undo.ledger import CHANGES, OPEN, Batch, Opened, Owner, keep_edits
from harness.undo.shadow import Shadow, ShadowError
from harness.undo.snapshot import Snapshot, holds_home
from harness.undo.survey import GIT, Findings
from harness.undo.versions import Edit, Sighting, joined, tick
from tools.threads import perform

if TYPE_CHECKING:
    from harness.session.session import Session

PAUSE_S = 0.25  # nobody edits and saves a file in less
WALK_SHARE = 0.01  # of a pause, the most that the walk after it may add
NAMES_KEPT = 20


@dataclass
class Spell:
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
        self.shadow = Shadow(project_dir(session.root) / "snapshots")
        self.snapshot = Snapshot(roots, self.shadow, session.id)
        self.failure = ""  # why there is no snapshot of the whole workspace
        self.turn = 0
        self.spells: list[Spell] = []
        self.edits: defaultdict[Owner, list[Edit]] = defaultdict(list)
        self._others: dict[bytes, None] = {}
        self._commanded: set[Owner] = set()
        self._opened: set[Owner] = set()
        self._writing: dict[bytes, Sighting | None] = {}
        self._handled: set[bytes] = set()  # paths about which the walk under way is out of date
        self._walk: asyncio.Task[None] | None = None
        self._first: asyncio.Task[None] | None = None  # the walk that every change waits for
        self._walked_at = 0
        self._walk_s = 0.0
        self._message = 0
        self.go = asyncio.Event()  # the session's first walk would slow its first request, so it waits for this

    def begin(self) -> None:
        """Start the turn's snapshot."""
        self.turn, self._message = self._session.history.last_id, 0
        self._first = self.walk(baseline=not self._opened)

    async def before_change(self, owner: Owner) -> None:
        self.go.set()
        if self._first is None or (self._message and owner.message > self._message):  # /rewind may cut the turn here
            self._first = self.walk(baseline=not self._opened)
        self._message = max(self._message, owner.message)
        await asyncio.shield(self._first)
        if owner not in self._opened:
            self._session.record(OPEN, Opened(owner))
            self._opened.add(owner)

    async def begin_command(self, owner: Owner) -> Spell:
        self._end_jobs()
        last = max([self._walked_at, *(spell.end or time.time_ns() for spell in self.spells[-1:])])
        if (time.time_ns() - last) / 1e9 > max(PAUSE_S, self._walk_s / WALK_SHARE):
            await asyncio.shield(self.walk())
        self.spells.append(Spell(owner, time.time_ns()))
        self._commanded.add(owner)
        return self.spells[-1]

    def catch_up(self) -> None:
        """Collect what commands did while the model thinks, before the user changes the same files."""
        self._end_jobs()
        if self.spells and all(spell.end for spell in self.spells) and not (self._walk and not self._walk.done()):
            self.walk()

    def begin_write(self, owner: Owner, seen: dict[bytes, Sighting | None]) -> None:
        outside = []
        for path, now in seen.items():
            self._writing[path] = now
            if self.covers(path):
                status = os.lstat(path) if now and self.spells else None
                self._notice(path, now, status.st_ctime_ns if status else None)
            else:
                outside.append(Edit(path, now.version if now else None, None))
        if outside:
            self._session.record(OPEN, Opened(owner, tuple(outside)))

    def end_write(self, owner: Owner, seen: dict[bytes, Sighting | None]) -> None:
        for path, now in seen.items():
            if path in self._writing:  # two calls of one step may have made the same folder
                before = self._writing.pop(path)
                self.edits[owner].append(Edit(path, before.version if before else None, now.version if now else None))
                self._handled.add(path)
                if self.covers(path):
                    self.snapshot.update(path, now)

    def drop_write(self, paths: Sequence[bytes], error: OSError) -> None:
        for path in paths:
            self._writing.pop(path, None)
        self._session.notice(f"The change to {self.name(paths[-1])} cannot be undone: {error}", "warning", "undo")

    def covers(self, path: bytes) -> bool:
        return not self.failure and self.snapshot.covers(path)

    def look(self, paths: Sequence[bytes]) -> dict[bytes, Sighting | None]:
        return {path: self.snapshot.look(path) for path in paths}

    @property
    def busy(self) -> bool:
        return bool(self._writing) or any(not spell.end and not spell.lingers for spell in self.spells)

    async def flush(self, *, last: bool = False) -> None:
        """Log the changes so far. After a turn's `last` flush, what its jobs do counts as someone else's."""
        self._end_jobs(every=last)
        if self.spells:
            await asyncio.shield(self.walk())
        pending, self.edits = self.edits, defaultdict(list)
        for owner, edits in pending.items():
            if net := [edit for chain in joined(edits).values() for edit in chain]:
                others = tuple(map(self.name, list(self._others)[:NAMES_KEPT]))
                batch = Batch(owner, keep_edits(self.shadow, net), owner in self._commanded, others)
                self._session.record(CHANGES, batch)
        self._others.clear()
        if last and not self.spells and not self._writing:
            if self._opened:
                self._session.record(OPEN, None)
            self._opened.clear()
            self._first = None

    def name(self, path: bytes) -> str:
        return encodable(self._session.workspace.name(Path(os.fsdecode(path))))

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
                found = await perform(self.snapshot.survey)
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
        self.spells = [spell for spell in self.spells if not spell.end or spell.end > began]
        self._walked_at = began
        self._warn()

    def _absorb(self, found: Findings) -> None:
        for path, now in found.changed.items():
            if path in found.shifted:
                self.snapshot.update(path, now)
            elif path not in self._handled and path not in self._writing:
                self._notice(path, now, found.times.get(path))
        for path in found.departed:
            self.snapshot.update(path, None)

    def _notice(self, path: bytes, now: Sighting | None, touched: int | None) -> None:
        edit = Edit(path, self.snapshot.version(path), now.version if now else None)
        self.snapshot.update(path, now)
        if edit.before == edit.after:
            return
        if owner := author(self.spells, touched, self._walked_at):
            self.edits[owner].append(edit)
        elif self._opened:
            self._others[path] = None

    def _end_jobs(self, every: bool = False) -> None:
        for spell in self.spells:
            if spell.lingers and (every or not spell.lingers()):
                spell.end, spell.lingers = time.time_ns(), None

    def _warn(self) -> None:
        session = self._session
        if self.failure:
            still = " Those of edit and write still can." if self.shadow.is_open else ""
            text = f"There is no snapshot, since {self.failure}: what commands change cannot be undone.{still}"
        elif left := [f"{self.name(path)} ({why})" for path, why in self.snapshot.uncovered().items() if why != GIT]:
            text = f"Undo cannot restore these, so no sandboxed command may change them: {listed(sorted(left))}."
        else:
            return
        if text != session.history.latest("undo.warned", str):
            session.record("undo.warned", encodable(text))
            session.notice(text, "warning", "undo")


def author(spells: Sequence[Spell], touched: int | None, last_walk: int) -> Owner | None:
    """Whose change it is. What was deleted has no time, and what came in a moved folder has an old one."""
    if touched is None or touched < last_walk - tick(touched):
        return spells[-1].owner if spells else None
    during = (spell for spell in reversed(spells) if spell.start - tick(touched) <= touched <= (spell.end or touched))
    return next((spell.owner for spell in during), None)


def listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - NAMES_KEPT:,} more" if len(names) > NAMES_KEPT else ""
    return ", ".join(names[:NAMES_KEPT]) + more
