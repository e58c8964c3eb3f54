"""Saves a path's bytes when its writer announces a change, and looks again as soon as the change is over.

Looking soon matters: what the user saves in that file next, while the command still runs, is then not the agent's.
"""

import contextlib
import fcntl
import os
import signal
import stat
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

from agent.tool import PendingWrite, ToolError
from harness.changes.blobs import Blobs
from harness.changes.ledger import Owner
from harness.changes.rebuildable import CACHE_TAG, ENVIRONMENT, Rebuildable, is_byte_code
from harness.changes.versions import GIT, SPECIAL, Disk, FileChange, FileState, Version, same, stamp_of
from harness.changes.write_ahead import Settled, Touched, WriteAheadLog

SETTLE_S = 0.03  # between looks; nobody edits and saves a file in less
PAUSE_S = 0.1
STALLED_S = 1.0  # a change that has not shown by then has failed
BATCH = 25  # paths looked at in one go, while their command may be waiting
BURST = 200  # changes with no pause; more are a build, which is not held up by looks until it pauses


@dataclass(eq=False)
class Writer:
    """One call, with any job that it leaves."""

    owner: Owner
    named: bool = False  # it names its files beforehand, as `edit` does, and they are looked at when it ends
    ended: bool = False
    changes: list[FileChange] = field(default_factory=list)


@dataclass(slots=True)
class _Pending:
    writer: Writer
    before: FileState | None
    stamp: bytes  # at the latest announcement
    at: float


class Announced:
    """The changes that are under way. It blocks, and any thread may call it."""

    def __init__(
        self,
        blobs: Blobs,
        ahead: WriteAheadLog,
        rebuildable: Rebuildable,
        on_change: Callable[[dict[bytes, FileState | None]], None],
    ) -> None:
        self._blobs, self._ahead, self._rebuildable, self._on_change = blobs, ahead, rebuildable, on_change
        self.pending: dict[bytes, _Pending] = {}
        self._links: dict[int, set[bytes]] = {}  # by inode, the names that commands have linked
        self._unsaved_own: dict[bytes, Version] = {}  # files that the agent made, and that could not be saved
        self._latest, self._burst = 0.0, 0  # when a change was last announced, and how many since a pause
        self._woken = threading.Event()
        self._thread: threading.Thread | None = None

    def before_write(self, writer: Writer, write: PendingWrite) -> None:
        """Raises ToolError if the change could not be undone."""
        path, source = os.fsencode(write.path), os.fsencode(write.source)
        writer.ended = False
        with self._ahead.lock:
            if path.endswith((CACHE_TAG, ENVIRONMENT)):
                self._check_marker(path)
            if write.operation == "rename":
                for inner in self._tree(source):
                    self._announce(writer, source + inner)
                    self._announce(writer, path + inner)
            else:
                self._announce(writer, path, destroys=write.operation in ("write", "remove"))
            if write.operation == "link" and not self._rebuildable.covers(source) and (status := _status(source)):
                self._links.setdefault(status.st_ino, set()).update((path, source))
            elif write.operation in ("write", "chmod") and self._links and (status := _status(path)):
                for twin in self._links.get(status.st_ino, ()):
                    self._announce(writer, twin)

    def before_named(self, writer: Writer, paths: Iterable[bytes]) -> None:
        with self._ahead.lock:
            for path in paths:
                self._announce(writer, path)

    def unsettled(self, writer: Writer) -> list[bytes]:
        with self._ahead.lock:
            return [path for path, entry in self.pending.items() if entry.writer is writer]

    def settle(self, paths: Iterable[bytes], *, unfinished_too: bool = True) -> None:
        """Note how they turned out. One that is still being written stays pending, from where it is now."""
        paths = list(paths)
        for start in range(0, len(paths), BATCH):
            with self._ahead.lock:
                self._rebuildable.look_again()
                disk, found = Disk(self._blobs), dict[bytes, FileState | None]()
                for path in paths[start : start + BATCH]:
                    entry = self.pending.get(path)
                    if entry and ((over := _is_over(path, entry)) or (unfinished_too and not entry.writer.named)):
                        found |= self._look(disk, path, entry, over)
                self._ahead.note()
                self._on_change(found)

    def _announce(self, writer: Writer, path: bytes, *, destroys: bool = True) -> None:
        entry = self.pending.get(path)
        if entry is None and not writer.named and self._rebuildable.covers(path):
            return
        if entry and entry.writer is not writer:
            self._on_change(self._look(Disk(self._blobs), path, entry, over=True))
            entry = None
        self._latest, self._burst = time.monotonic(), self._burst + 1
        try:
            status = os.lstat(path)
        except (FileNotFoundError, NotADirectoryError):
            status = None
        except OSError as error:
            raise _refusal(error.strerror or "") from error
        if entry is None:
            before = Disk(self._blobs).read(path, status) if status else None
            entry = self.pending[path] = _Pending(writer, before, b"", 0)
            self._ahead.note(Touched(writer.owner, path, before), at_once=bool(before) or self._burst < BURST)
            if not writer.named:
                self._wake()
        entry.stamp, entry.at = stamp_of(status) if status else b"", self._latest
        version = entry.before.version if entry.before and destroys else None
        if version and version.unsaved not in ("", SPECIAL, GIT) and not same(version, self._unsaved_own.get(path)):
            raise _refusal(version.unsaved)

    def _look(self, disk: Disk, path: bytes, entry: _Pending, over: bool) -> dict[bytes, FileState | None]:
        writer, before, rebuildable = entry.writer, entry.before, self._rebuildable
        made_rebuildable = not (before or writer.named) and (
            rebuildable.covers(path) or (os.path.isdir(path) and rebuildable.proves(path))
        )
        now = None if made_rebuildable else disk.look(path, before, only_to_show=over and not before)
        change = FileChange.between(path, before, now)
        self._ahead.note(Settled(writer.owner, change), at_once=False)
        if over:
            del self.pending[path]
        else:
            entry.before = now
            self._ahead.note(Touched(writer.owner, path, now))
        if not change.is_real:
            return {}
        if now and now.version.unsaved and (not before or path in self._unsaved_own):
            self._unsaved_own[path] = now.version
        writer.changes.append(change)
        return {path: now}

    def _check_marker(self, path: bytes) -> None:
        """Marking a folder that holds work does not make that work rebuildable."""
        folder = os.path.dirname(path)
        if not os.path.lexists(path) and os.path.isdir(folder):
            entries = (self.pending.get(os.path.join(folder, name)) for name in os.listdir(folder))
            if any(entry is None or entry.before for entry in entries):
                self._rebuildable.distrust(folder)
        self._rebuildable.look_again()

    def _tree(self, top: bytes) -> Iterator[bytes]:
        """What a rename moves, as endings to add to either name."""
        endings = [b""]
        while endings:
            yield (ending := endings.pop())
            status = _status(top + ending)
            if status and stat.S_ISDIR(status.st_mode):
                try:
                    inner = [top + ending + b"/" + name for name in os.listdir(top + ending) if name != b".git"]
                except OSError as error:
                    raise _refusal(error.strerror or "") from error
                kept = (path for path in inner if not is_byte_code(path) and not self._rebuildable.proves(path))
                endings += (path[len(top) :] for path in kept)

    def _wake(self) -> None:
        if not self._woken.is_set():
            self._woken.set()
        if self._thread is None:
            self._thread = threading.Thread(target=self._keep_settling, name="undo", daemon=True)
            self._thread.start()

    def _keep_settling(self) -> None:
        while True:
            self._woken.wait(STALLED_S)
            time.sleep(SETTLE_S)
            with self._ahead.lock:
                quiet_s = time.monotonic() - self._latest
                if not self.pending:
                    self._thread, self._burst = None, 0
                    return
                if quiet_s > STALLED_S:  # only files that are held open are left, such as a server's log
                    self._woken.clear()
                self._burst = 0 if quiet_s > PAUSE_S else self._burst
                most = BURST if len(self.pending) <= BURST else 0  # a backlog is worked off only in silence
                paths = list(self.pending) if self._burst <= most else []
            for start in range(0, len(paths), BATCH):
                if self._burst <= most:
                    self.settle(paths[start : start + BATCH], unfinished_too=False)
                    time.sleep(0)  # a command that waits for the lock gets it


def _is_over(path: bytes, entry: _Pending) -> bool:
    """A write is announced before it happens, and an open file can be written to unannounced."""
    if entry.writer.ended or entry.writer.named:
        return entry.writer.ended
    age, status = time.monotonic() - entry.at, _status(path)
    happened = age > STALLED_S or (age > SETTLE_S and entry.stamp != (stamp_of(status) if status else b""))
    return happened and not (status and stat.S_ISREG(status.st_mode) and _may_be_open_for_writing(path))


def _may_be_open_for_writing(path: bytes) -> bool:
    """Linux grants a read lease only on a file that no process has open for writing."""
    if sys.platform == "linux":
        with contextlib.suppress(OSError), open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb", 0) as file:
            fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)  # the usual signal, should a writer come, would kill us
            fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
            fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_UNLCK)
            return False
    return True


def _status(path: bytes) -> os.stat_result | None:
    try:
        return os.lstat(path)
    except OSError:
        return None


def _refusal(why: str) -> ToolError:
    return ToolError(f"Its old bytes could not be saved for undo ({why}), so it was left alone.")
