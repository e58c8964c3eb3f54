"""The disk space that saved versions take: measuring it, keeping it within the budget, and freeing it. It blocks."""

import contextlib
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

from harness.features.undo.blobs import Blobs
from harness.features.undo.ledger import Batch, Ledger, Move
from harness.log.file import LogError, LogFile
from harness.log.sessions import LOG, UNDO, session_folders
from harness.settings.schema import Settings

CHECKED_BYTES = 50_000_000  # how much a session saves between two looks at all the others


def session_share(settings: Settings) -> int:
    """For one session's versions, and as much again for its snapshot."""
    return settings.budgets.undo_bytes // 2


def size_of(sessions: Iterable[Path]) -> int:
    """A snapshot that they share counts once."""
    sizes = {}
    for file in (file for session in sessions for file in (session / UNDO).glob("*")):
        with contextlib.suppress(FileNotFoundError):
            status = file.stat()
            sizes[status.st_ino] = status.st_size
    return sum(sizes.values())


def free_session(session: Path) -> None:
    """Raises LogError if it is open."""
    with contextlib.closing(LogFile(session / LOG)):
        shutil.rmtree(session / UNDO, ignore_errors=True)


def free_oldest_sessions(most_bytes: int) -> None:
    """Of all projects, until the rest fit."""
    sessions = [session for session in session_folders(None) if (session / UNDO).is_dir()]
    excess = size_of(sessions) - most_bytes
    while sessions and excess > 0:
        oldest = sessions.pop()
        with contextlib.suppress(LogError, FileNotFoundError):
            own = [status.st_size for file in (oldest / UNDO).iterdir() if (status := file.stat()).st_nlink == 1]
            free_session(oldest)
            excess -= sum(own)


def is_crowded(blobs: Blobs) -> bool:
    """A turn should have half of the session's share to itself."""
    return blobs.size > blobs.most_bytes // 2


def free_oldest_turns(ledger: Ledger, blobs: Blobs) -> None:
    """The latest turn that changed anything can still be undone, however large it was."""
    entries: dict[int, Batch | Move] = {**ledger.batches, **ledger.moves}
    turns: dict[int, list[Batch | Move]] = {}
    for number, entry in sorted(entries.items(), reverse=True):
        turns.setdefault(entry.owner.turn if isinstance(entry, Batch) else -number, []).append(entry)

    def blobs_of(turn: list[Batch | Move]) -> Iterator[str]:
        for entry in turn:
            yield from (entry.edits, entry.git)
            yield from (side.blob for edit in ledger.edits_of(entry) for side in (edit.before, edit.after) if side)

    blobs.keep_only(map(blobs_of, turns.values()), blobs.most_bytes // 4)
