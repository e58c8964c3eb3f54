"""Keeps what commands delete in builds, caches and installed packages, since a result may lie among them. It blocks.

A file is kept by a second hard link, so nothing is copied. A package's file that a command writes over is copied.
"""

import contextlib
import filecmp
import glob
import heapq
import itertools
import os
import stat
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Set
from pathlib import Path

from msgspec.structs import replace

from agent.tool import PendingWrite, Progress
from harness.changes.announced import Calls, Writer, unfinished
from harness.changes.blobs import Blobs
from harness.changes.rebuildable import Rebuildable, is_by_product
from harness.changes.versions import DIFFED_BYTES, Disk, FileChange, FileState, Version, mark_of, same, status_of
from harness.changes.walk import walk
from harness.changes.write_ahead import Kept, Settled, WriteAheadLog
from harness.paths import private_dir, within
from harness.policy.shell import parts_of

PRUNED = "it was part of a build or of installed packages"  # on each such version, and as a reason for doubt
MOST_FORESEEN = 20_000  # paths linked before a command, in about half a second
_DELETING = frozenset(("rm", "unlink", "-delete", "clean"))


class BuildDeletions:
    """Call it with the write-ahead log's lock held."""

    def __init__(self, blobs: Blobs, ahead: WriteAheadLog, rebuildable: Rebuildable) -> None:
        self._blobs, self._ahead, self._rebuildable = blobs, ahead, rebuildable
        self.pending: dict[bytes, tuple[Writer, Version, Calls]] = {}
        self._overwritten: set[bytes] = set()  # those of them that were written over
        self._written: dict[Writer, set[bytes]] = defaultdict(set)  # a tool's own drafts are not worth keeping
        self._unclaimed: set[Path] = set()  # links that no record needs yet
        self._largest: list[tuple[int, Path]] = []  # a heap of the links, by negative size
        self._room = blobs.most_bytes // 4  # apart from the session's share, so that old builds push out no work

    def before_write(self, writer: Writer, write: PendingWrite) -> None:
        if self._rebuildable.covers(path := os.fsencode(write.path)) and not is_by_product(path):
            if path not in self._written[writer] and (status := status_of(path)):
                if write.operation == "remove":
                    self._keep(writer, path, status, [write.progress])
                elif write.operation in ("write", "rename") and stat.S_ISREG(status.st_mode):
                    self._copy(writer, path, status, write.progress)
            if write.operation == "rename":
                self._before_rename(writer, os.fsencode(write.source), path, write.progress)
            elif write.operation != "remove":
                self._written[writer].add(path)

    def give_way(self, paths: Set[bytes]) -> None:
        """These are followed like any file from here on. If one was deleted, that must be on record first."""
        for path in sorted((self.pending.keys() & paths) - self._overwritten):
            if not os.path.lexists(path):
                writer, version, _ = self.pending.pop(path)
                self._unclaimed.discard(self._blobs.kept_file(version.mark))
                self._ahead.note(Settled(writer.owner, FileChange(path, version, None)), at_once=False)

    def foresee(self, writer: Writer, builds: Iterable[bytes]) -> None:
        """Where writes are not reported, it goes by what the command says that it deletes or moves."""
        deleted, moved = _named_to(writer, _DELETING), _named_to(writer, {"mv"})
        for build in map(os.fsdecode, builds):  # one that is moved with the folder round it goes back with that
            starts = [build] if within(build, *deleted) else [name for name in deleted | moved if within(name, build)]
            found = list(itertools.islice(walk((), lambda _: "", map(os.fsencode, starts)), MOST_FORESEEN + 1))
            if len(found) > MOST_FORESEEN:  # results are most often at the top
                top = walk([os.fsencode(build)], lambda _: "closed")
                found = [(path, status, why) for path, status, why in top if not why]
            for path, status, _ in found:
                if path != os.fsencode(build):
                    self._keep(writer, path, status, [])

    def settle(self, writer: Writer | None = None) -> None:
        """A folder that went whole comes back with an undo. What went from one that stays does so when asked."""
        self._rebuildable.look_again()
        disk = Disk(self._blobs)
        for path, (owner, version, calls) in list(self.pending.items()):
            if unfinished(calls) or (owner is not writer and (writer or not calls)):
                continue
            del self.pending[path]
            self._overwritten.discard(path)
            if settled := outcome(Kept(owner.owner, path, version), self._rebuildable, self._blobs, disk):
                self._unclaimed.discard(self._blobs.kept_file(version.mark))
                self._ahead.note(settled, at_once=False)
                owner.changes += [settled.change] if settled.change and not settled.doubt else []
        while self._unclaimed and not self.pending:
            self._drop(self._unclaimed.pop())
        if writer:
            self._written.pop(writer, None)

    def _before_rename(self, writer: Writer, source: bytes, path: bytes, progress: Callable[[], Progress]) -> None:
        """npm and pip rename a package before they delete it, so its files are kept under the names that they had."""
        drafts = self._written[writer]
        if source in drafts or not self._rebuildable.covers(source):
            drafts.add(path)
        elif self._rebuildable.is_installed(source):
            for old, status, _ in walk((), lambda _: "", [source]):
                if old not in drafts and not is_by_product(old):
                    self._keep(writer, old, status, [_until_ended(progress)])
                drafts.add(path + old[len(source) :])

    def _keep(self, writer: Writer, path: bytes, status: os.stat_result, calls: Calls) -> None:
        version = Version(status.st_mode)
        if not stat.S_ISDIR(status.st_mode):
            version = Version(status.st_mode, "", PRUNED, mark_of(status))
            try:
                self._link(path, self._blobs.kept_file(version.mark), status.st_size)
            except OSError:  # as on another disk
                if self._blobs.size < self._room and (copy := Disk(self._blobs).read(path, status, None, DIFFED_BYTES)):
                    version = replace(copy.version, unsaved=PRUNED)
        if path not in self.pending:
            self.pending[path] = writer, version, calls
            self._ahead.note(Kept(writer.owner, path, version))

    def _copy(self, writer: Writer, path: bytes, status: os.stat_result, progress: Callable[[], Progress]) -> None:
        """The write counts as under way until its command ends, since an open file can change unannounced."""
        if path in self.pending or not self._rebuildable.is_installed(path) or self._blobs.size >= self._room:
            return
        if (copy := Disk(self._blobs).read(path, status)) and copy.version.blob:
            self.pending[path] = writer, copy.version, [_until_ended(progress)]
            self._overwritten.add(path)
            self._ahead.note(Kept(writer.owner, path, copy.version))

    def _link(self, path: bytes, place: Path, size: int) -> None:
        if not self._largest:
            private_dir(place.parent)
        with contextlib.suppress(FileExistsError):
            os.link(path, place, follow_symlinks=False)
            self._unclaimed.add(place)
            heapq.heappush(self._largest, (-size, place))
            self._room -= size
        while self._room < 0 and self._largest:
            self._drop(heapq.heappop(self._largest)[1])

    def _drop(self, place: Path) -> None:
        with contextlib.suppress(FileNotFoundError):
            size = place.lstat().st_size
            place.unlink()
            self._room += size


def outcome(kept: Kept, rebuildable: Rebuildable, blobs: Blobs, disk: Disk) -> Settled | None:
    """None if the file is still there, or a tool has made it again."""
    path, old, now = kept.path, kept.version, None
    if disk.status(path) and not (now := _reinstalled(path, old, rebuildable, blobs)):
        return None
    change = FileChange(path, old, now.version if now else None)
    return Settled(kept.owner, change, doubt=PRUNED if rebuildable.standing_round(path) else "")


def _named_to(writer: Writer, programs: Set[str]) -> set[str]:
    parts = [part for part in parts_of(writer.command, writer.cwd) or () if not programs.isdisjoint(part.words)]
    patterns = [str(path) for part in parts for path in part.writes or [writer.cwd]]
    return {name for pattern in patterns for name in (pattern, *glob.glob(pattern))}


def _until_ended(progress: Callable[[], Progress]) -> Callable[[], Progress]:
    return lambda: "ended" if progress() == "ended" else "calling"


def _reinstalled(path: bytes, old: Version, rebuildable: Rebuildable, blobs: Blobs) -> FileState | None:
    """A package's file that was deleted and is back with other bytes, as one that was patched by hand would be.

    Or whatever is there now, if it is of another kind, as when a link has taken a package's place.
    """
    if (status := status_of(path)) and stat.S_IFMT(status.st_mode) != stat.S_IFMT(old.mode):
        return Disk(blobs).look(path, lazily=stat.S_ISREG(status.st_mode))
    if not (stat.S_ISREG(old.mode) and (rebuildable.is_installed(path) or not rebuildable.covers(path))):
        return None
    with contextlib.suppress(OSError):
        if old.blob or not filecmp.cmp(os.fsencode(blobs.kept_file(old.mark)), path):
            now = Disk(blobs).look(path, lazily=not old.blob)
            return now if now and not same(now.version, old) else None
    return None


def apart_from_builds(
    changes: list[tuple[FileChange, str]], now: Rebuildable, blobs: Blobs
) -> Iterator[tuple[FileChange, str]]:
    """Each change with its doubt. Old files are not mixed unasked into a build that a tool has made again.

    What tools create there is not recorded, so a run of commands' changes to a path counts as one.
    """
    pruned = [change.path for change, _ in changes if change.before and change.before.unsaved == PRUNED]
    pruned += (change.path for change, _ in changes if not change.after and os.path.lexists(change.path))
    builds = tuple(folder + b"/" for folder in set(map(now.standing_round, pruned)) if folder)
    runs, latest = dict[bytes, FileChange](), dict[bytes, FileChange]()
    for change, doubt in changes:
        was_gone = change.path in latest and not latest[change.path].after
        if was_gone and change.before and change.before.unsaved == PRUNED:  # a tool made that one, within these turns
            change = replace(change, before=None)
        latest[change.path] = change
        if (doubt == PRUNED and change.after) or (not change.after and change.path.startswith(builds)):
            runs[change.path] = replace(change, before=runs.get(change.path, change).before)
            continue
        if earlier := runs.pop(change.path, None):  # a path's changes stay in order
            is_chained = same(earlier.after, change.before)
            yield from [(earlier, doubt)] if is_chained else _as_it_stands(earlier, now, blobs)
        yield change, doubt
    for change in runs.values():
        yield from _as_it_stands(change, now, blobs)


def _as_it_stands(change: FileChange, now: Rebuildable, blobs: Blobs) -> Iterator[tuple[FileChange, str]]:
    """A deletion is no change once a tool has made the file again, unless it is a package's and differs."""
    if change.after or not Disk(blobs).status(change.path):
        yield change, PRUNED
    elif change.before and (back := _reinstalled(change.path, change.before, now, blobs)):
        yield replace(change, after=back.version), PRUNED
