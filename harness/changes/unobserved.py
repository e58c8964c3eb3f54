"""The one way to follow commands whose writes nobody reports: a walk before each, and one after. It blocks."""

import threading
import time
from collections.abc import Container

from harness.changes.announced import Writer
from harness.changes.neighbours import Neighbours
from harness.changes.snapshot import Snapshot
from harness.changes.write_ahead import Running, Settled, WriteAheadLog
from harness.errors import UserError

STALE_S = 0.1  # until then, the walk after one command can stand for the walk before the next of the same reply
DURING_JOB = "changed while only a job was running"
BY_NEIGHBOUR = "changed by another session too"


class Unobserved:
    def __init__(
        self, snapshot: Snapshot, ahead: WriteAheadLog, neighbours: Neighbours, busy: Container[bytes]
    ) -> None:
        self._snapshot, self._ahead, self._neighbours, self._busy = snapshot, ahead, neighbours, busy
        self.failure = ""  # why there is no snapshot
        self.running: list[Writer] = []
        self.jobs: list[Writer] = []
        self.walked_at = 0.0
        self._position = 0
        self._walking = threading.RLock()

    def prepare(self) -> None:
        with self._walking:
            try:
                if self._snapshot.known is None:
                    self._snapshot.take()
                self.failure = ""
            except (UserError, OSError) as error:
                self.failure = str(error)

    def begin(self, writer: Writer, roots: list[bytes]) -> None:
        with self._walking:
            if roots != self._snapshot.roots:  # the user has added a folder
                self.catch_up()
                self._snapshot.forget()
                self._snapshot.roots, self.walked_at = roots, 0
            self.prepare()
            if time.monotonic() - self.walked_at > STALE_S:
                self.catch_up()
            if not self.failure:
                with self._ahead.lock:
                    self._snapshot.save()
                    self.running.append(writer)
                    if writer.ended:  # it was interrupted meanwhile
                        self.running.remove(writer)
                    else:
                        self._ahead.note(Running(writer.owner, self._position))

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

    def catch_up(self) -> None:
        """What has changed is a running command's. With only a job running it is in doubt, and else someone else's."""
        with self._walking:
            if self._snapshot.known is None:
                return
            writer = self.running[-1] if self.running else next(reversed(self.jobs), None)
            ended = [job for job in self.jobs if job.ended]
            position = self._neighbours.position()
            changes = self._snapshot.changes(self._busy, by_command=bool(self.running))
            if writer:
                theirs = self._neighbours.changed([change.path for change in changes], self._position)
                doubt = "" if self.running else DURING_JOB
                found = [
                    Settled(writer.owner, each, doubt=BY_NEIGHBOUR if each.path in theirs else doubt)
                    for each in changes
                ]
                self._ahead.note(*found)
                own = [each.change for each in found if each.change and not each.doubt]
                self._neighbours.tell(change.path for change in own)
                writer.changes += own
            self.jobs = [job for job in self.jobs if job not in ended]
            self._position, self.walked_at = position, time.monotonic()
