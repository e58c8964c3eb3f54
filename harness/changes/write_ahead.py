"""Changes on their way to the session's log. They are noted in a file as they happen, so that a kill loses none."""

import contextlib
import fcntl
import os
import struct
import threading
from pathlib import Path
from typing import BinaryIO

import msgspec
from msgspec import Struct

from harness.changes.ledger import Owner
from harness.changes.references import GitChange
from harness.changes.versions import FileChange, FileState, Version
from harness.log.sessions import OF_KEPT_JOBS
from harness.paths import private_dir, private_opener

NAME = "unlogged"
_LENGTH = struct.Struct("<I")


class _Note(Struct, frozen=True, array_like=True, tag=True, gc=False):
    pass


class Touched(_Note, frozen=True):
    """A path is about to change."""

    owner: Owner
    path: bytes
    before: FileState | None


class Kept(_Note, frozen=True):
    """A file of a build or a package is about to be deleted or written over."""

    owner: Owner
    path: bytes
    version: Version


class Watching(_Note, frozen=True):
    """A command is about to change a repository."""

    owner: Owner
    top: bytes
    state: str  # a blob


class Running(_Note, frozen=True):
    """A command whose writes are not observed has started from the saved snapshot or, with no owner, all have ended."""

    owner: Owner | None
    position: int = 0  # in what other sessions tell
    changed: dict[bytes, FileState | None] = {}  # since the snapshot was saved


class Settled(_Note, frozen=True):
    """How a path or a repository turned out, which may be as it was."""

    owner: Owner
    change: FileChange | None = None
    git: GitChange | None = None
    doubt: str = ""


class Logged(_Note, frozen=True):
    """The oldest of the settled changes are in the log."""

    count: int


Note = Touched | Kept | Watching | Running | Settled | Logged


class WriteAheadLog:
    def __init__(self, folder: Path, name: str = NAME) -> None:
        self.path = folder / name
        self.lock = threading.RLock()  # held to look at a path and note it, so that the notes are in order
        self.settled: list[Settled] = []
        self._file: BinaryIO | None = None

    def note(self, *notes: Note, at_once: bool = True) -> None:
        """A full disk only costs the recovery from a kill."""
        with self.lock:
            for note in notes:
                if isinstance(note, Settled):
                    self.settled.append(note)
                elif isinstance(note, Logged):
                    del self.settled[: note.count]
            with contextlib.suppress(OSError):
                file = self._opened()
                file.writelines(_LENGTH.pack(len(data)) + data for data in map(msgspec.msgpack.encode, notes))
                if at_once:
                    file.flush()

    def stay_behind(self) -> None:
        """The session's log passes to other processes. They take up these notes once this one has let go of them."""
        with self.lock:
            fcntl.flock(self._opened(), fcntl.LOCK_EX)
            self.path = self.path.rename(private_dir(self.path.parent / OF_KEPT_JOBS) / os.urandom(4).hex())

    def close(self) -> None:
        file, self._file = self._file, None
        with contextlib.suppress(OSError):
            if file:
                file.close()

    def clear(self) -> None:
        with self.lock:
            self.close()
            self.path.unlink(missing_ok=True)

    def _opened(self) -> BinaryIO:
        if self._file is None:
            private_dir(self.path.parent)
            self._file = open(self.path, "ab", opener=private_opener)  # noqa: SIM115
        return self._file

    def left_over(self) -> list[Note]:
        """What an earlier process noted, up to where it was cut off."""
        data, notes, at = self.path.read_bytes(), list[Note](), 0
        decode = msgspec.msgpack.Decoder(Note).decode
        with contextlib.suppress(struct.error, msgspec.DecodeError):
            while at < len(data):
                start = at + _LENGTH.size
                at = start + _LENGTH.unpack_from(data, at)[0]
                notes.append(decode(data[start:at]))
        return notes
