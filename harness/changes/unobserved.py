"""The one way to follow commands whose writes nobody reports: a look before each, and one after. It blocks."""

import os
import threading
from collections.abc import Callable, Container

from harness.changes.announced import Writer
from harness.changes.in_use import IN_USE, is_open_for_writing
from harness.changes.neighbours import Neighbours
from harness.changes.snapshot import Snapshot
from harness.changes.write_ahead import Running, Settled, WriteAheadLog
from harness.errors import UserError
from harness.policy.shell import parts_of

DURING_JOB = "changed while only a job was running"
BY_NEIGHBOUR = "changed by another session too"
COMMITTED = "someone else may have committed it or checked it out"
ELSEWHERE = "in another worktree"
UNNOTICED = "it is not known who changed it"


class Unobserved:
    def __init__(
        self,
        snapshot: Snapshot,
        ahead: WriteAheadLog,
        neighbours: Neighbours,
        busy: Container[bytes],
        moved_by_others: Callable[[Writer], set[bytes]],
    ) -> None:
        self._moved_by_others = moved_by_others
        self._snapshot, self._ahead, self._neighbours, self._busy = snapshot, ahead, neighbours, busy
        self.failure = ""  # why there is no snapshot
        self.running: list[Writer] = []
        self.jobs: list[Writer] = []
        self._last: Writer | None = None
        self._position = 0
        self._walking = threading.RLock()

    def prepare(self, *, thorough: bool = False) -> None:
        with self._walking:
            try:
                if self._snapshot.known is None:
                    self._snapshot.take()
                self.failure = ""
            except (UserError, OSError) as error:
                self.failure = str(error)
            self.catch_up(thorough=thorough)

    def begin(self, writer: Writer, roots: list[bytes]) -> None:
        with self._walking:
            if roots != self._snapshot.roots:  # the user has added a folder
                self.catch_up()
                self._snapshot.forget()
                self._snapshot.roots = roots
            named = (path for part in parts_of(writer.command, writer.cwd) or () for path in part.writes)
            self._snapshot.suspect(os.fsencode(path) for path in named if os.path.isfile(path))  # it may be mapped
            self.prepare()
            with self._ahead.lock:
                if not self.failure and not writer.ended:  # it may have been interrupted meanwhile
                    self.running.append(writer)
                    self._last = writer
                    self._ahead.note(Running(writer.owner, self._position, self._snapshot.save()))

    def end(self, writer: Writer) -> None:
        with self._ahead.lock:
            if writer not in self.running:
                return
        with self._walking:
            self.catch_up()
            self.running.remove(writer)
            self.jobs += [] if writer.ended else [writer]
            if not self.running:
                self._ahead.note(Running(None))

    def catch_up(self, *, thorough: bool = False) -> None:
        """What has changed is a running command's. With only a job running it is in doubt, and else someone else's.

        A `thorough` one then walks, for what no watcher tells of: writes to mapped memory, or from another machine.
        """
        with self._walking:
            if self._snapshot.known is None:
                return
            ended = [job for job in self.jobs if job.ended]
            if self.running:
                self._attribute(self.running[-1], "")
            else:
                self._attribute(next(reversed(self.jobs), None), DURING_JOB)
            self.jobs = [job for job in self.jobs if job not in ended]
            if thorough and self._snapshot.is_watched and self._last and not self.running:
                self._attribute(self._last, UNNOTICED, everywhere=True)

    def _attribute(self, writer: Writer | None, doubt: str, *, everywhere: bool = False) -> None:
        position = self._neighbours.position()
        changes = self._snapshot.changes(self._busy, by_command=bool(self.running), everywhere=everywhere)
        if writer and changes:
            theirs = self._neighbours.changed([change.path for change in changes], self._position)
            others = (top for top in self._snapshot.repositories(linked=True) if not writer.cwd.is_relative_to(top))
            apart = tuple(os.fsencode(top) + b"/" for top in others if top.name not in writer.command)
            doubts = {each.path: ELSEWHERE for each in changes if each.path.startswith(apart)}
            doubts |= {each.path: IN_USE for each in changes if each.after and is_open_for_writing(each.path)}
            doubts |= dict.fromkeys(self._moved_by_others(writer), COMMITTED)
            doubts |= dict.fromkeys(theirs, BY_NEIGHBOUR)
            found = [Settled(writer.owner, each, doubt=doubts.get(each.path, doubt)) for each in changes]
            self._ahead.note(*found)
            own = [each.change for each in found if each.change and not each.doubt]
            self._neighbours.tell(change.path for change in own)
            writer.changes += own
        self._position = position
