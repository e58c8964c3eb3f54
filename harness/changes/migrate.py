"""Format 1 kept the versions of a whole project in one bare git repository. This hands each session its own."""

import contextlib
import fcntl
import shutil
import sys
from collections.abc import Iterable
from pathlib import Path

import msgspec
from msgspec import Struct

from harness.changes.blobs import Blobs
from harness.changes.ledger import CHANGES, MOVES, Ledger, Owner
from harness.changes.snapshot import BASELINE, read_known
from harness.changes.versions import FileChange, FileState, Version
from harness.changes.write_ahead import Running, Touched, WriteAheadLog
from harness.log.file import LogError, LogFile, read_log
from harness.log.history import History
from harness.log.records import Topic
from harness.log.sessions import LOG, UNDO
from harness.paths import private_dir
from harness.repo.git import load_blobs

AT_ONCE = 200  # blobs held in memory


class _Opened(Struct, frozen=True):
    """It was logged before a turn's first change, and None once all its changes were."""

    owner: Owner
    outside: tuple[FileChange, ...] = ()  # files beyond the snapshot that were about to be written


_OPEN = Topic("undo.open", object)


def migrate_project(storage: Path, own: Path | None = None) -> None:
    """It blocks. `own` is the session that this process has open."""
    old = storage / "snapshots"
    if not (old / "HEAD").exists():
        return
    with open(old / "HEAD") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (old / "HEAD").exists():
            return
        sessions, in_use = [log.parent for log in storage.glob(f"sessions/*/{LOG}")], False
        for session in sessions:
            try:
                with contextlib.nullcontext() if session == own else contextlib.closing(LogFile(session / LOG)):
                    _migrate_session(session, old)
            except LogError:  # an earlier Plimsoll may be adding to it
                in_use = True
        if not in_use:
            shutil.rmtree(old)


def _migrate_session(session: Path, old: Path) -> None:
    if b'"undo.' not in (session / LOG).read_bytes():
        return
    history = History(read_log(session / LOG).entries)
    with contextlib.closing(Blobs(session / UNDO, sys.maxsize)) as blobs:
        _copy(old, blobs, (batch.edits for batch in history.all(CHANGES).values()))
        _copy(old, blobs, (move.edits for move in history.all(MOVES).values()))
        ledger = Ledger(history, blobs)
        edits = ledger.edits(ledger.batches | ledger.moves)
        _copy_versions(old, blobs, (side for edit in edits for side in (edit.before, edit.after)))
        _carry_over_killed_turn(history, ledger, blobs, old, old / "open" / session.name)


def _carry_over_killed_turn(history: History, ledger: Ledger, blobs: Blobs, old: Path, baseline: Path) -> None:
    """As the notes that a kill leaves today."""
    records = history.all(_OPEN)
    closed = max((number for number, mark in records.items() if mark is None), default=0)
    marks = [msgspec.convert(mark, _Opened) for number, mark in records.items() if number > closed]
    carried = old / "carried" / baseline.name
    if not marks or carried.exists():
        return
    known, ahead = read_known(baseline), WriteAheadLog(blobs.folder)
    versions = {edit.path: edit.before for mark in reversed(marks) for edit in mark.outside}
    outside = list(versions)
    versions |= {path: seen.version for path, seen in (known or {}).items()}
    logged = ledger.edits(number for number in sorted(ledger.batches | ledger.moves) if number > closed)
    versions |= {edit.path: edit.after for edit in logged}
    _copy_versions(old, blobs, versions.values())
    states = {path: FileState(version) for path, version in versions.items() if version}
    ahead.note(*(Touched(marks[0].owner, path, states.pop(path, None)) for path in outside))
    if known is not None:
        (blobs.folder / BASELINE).write_bytes(msgspec.msgpack.encode(states))
        ahead.note(Running(marks[0].owner))
    ahead.close()
    (private_dir(carried.parent) / carried.name).touch()


def _copy_versions(old: Path, blobs: Blobs, versions: Iterable[Version | None]) -> None:
    _copy(old, blobs, (version.blob for version in versions if version and version.blob))


def _copy(old: Path, blobs: Blobs, wanted: Iterable[str]) -> None:
    missing = [blob for blob in set(wanted) if blob not in blobs]
    for start in range(0, len(missing), AT_ONCE):
        with blobs.in_one_go():
            for data in load_blobs(old, missing[start : start + AT_ONCE], "--git-dir=.").values():
                blobs.add(data)
