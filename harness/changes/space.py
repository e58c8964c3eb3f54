"""The disk space that saved versions take: measuring it, keeping it within the budget, and freeing it. It blocks."""

import contextlib
import shutil
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path

from harness.changes.blobs import Blobs
from harness.changes.ledger import Batch, Ledger, Move
from harness.log.file import LogError
from harness.log.sessions import UNDO, session_folders, unused

CHECKED_BYTES = 50_000_000  # how much a session saves between two looks at all the others


class DiskBudget:
    def __init__(self, most_bytes: int) -> None:
        self._most_bytes = most_bytes
        self.share = most_bytes // 2  # for one session's versions, and as much again for its snapshot
        self._checked_at: int | None = None  # the size of this session's versions

    def is_crowded(self, blobs: Blobs) -> bool:
        """Each turn should have half of the share to itself."""
        return blobs.size > self.share // 2

    def free_oldest_turns(self, ledger: Ledger, blobs: Blobs) -> None:
        """The latest turn that changed anything can still be undone, however large it was."""
        entries: dict[int, Batch | Move] = {**ledger.batches, **ledger.moves}
        turns: dict[int, list[Batch | Move]] = {}
        for number, entry in sorted(entries.items(), reverse=True):
            turns.setdefault(entry.owner.turn if isinstance(entry, Batch) else -number, []).append(entry)

        def blobs_of(turn: list[Batch | Move]) -> Iterator[str]:
            for entry in turn:
                yield from (entry.edits, entry.git)
                yield from (change.objects for change in ledger.git_of(entry))
                sides = (side for edit in ledger.edits_of(entry) for side in (edit.before, edit.after) if side)
                yield from (blobs.kept_file(side.mark).name if side.mark else side.blob for side in sides)

        blobs.keep_only(map(blobs_of, turns.values()), self.share // 4)
        blobs.most_bytes = max(self.share, blobs.size + self.share // 2)

    def is_due(self, blobs: Blobs) -> bool:
        return blobs.folder.exists() and (self._checked_at is None or blobs.size > self._checked_at + CHECKED_BYTES)

    def free_oldest_sessions(self, blobs: Blobs) -> None:
        """Of all projects, until the rest fit."""
        self._checked_at = blobs.size
        sessions = [session for session in session_folders(None) if (session / UNDO).is_dir()]
        excess = size_of(sessions) - self._most_bytes
        while sessions and excess > 0:
            oldest = sessions.pop()
            with contextlib.suppress(LogError, FileNotFoundError):
                own = [status.st_size for file in (oldest / UNDO).rglob("*") if (status := file.lstat()).st_nlink == 1]
                free_session(oldest)
                excess -= sum(own)


def size_of(sessions: Iterable[Path]) -> int:
    """A snapshot that they share counts once, and an object that a repository still has not at all."""
    sizes = {}
    for file in (file for session in sessions for file in (session / UNDO).rglob("*")):
        with contextlib.suppress(FileNotFoundError):
            status = file.lstat()
            if stat.S_ISREG(status.st_mode) and (status.st_nlink == 1 or file.parent.name == UNDO):
                sizes[status.st_ino] = status.st_size
    return sum(sizes.values())


def free_session(session: Path) -> None:
    """Raises LogError if it is in use."""
    with unused(session):
        shutil.rmtree(session / UNDO, ignore_errors=True)
