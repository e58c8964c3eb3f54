"""Finds the changes of a process that was killed before it could log them. It blocks."""

import contextlib
import os
from pathlib import Path

import msgspec

from harness.changes.blobs import Blobs
from harness.changes.ledger import Owner
from harness.changes.neighbours import Neighbours
from harness.changes.references import GitState, change_since, touched_at
from harness.changes.snapshot import Snapshot
from harness.changes.unobserved import BY_NEIGHBOUR
from harness.changes.versions import Disk, FileChange, FileState
from harness.changes.write_ahead import Logged, Running, Settled, Touched, Watching, WriteAheadLog
from harness.errors import UserError

BEAT_S = 0.25  # how often a running command marks the notes
GRACE_NS = 500_000_000  # from the last mark until its processes have been stopped too
AFTER_KILL = "changed after Plimsoll was killed"


class _Unfinished:
    """What the notes leave open."""

    def __init__(self, ahead: WriteAheadLog) -> None:
        self.settled: list[Settled] = []
        self.touched: dict[bytes, Touched] = {}
        self.watching: dict[bytes, Watching] = {}
        self.running = Running(None)
        self.since_saved: dict[bytes, FileState | None] = {}  # what the saved snapshot lacks
        for note in ahead.left_over():
            match note:
                case Touched():
                    self.touched[note.path] = note
                case Watching():
                    self.watching[note.top] = note
                case Running():
                    self.running, self.since_saved = note, {}
                case Logged():
                    del self.settled[: note.count]
                case Settled(change=change, git=git):
                    self.settled.append(note)
                    self.watching.pop(git.top if git else b"", None)
                    if change:
                        self.touched.pop(change.path, None)
                        self.since_saved[change.path] = FileState(change.after) if change.after else None


def recover(ahead: WriteAheadLog, blobs: Blobs, snapshot: Snapshot, neighbours: Neighbours) -> list[Settled]:
    until, left, disk = ahead.path.stat().st_mtime_ns + GRACE_NS, _Unfinished(ahead), Disk(blobs)
    changes: list[tuple[Owner, FileChange]] = [
        (note.owner, FileChange.between(path, note.before, disk.look(path))) for path, note in left.touched.items()
    ]
    theirs: set[bytes] = set()
    if (owner := left.running.owner) and snapshot.resume():
        snapshot.update(left.since_saved)
        walked = snapshot.changes(left.touched, by_command=True)
        theirs = neighbours.changed([change.path for change in walked], left.running.position)
        changes += ((owner, change) for change in walked)
    snapshot.known = None
    for owner, change in changes:
        doubt = BY_NEIGHBOUR if change.path in theirs else AFTER_KILL if _changed_at(change.path) > until else ""
        left.settled.append(Settled(owner, change, doubt=doubt))
    for note in left.watching.values():
        with contextlib.suppress(UserError):
            top, before = Path(os.fsdecode(note.top)), msgspec.msgpack.decode(blobs.load(note.state), type=GitState)
            doubt = AFTER_KILL if touched_at(top) > until else ""
            left.settled.append(Settled(note.owner, git=change_since(top, before), doubt=doubt))
    return left.settled


def _changed_at(path: bytes) -> int:
    """For what has gone, when the nearest folder last changed."""
    while not os.path.lexists(path):
        path = os.path.dirname(path)
    return os.lstat(path).st_ctime_ns
