"""What one path held at one moment, and a change from one such version to another. Paths are absolute bytes."""

import os
import stat
import struct
import time
from collections.abc import Iterable

from msgspec import Struct

from harness.features.undo.shadow import Keep
from harness.git import blob_id

FILE_BYTES = 50_000_000  # above what edit and write will replace; larger files are mostly data sets and media
TICK_NS = 20_000_000  # file times lag the clock by up to one tick of the kernel
COARSE_TICK_NS = 2_000_000_000  # on file systems that keep whole seconds


class Version(Struct, frozen=True, array_like=True, gc=False):
    mode: int
    blob: str = ""  # empty for a folder, and for what was not saved
    unsaved: str = ""  # why it was not
    mark: bytes = b""  # tells one unsaved version from the next

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.mode)


class FileState(Struct, frozen=True, array_like=True, gc=False):
    version: Version
    stamp: bytes = b""  # while the file has this stamp it need not be read again


class FileChange(Struct, frozen=True, array_like=True, gc=False):
    path: bytes
    before: Version | None
    after: Version | None


def stamp_of(status: os.stat_result) -> bytes:
    return struct.pack("QQQqq", status.st_mode, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


def tick(ctime_ns: int) -> int:
    return TICK_NS if ctime_ns % 1_000_000_000 else COARSE_TICK_NS


def status_of(path: bytes) -> os.stat_result | None:
    """None also for a path that now leads through a link, since that is some other file."""
    try:
        parent = os.path.dirname(path)
        return os.lstat(path) if os.path.realpath(parent) == parent else None
    except (FileNotFoundError, NotADirectoryError):
        return None


def read_state(path: bytes, status: os.stat_result, keep: Keep, known: FileState | None = None) -> FileState | None:
    """Look at a path and save its bytes. None if it has just gone."""
    mode, stamp = status.st_mode, stamp_of(status)
    if known and known.stamp == stamp:
        return known
    if stat.S_ISDIR(mode):
        return FileState(Version(mode))
    if not stat.S_ISREG(mode) and not stat.S_ISLNK(mode):
        return FileState(Version(mode, unsaved="not a plain file"))
    if status.st_size > FILE_BYTES:
        return FileState(Version(mode, unsaved=f"over {FILE_BYTES // 1_000_000} MB", mark=stamp), stamp)
    settled = time.time_ns() - status.st_ctime_ns > tick(status.st_ctime_ns)  # else a second write may get this stamp
    try:
        data = os.readlink(path) if stat.S_ISLNK(mode) else _read(path)
    except FileNotFoundError:
        return None
    except OSError:
        return FileState(Version(mode, unsaved="unreadable", mark=stamp), stamp)
    blob = known.version.blob if known and known.version.blob == blob_id(data) else keep(data)
    return FileState(Version(mode, blob), stamp if settled else b"")


def joined(edits: Iterable[FileChange]) -> dict[bytes, list[FileChange]]:
    """Each path's edits in order. Neighbours become one unless someone else changed the path between them."""
    chains: dict[bytes, list[FileChange]] = {}
    for edit in edits:
        chain = chains.setdefault(edit.path, [])
        if chain and chain[-1].after == edit.before:
            edit = FileChange(edit.path, chain.pop().before, edit.after)
        if edit.before != edit.after:
            chain.append(edit)
    return {path: chain for path, chain in sorted(chains.items()) if chain}


def _read(path: bytes) -> bytes:
    with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb", buffering=0) as file:
        return file.read()
