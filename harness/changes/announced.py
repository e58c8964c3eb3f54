"""Saves a path's bytes when its writer announces a change, and looks again once the change is known to be over.

Looking soon matters: what the user saves in that file next, while the command still runs, is then not the agent's.
"""

import os
import stat
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from agent.tool import PendingWrite, Progress, ToolError
from harness.changes.blobs import Blobs
from harness.changes.in_use import IN_USE, is_open_for_writing
from harness.changes.ledger import Owner
from harness.changes.outside_saves import SAVED_MEANWHILE, OutsideSaves
from harness.changes.rebuildable import MARKERS, Rebuildable, is_by_product
from harness.changes.versions import DIFFED_BYTES, Disk, FileChange, FileState, Version, mark_of, status_of
from harness.changes.write_ahead import Settled, Touched, WriteAheadLog
from tools.letter_case import spelt
from tools.stamps import stamp_at

# These three only say when to look. What a look may conclude rests on the kernel's word alone.
LOOK_S = 0.03
PAUSE_S = 0.1
BURST = 200  # changes with no pause; more are a build, which is not held up by looks until it pauses
BATCH = 25  # paths looked at in one go, while their command may be waiting
MOVED_BYTES = 10_000_000  # copied of what a command only moves, so that source files can still be merged and shown
AFTER_COMMAND = "changed again after the command"

Calls = list[Callable[[], Progress]]


@dataclass(eq=False)
class Writer:
    """One call, with any job that it leaves."""

    owner: Owner
    named: bool = False  # it names its files beforehand, as `edit` does, and they are looked at when it ends
    command: str = ""
    cwd: Path = Path("/")
    ended: bool = False
    changes: list[FileChange] = field(default_factory=list)
    locked: set[bytes] = field(default_factory=set)  # the refs that its processes have written
    pointed: set[bytes] = field(default_factory=set)  # the commits that they wrote there
    moved_bytes: int = 0
    saved: dict[Path, tuple[bytes | None, bytes] | None] = field(default_factory=dict)  # see `Announced.wrote`
    hooked: bool = False  # a hook may change those files further
    apart: Path | None = None  # the subagent's worktree that it runs in, where only the shared refs are followed


@dataclass(slots=True)
class _Pending:
    writer: Writer
    before: FileState | None
    calls: Calls
    final: bytes = b""  # its stamp when the command ended, if the look comes later
    from_build: bool = False  # it was moved out of a build, and is followed even if it makes another one here


class Announced:
    """The changes that are under way. It blocks, and any thread may call it."""

    def __init__(
        self,
        blobs: Blobs,
        ahead: WriteAheadLog,
        rebuildable: Rebuildable,
        on_change: Callable[[dict[bytes, FileState | None]], None],
        on_pause: Callable[[], bool],
    ) -> None:
        """`on_pause` takes its own looks, and says whether it needs more."""
        self._blobs, self._ahead, self._rebuildable = blobs, ahead, rebuildable
        self._on_change, self._on_pause = on_change, on_pause
        self.pending: dict[bytes, _Pending] = {}
        self._links: dict[int, set[bytes]] = {}  # by inode, the names that commands have linked
        self._own: set[bytes] = set()  # the marks of files that the agent made, and that were not saved
        self._unmarked: dict[bytes, Writer] = {}  # rebuildable folders whose marker a command has touched
        self._latest, self._burst = 0.0, 0  # when a change was last announced, and how many since a pause
        self._outside = OutsideSaves(ahead.lock, lambda path: Disk(blobs).look(path))
        self._woken = threading.Event()
        self._thread: threading.Thread | None = None

    def before_write(self, writer: Writer, write: PendingWrite) -> None:
        """Raises ToolError if the change could not be undone."""
        path, source, calls = os.fsencode(write.path), os.fsencode(write.source), [write.progress]
        with self._ahead.lock:
            if path.endswith(MARKERS):
                self._check_marker(writer, path)
            if write.operation == "rename":
                # Where the disk ignores case, the file that it replaces may be spelt otherwise.
                if (replaced := os.fsencode(spelt(write.path))) not in (path, source):
                    self._announce(writer, replaced, calls)
                covers = self._rebuildable.covers
                from_build = (covers(source) or self._rebuildable.proves(source)) and not covers(path)
                for inner in self._tree(source, with_builds=from_build):
                    self._announce(writer, source + inner, calls, destroys=covers(path + inner), from_build=from_build)
                    self._announce(writer, path + inner, calls, absent=replaced != path, from_build=from_build)
                    self._outside.forget(source + inner)
            else:
                self._announce(writer, path, calls, destroys=write.operation in ("write", "remove"))
            if write.operation == "link" and not self._rebuildable.covers(source) and (status := status_of(source)):
                self._links.setdefault(status.st_ino, set()).update((path, source))
            elif write.operation in ("write", "chmod") and self._links and (status := status_of(path)):
                for twin in self._links.get(status.st_ino, ()):
                    self._announce(writer, twin, calls)
            if write.operation == "write" and path in self.pending:
                self._outside.opening(path, burst=self._burst >= BURST)
            elif write.operation != "chmod":
                self._outside.forget(path)
                self._outside.forget(source)

    def before_named(self, writer: Writer, paths: Iterable[bytes]) -> None:
        with self._ahead.lock:
            for path in paths:
                self._announce(writer, path, [])

    def wrote(self, path: bytes, saved: tuple[bytes | None, bytes] | None, *, last: bool) -> None:
        """A tool knows just what it replaced, if anything, so a save of the user's on either side stays theirs."""
        with self._ahead.lock:
            if not (entry := self.pending.get(path)):
                return
            change = FileChange(path, None, None)
            if saved:
                mode = status.st_mode if (status := status_of(path)) else stat.S_IFREG | 0o644
                sides = (None if data is None else Version(mode, self._blobs.add(data, always=True)) for data in saved)
                change = FileChange(path, next(sides), next(sides))
            now = FileState(change.after) if change.after else entry.before
            self._on_change(self._settled(entry, change, now, over=last or not saved))

    def unsettled(self, writer: Writer) -> list[bytes]:
        with self._ahead.lock:
            return [path for path, entry in self.pending.items() if entry.writer is writer]

    def put_off(self, paths: Iterable[bytes]) -> None:
        """Too many to read now. Their stamps will tell if someone else has changed one before it is."""
        with self._ahead.lock:
            for path in paths:
                if (entry := self.pending.get(path)) and not entry.final and entry.calls[-1]() == "ended":
                    entry.final = stamp_at(path)

    def settle(self, paths: Iterable[bytes], *, unfinished_too: bool = True) -> None:
        """Note how they turned out. One that is still being written stays pending, from where it is now."""
        paths = list(paths)
        for start in range(0, len(paths), BATCH):
            with self._ahead.lock:
                self._rebuildable.look_again()
                disk, found = Disk(self._blobs), dict[bytes, FileState | None]()
                for path in paths[start : start + BATCH]:
                    entry = self.pending.get(path)
                    if entry and not unfinished_too and _awaits_tag(path, entry):
                        continue
                    if entry and ((over := _is_over(path, entry)) or (unfinished_too and not entry.writer.named)):
                        found |= self._look(disk, path, entry, over)
                    elif entry and entry.calls and is_open_for_writing(path):
                        self._outside.held(path)
                self._ahead.note()
                self._on_change(found)

    def wake(self) -> None:
        """Call it with the lock held."""
        self._latest = time.monotonic()
        if not self._woken.is_set():
            self._woken.set()
        if self._thread is None:
            self._thread = threading.Thread(target=self._keep_looking, name="undo", daemon=True)
            self._thread.start()

    def _announce(
        self,
        writer: Writer,
        path: bytes,
        calls: Calls,
        *,
        destroys: bool = True,
        absent: bool = False,
        from_build: bool = False,
    ) -> None:
        """It is `absent` if what the disk finds there has another spelling."""
        entry, blobs = self.pending.get(path), self._blobs
        followed = entry or writer.named or from_build
        if not followed and self._rebuildable.covers(path) and not self._is_only_copy(path):
            return
        if entry and (entry.writer is not writer or entry.final):
            calls = [*(call for call in entry.calls if call() != "ended"), *calls][-BURST:]
            self._on_change(self._look(Disk(blobs), path, entry, over=True))
            entry = None
        elif entry:
            self._note_outside_save(path, entry, unfinished=False)
        try:
            status = None if absent else os.lstat(path)
        except (FileNotFoundError, NotADirectoryError):
            status = None
        except OSError as error:
            raise _refusal(error.strerror or "") from error
        state = None
        if status and destroys and (entry is None or blobs.is_owed(mark_of(status))):
            state = Disk(blobs).read(path, status)
        elif status and entry is None:  # its bytes stay on the disk, and are saved if they are ever to be lost
            copied = not from_build and writer.moved_bytes < MOVED_BYTES and status.st_size <= DIFFED_BYTES
            writer.moved_bytes += status.st_size if copied else 0
            state = Disk(blobs).read(path, status, lazily=not (copied or is_open_for_writing(path)))
        self._burst += 1
        if entry is None:
            entry = self.pending[path] = _Pending(writer, state, [])
            self._ahead.note(Touched(writer.owner, path, state), at_once=bool(state) or self._burst < BURST)
        entry.from_build |= from_build
        entry.calls = [*(unfinished(entry.calls) if len(entry.calls) > BATCH else entry.calls), *calls]
        if not writer.named:
            self.wake()
        if destroys and state and state.version.mark and state.version.mark not in self._own:
            raise _refusal(state.version.unsaved)

    def _is_only_copy(self, path: bytes) -> bool:
        return bool(self._blobs.marks and (status := status_of(path)) and self._blobs.is_owed(mark_of(status)))

    def _look(self, disk: Disk, path: bytes, entry: _Pending, over: bool) -> dict[bytes, FileState | None]:
        self._note_outside_save(path, entry, unfinished=not over)
        before, rebuildable, moved = entry.before, self._rebuildable, self._is_only_copy(path)
        made_rebuildable = not (before or entry.writer.named or entry.from_build or moved) and (
            rebuildable.covers(path) or (os.path.isdir(path) and rebuildable.proves(path))
        )
        large = bool(not made_rebuildable and (status := status_of(path)) and status.st_size > DIFFED_BYTES)
        lazily = (moved and large) if before else moved or (over and large)
        now = None if made_rebuildable else disk.look(path, before, lazily=lazily)
        if now and now.version.mark and not moved and (not before or before.version.mark in self._own):
            self._own.add(now.version.mark)
        doubted = bool(entry.final and now and not now.version.is_folder and entry.final != stamp_at(path))
        outlives = over and now and now.version.blob and entry.calls and entry.calls[-1]() == "ended"
        doubt = AFTER_COMMAND if doubted else IN_USE if outlives and is_open_for_writing(path) else ""
        return self._settled(entry, FileChange.between(path, before, now), now, over, doubt)

    def _note_outside_save(self, path: bytes, entry: _Pending, *, unfinished: bool) -> None:
        """An undo then goes back as far as that save."""
        if saved := self._outside.take(path, unfinished=unfinished):
            change = FileChange.between(path, entry.before, saved)
            self._on_change(self._settled(entry, change, saved, over=False, doubt=SAVED_MEANWHILE))

    def _settled(
        self, entry: _Pending, change: FileChange, now: FileState | None, over: bool, doubt: str = ""
    ) -> dict[bytes, FileState | None]:
        self._ahead.note(Settled(entry.writer.owner, change, doubt=doubt), at_once=entry.writer.named)
        if over:
            del self.pending[change.path]
            self._outside.forget(change.path)
        else:
            entry.before = now
            self._ahead.note(Touched(entry.writer.owner, change.path, now))
        if not change.is_real:
            return {}
        entry.writer.changes += [] if doubt else [change]
        return {change.path: now}

    def _check_marker(self, writer: Writer, path: bytes) -> None:
        """Marking a folder that holds work does not make that work rebuildable. A tool may renew its own marker."""
        folder = os.path.dirname(path)
        if os.path.lexists(path):
            self._unmarked |= {folder: writer} if self._rebuildable.proves(folder) else {}
        elif os.path.isdir(folder) and self._unmarked.pop(folder, None) is not writer:
            entries = (self.pending.get(os.path.join(folder, name)) for name in os.listdir(folder))
            if any(entry is None or entry.before for entry in entries):
                self._rebuildable.distrust(folder)
        self._rebuildable.look_again()

    def _tree(self, top: bytes, *, with_builds: bool) -> Iterator[bytes]:
        """What a rename moves, as endings to add to either name."""
        endings = [b""]
        while endings:
            yield (ending := endings.pop())
            status = status_of(top + ending)
            if status and stat.S_ISDIR(status.st_mode):
                try:
                    inner = [entry for entry in os.scandir(top + ending) if entry.name != b".git"]
                except OSError as error:
                    raise _refusal(error.strerror or "") from error
                proves = self._rebuildable.proves
                kept = (each.path for each in inner if with_builds or not (each.is_dir() and proves(each.path)))
                endings += (path[len(top) :] for path in kept if not is_by_product(path))

    def _keep_looking(self) -> None:
        while True:
            self._woken.wait(10 * PAUSE_S)
            time.sleep(LOOK_S)
            with self._ahead.lock:
                quiet_s = time.monotonic() - self._latest
                if not ((quiet_s < LOOK_S or self._on_pause()) or self.pending):
                    self._thread, self._burst = None, 0
                    return
                if quiet_s > 10 * PAUSE_S:  # what is left is held open, such as a server's log
                    self._woken.clear()
                self._burst = 0 if quiet_s > PAUSE_S else self._burst
                most = BURST if len(self.pending) <= BURST else 0  # a backlog is worked off only in silence
                paths = list(self.pending) if self._burst <= most else []
            for start in range(0, len(paths), BATCH):
                if self._burst <= most:
                    self.settle(paths[start : start + BATCH], unfinished_too=False)
                    time.sleep(0)  # a command that waits for the lock gets it


def _awaits_tag(path: bytes, entry: _Pending) -> bool:
    """A new hidden folder may yet be tagged as a cache, so only its command's end tells whether it is a change."""
    return not (entry.before or entry.writer.ended) and os.path.basename(path).startswith(b".") and os.path.isdir(path)


def unfinished(calls: Calls) -> Calls:
    return [call for call in calls if call() == "calling"]


def _is_over(path: bytes, entry: _Pending) -> bool:
    """A write is announced before it happens, and an open file can be written to unannounced."""
    if entry.writer.named:
        return entry.writer.ended
    progress = {call() for call in entry.calls}
    if "calling" in progress or "returned" not in progress:
        return "calling" not in progress
    status = status_of(path)
    return not (status and stat.S_ISREG(status.st_mode)) or is_open_for_writing(path) is False


def _refusal(why: str) -> ToolError:
    return ToolError(f"Its old bytes could not be saved for undo ({why}), so it was left alone.")
