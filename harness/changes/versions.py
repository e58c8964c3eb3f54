"""What one path held at one moment, and a change from one such version to another. Paths are absolute bytes."""

import contextlib
import io
import os
import stat
from collections.abc import Iterable, Iterator

from msgspec import Struct

from agent.figures import show_bytes
from harness.changes.blobs import BlobError, Blobs, file_id
from harness.changes.in_use import has_writer, opened
from tools.letter_case import Names
from tools.stamps import IDENTITY, is_settled, stamp_of

FILE_BYTES = 500_000_000  # a command waits a second or two for this much to be saved
DIFFED_BYTES = 2_000_000

REBUILDABLE = "a build or cache folder"
GIT = "git's own data"
TOO_LARGE = "too large to show"
NOT_COPIED = "not copied"
SPECIAL = "not a plain file"
UNREADABLE = "unreadable"


class Version(Struct, frozen=True, array_like=True, gc=False):
    mode: int
    blob: str = ""  # empty for a folder, and for a file that was not read
    unsaved: str = ""  # why its bytes were not saved
    mark: bytes = b""  # by which a file that was not read is known, under any name

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.mode)


class FileState(Struct, frozen=True, array_like=True, gc=False):
    version: Version
    stamp: bytes = b""  # while the file has this stamp it need not be read again
    shared: int = 0  # its inode, if it has other hard links


class FileChange(Struct, frozen=True, array_like=True, gc=False):
    path: bytes
    before: Version | None
    after: Version | None
    relinked: bool = False  # it became a hard link, so writing the old bytes in place would change another file

    @classmethod
    def between(cls, path: bytes, before: FileState | None, after: FileState | None) -> "FileChange":
        relinked = bool(before and after and after.shared not in (0, before.shared))
        return cls(path, before.version if before else None, after.version if after else None, relinked)

    @property
    def inverse(self) -> "FileChange":
        return FileChange(self.path, self.after, self.before, self.relinked)

    @property
    def is_real(self) -> bool:
        """A rebuildable folder that comes or goes is no change."""
        counts = any(side and side.unsaved != REBUILDABLE for side in (self.before, self.after))
        return counts and not same(self.before, self.after)


def same(one: Version | None, other: Version | None) -> bool:
    """Whether or not their bytes could be saved."""
    if one is None or other is None:
        return one is other
    return (one.mode, one.blob, one.mark) == (other.mode, other.blob, other.mark)


def mark_of(status: os.stat_result) -> bytes:
    return stamp_of(status)[IDENTITY]


def status_of(path: bytes) -> os.stat_result | None:
    try:
        return os.lstat(path)
    except OSError:
        return None


def ancestors(path: bytes) -> Iterator[bytes]:
    """Innermost first."""
    while path := path.rpartition(b"/")[0]:
        yield path


def joined(changes: Iterable[FileChange]) -> dict[bytes, list[FileChange]]:
    """Each path's changes in order. Neighbours become one unless someone else changed the path between them."""
    chains: dict[bytes, list[FileChange]] = {}
    for change in changes:
        chain = chains.setdefault(change.path, [])
        if chain and same(chain[-1].after, change.before):
            earlier = chain.pop()
            change = FileChange(change.path, earlier.before, change.after, earlier.relinked or change.relinked)
        if change.is_real:
            chain.append(change)
    return {path: chain for path, chain in sorted(chains.items()) if chain}


def net(changes: Iterable[FileChange]) -> list[FileChange]:
    return [change for chain in joined(changes).values() for change in chain]


def overall(changes: Iterable[FileChange]) -> list[FileChange]:
    """One for each path, whatever others did to it in between."""
    return [FileChange(path, chain[0].before, chain[-1].after) for path, chain in joined(changes).items()]


class Disk:
    """Looks at paths and saves their bytes. It remembers which folders are links, so make a new one for each moment."""

    def __init__(self, blobs: Blobs, *, always: bool = False, names: Names | None = None) -> None:
        """With `always`, bytes are saved past the budget too."""
        self._blobs, self._always, self._names = blobs, always, names or Names()
        self._direct = {b"/": True}

    def is_direct(self, folder: bytes) -> bool:
        """Whether the way to it has no link, and no name that the disk spells otherwise."""
        unknown = []
        while folder not in self._direct:
            unknown.append(folder)
            folder = os.path.dirname(folder)
        direct = self._direct[folder]
        for folder in reversed(unknown):
            direct = self._direct[folder] = direct and not (os.path.islink(folder) or self._names.is_misspelt(folder))
        return direct

    def status(self, path: bytes) -> os.stat_result | None:
        """None also if it now leads through a link or is spelt otherwise, since that file has a path of its own."""
        try:
            status = os.lstat(path) if self.is_direct(os.path.dirname(path)) else None
        except (FileNotFoundError, NotADirectoryError):
            return None
        return None if status is None or self._names.is_misspelt(path) else status

    def look(
        self, path: bytes, known: FileState | None = None, most_bytes: int | None = None, *, lazily: bool = False
    ) -> FileState | None:
        try:
            status = self.status(path)
        except OSError:
            return FileState(Version(0, unsaved=UNREADABLE))
        return self.read(path, status, known, most_bytes, lazily=lazily) if status else None

    def read(
        self,
        path: bytes,
        status: os.stat_result,
        known: FileState | None = None,
        most_bytes: int | None = None,
        *,
        lazily: bool = False,
    ) -> FileState | None:
        """Read `lazily`, a file is only marked. Whatever destroys it later must read it first."""
        mode, stamp, most = status.st_mode, stamp_of(status), FILE_BYTES if most_bytes is None else most_bytes
        if known and known.stamp == stamp:
            return known
        if stat.S_ISDIR(mode):
            return FileState(Version(mode, unsaved=GIT if path.endswith(b"/.git") else ""))
        if not stat.S_ISREG(mode) and not stat.S_ISLNK(mode):
            return FileState(Version(mode, unsaved=SPECIAL))
        mark, marks = stamp[IDENTITY], self._blobs.marks
        if known and known.version.mark == mark and most_bytes is None and not marks.get(mark):
            return FileState(Version(mode, "", known.version.unsaved, mark))
        if status.st_size > most and not (known and _holds(path, status, known.version.blob)):
            return self._unread(status, f"over {show_bytes(most)}", stamp)
        if lazily and stat.S_ISREG(mode) and not marks.get(mark):
            return self._unread(status, NOT_COPIED)
        settled = is_settled(status)
        try:
            with io.BytesIO(os.readlink(path)) if stat.S_ISLNK(mode) else opened(path) as file:
                settled &= not (stat.S_ISREG(mode) and has_writer(file))  # a write to mapped memory may move no time
                blob = self._blobs.add_file(file, status.st_size, always=self._always)
            if mark in marks and mark_of(os.lstat(path)) == mark:
                self._blobs.set_mark(mark, blob)
        except FileNotFoundError:
            return None
        except OSError:
            return self._unread(status, UNREADABLE, stamp)
        except BlobError as error:
            return self._unread(status, str(error))
        return FileState(Version(mode, blob), stamp if settled else b"", status.st_ino if status.st_nlink > 1 else 0)

    def _unread(self, status: os.stat_result, why: str, stamp: bytes = b"") -> FileState:
        if (mark := mark_of(status)) not in self._blobs.marks:
            self._blobs.set_mark(mark, "")
        return FileState(Version(status.st_mode, "", why, mark), stamp)


def _holds(path: bytes, status: os.stat_result, blob: str) -> bool:
    """A file that came back from another disk has a new mark, and is known only by its content."""
    if blob:
        with contextlib.suppress(OSError), opened(path) as file:
            return file_id(file, status.st_size) == blob
    return False
