"""Finds the changes of a process that was killed before it could log them. It blocks."""

import os
from collections.abc import Callable
from pathlib import Path

import msgspec
from msgspec.structs import replace

from harness.changes.blobs import Blobs
from harness.changes.build_deletions import outcome
from harness.changes.ledger import Owner
from harness.changes.neighbours import Neighbours
from harness.changes.rebuildable import Rebuildable
from harness.changes.references import GitState, change_between, read_git_state
from harness.changes.snapshot import Snapshot
from harness.changes.unobserved import BY_NEIGHBOUR
from harness.changes.versions import Disk, FileChange, FileState
from harness.changes.write_ahead import Kept, Logged, Running, Settled, Touched, Watching, WriteAheadLog
from harness.errors import UserError
from harness.repo.git import GitError

AFTER_KILL = "Plimsoll was killed before it could tell whose change this is"


class _Unfinished:
    """What the notes leave open."""

    def __init__(self, ahead: WriteAheadLog) -> None:
        self.settled: list[Settled] = []
        self.touched: dict[bytes, Touched] = {}
        self.kept: dict[bytes, Kept] = {}
        self.watching: dict[bytes, Watching] = {}
        self.running = Running(None)
        self.since_saved: dict[bytes, FileState | None] = {}  # what the saved snapshot lacks
        for note in ahead.left_over():
            match note:
                case Touched():
                    self.touched[note.path] = note
                case Kept():
                    self.kept.setdefault(note.path, note)
                case Watching():
                    self.watching[note.top] = note
                case Running():
                    self.running, self.since_saved = note, dict(note.changed)
                case Logged():
                    del self.settled[: note.count]
                case Settled(change=change, git=git):
                    self.settled.append(note)
                    self.watching.pop(git.top if git else b"", None)
                    if change:
                        self.touched.pop(change.path, None)
                        self.kept.pop(change.path, None)
                        self.since_saved[change.path] = FileState(change.after) if change.after else None


def take_up_notes(
    file: Path, ahead: WriteAheadLog, blobs: Blobs, neighbours: Neighbours, warn: Callable[[str], None]
) -> None:
    """Those of a process that stayed behind for its jobs, and has ended."""
    theirs = WriteAheadLog(file.parent, file.name)
    blobs.look_again()
    try:
        no_snapshot = Snapshot([], blobs, Rebuildable([]), theirs.lock)  # no command was running
        ahead.note(*recover(theirs, blobs, no_snapshot, neighbours, warn))
    except (UserError, OSError) as error:
        warn(f"Some of what an earlier run's jobs changed cannot be undone: {error}")
    theirs.clear()


def recover(
    ahead: WriteAheadLog, blobs: Blobs, snapshot: Snapshot, neighbours: Neighbours, warn: Callable[[str], None]
) -> list[Settled]:
    """Anyone may have changed a file since. Only bringing back one that is gone can cost them nothing."""
    left, disk = _Unfinished(ahead), Disk(blobs)
    changes: list[tuple[Owner, FileChange]] = [
        (note.owner, FileChange.between(path, note.before, disk.look(path))) for path, note in left.touched.items()
    ]
    builds = Rebuildable(list(snapshot.roots))
    for settled in filter(None, (outcome(kept, builds, blobs, disk) for kept in left.kept.values())):
        doubt = settled.doubt or (AFTER_KILL if settled.change and settled.change.after else "")
        left.settled.append(replace(settled, doubt=doubt))
    theirs: set[bytes] = set()
    if (owner := left.running.owner) and snapshot.resume():
        snapshot.update(left.since_saved)
        walked = snapshot.changes(left.touched, by_command=True, everywhere=True)
        theirs = neighbours.changed([change.path for change in walked], left.running.position)
        changes += ((owner, change) for change in walked)
    snapshot.known = None
    for owner, change in changes:
        doubt = BY_NEIGHBOUR if change.path in theirs else AFTER_KILL if change.after else ""
        left.settled.append(Settled(owner, change, doubt=doubt))
    for note in left.watching.values():
        if os.path.lexists(note.top + b"/.git"):
            top, before = Path(os.fsdecode(note.top)), msgspec.msgpack.decode(blobs.load(note.state), type=GitState)
            try:
                moves = change_between(top, before, read_git_state(top), lambda name: True)
            except GitError as error:
                warn(f"What the last command did to branches and the index cannot be undone, since {error}")
            else:
                left.settled.append(Settled(note.owner, git=moves, doubt=AFTER_KILL))
    return left.settled
