"""What one path held at one moment, and a change from one such version to another. Paths are absolute bytes."""

import io
import os
import stat
import struct
import time
from collections.abc import Iterable
from typing import BinaryIO

from msgspec import Struct

from agent.figures import show_bytes
from harness.changes.blobs import BlobError, Blobs, file_id

FILE_BYTES = 500_000_000  # a command waits a second or two for this much to be saved
DIFFED_BYTES = 2_000_000
TICK_NS = 20_000_000  # file times lag the clock by up to one tick of the kernel
COARSE_TICK_NS = 2_000_000_000  # on file systems that keep whole seconds

REBUILDABLE = "a build or cache folder"
GIT = "git's own data"
TOO_LARGE = "too large to show"
SPECIAL = "not a plain file"
UNREADABLE = "unreadable"


class Version(Struct, frozen=True, array_like=True, gc=False):
    mode: int
    blob: str = ""  # empty for a folder, and for a file that was not read
    unsaved: str = ""  # why its bytes were not saved
    mark: bytes = b""  # tells one version that was not read from the next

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
    def is_real(self) -> bool:
        """A rebuildable folder that comes or goes is no change."""
        counts = any(side and side.unsaved != REBUILDABLE for side in (self.before, self.after))
        return counts and not same(self.before, self.after)


def same(one: Version | None, other: Version | None) -> bool:
    """Whether or not their bytes could be saved."""
    if one is None or other is None:
        return one is other
    return (one.mode, one.blob, one.mark) == (other.mode, other.blob, other.mark)


def stamp_of(status: os.stat_result) -> bytes:
    return struct.pack("QQQqq", status.st_mode, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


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

    def __init__(self, blobs: Blobs) -> None:
        self._blobs = blobs
        self._direct = {b"/": True}

    def is_direct(self, folder: bytes) -> bool:
        """Whether no link is on the way to it."""
        unknown = []
        while folder not in self._direct:
            unknown.append(folder)
            folder = os.path.dirname(folder)
        direct = self._direct[folder]
        for folder in reversed(unknown):
            direct = self._direct[folder] = direct and not os.path.islink(folder)
        return direct

    def look(
        self, path: bytes, known: FileState | None = None, most_bytes: int | None = None, *, only_to_show: bool = False
    ) -> FileState | None:
        """None also for a path that now leads through a link, since that is some other file."""
        try:
            status = os.lstat(path) if self.is_direct(os.path.dirname(path)) else None
        except (FileNotFoundError, NotADirectoryError):
            return None
        except OSError:
            return FileState(Version(0, unsaved=UNREADABLE))
        return self.read(path, status, known, most_bytes, only_to_show=only_to_show) if status else None

    def read(
        self,
        path: bytes,
        status: os.stat_result,
        known: FileState | None = None,
        most_bytes: int | None = None,
        *,
        only_to_show: bool = False,
    ) -> FileState | None:
        """If its bytes are wanted `only_to_show`, as a new file's are, a large one is not saved."""
        mode, stamp, most = status.st_mode, stamp_of(status), FILE_BYTES if most_bytes is None else most_bytes
        if known and known.stamp == stamp:
            return known
        if stat.S_ISDIR(mode):
            return FileState(Version(mode, unsaved=GIT if path.endswith(b"/.git") else ""))
        if not stat.S_ISREG(mode) and not stat.S_ISLNK(mode):
            return FileState(Version(mode, unsaved=SPECIAL))
        if status.st_size > most:
            return FileState(Version(mode, unsaved=f"over {show_bytes(most)}", mark=stamp), stamp)
        tick = TICK_NS if status.st_ctime_ns % 1_000_000_000 else COARSE_TICK_NS
        settled = time.time_ns() - status.st_ctime_ns > tick  # else a second write may get this stamp
        try:
            with io.BytesIO(os.readlink(path)) if stat.S_ISLNK(mode) else _opened(path) as file:
                version = self._saved(file, status, only_to_show)
        except FileNotFoundError:
            return None
        except OSError:
            return FileState(Version(mode, unsaved=UNREADABLE, mark=stamp), stamp)
        shared = status.st_ino if status.st_nlink > 1 else 0
        return FileState(version, stamp if settled and not version.unsaved else b"", shared)

    def _saved(self, file: BinaryIO, status: os.stat_result, only_to_show: bool) -> Version:
        why = TOO_LARGE
        if not only_to_show or status.st_size <= DIFFED_BYTES:
            try:
                return Version(status.st_mode, self._blobs.add_file(file, status.st_size))
            except BlobError as error:
                why = str(error)
                file.seek(0)
        return Version(status.st_mode, file_id(file, status.st_size), why)  # an undo can still tell that it is the same


def _opened(path: bytes) -> BinaryIO:
    return open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb", buffering=0)
