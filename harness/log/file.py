"""The append-only file behind a session.

Each entry is one write, so a killed process loses nothing that it acknowledged. Entries that would hurt most to lose
in a power cut are also synced, which takes all earlier ones with them.
"""

import fcntl
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec

from harness.errors import UserError
from harness.log.entries import FORMAT, Entry, Header, Prompt, Rewrite, TurnEnded
from harness.log.migrate import migrated
from harness.paths import private_dir

_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(Entry).decode


class LogError(UserError):
    pass


class LogContents(NamedTuple):
    entries: list[Entry]
    damaged_lines: list[int]


class _Version(msgspec.Struct):
    format: int


def read_log(path: Path) -> LogContents:
    """Every good record, whatever lies between them."""
    loaded = LogContents([], [])
    try:
        with path.open("rb") as file:
            for number, line in enumerate(file, 1):
                if number == 1:
                    _refuse_newer(path, line)
                _read_line(line, number, loaded)
    except OSError as error:
        raise LogError(f"Cannot read the session log {path}: {error.strerror}.") from error
    if any(isinstance(entry, Header) and entry.format == FORMAT for entry in loaded.entries[:1]):
        return loaded
    return loaded._replace(entries=list(map(migrated, loaded.entries)))


def _read_line(line: bytes, number: int, loaded: LogContents) -> None:
    try:
        loaded.entries.append(_decode(line))
    except (ValueError, RecursionError):
        if not line.strip():
            return
        loaded.damaged_lines.append(number)
        # A crash can leave a run of zeros before, after or inside a record that is otherwise whole.
        pieces = [piece for piece in line.split(b"\0") if piece.strip()]
        for candidate in dict.fromkeys([b"".join(pieces), *pieces]) if b"\0" in line else []:
            _read_line(candidate, number, LogContents(loaded.entries, []))


def _refuse_newer(path: Path, first_line: bytes) -> None:
    try:
        version = msgspec.json.decode(first_line, type=_Version).format
    except (ValueError, RecursionError):
        return
    if version > FORMAT:
        raise LogError(f"{path} has log format {version}, and this Plimsoll reads up to {FORMAT}. Upgrade to open it.")


class LogFile:
    """Holds the lock that keeps a second process from writing to the same session."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            private_dir(path.parent)
            self._descriptor = os.open(path, os.O_RDWR | os.O_APPEND | os.O_CREAT, 0o600)
        except OSError as error:
            raise self._unwritable(error) from error
        try:
            fcntl.flock(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self.close()
            raise LogError(
                f"Session {path.parent.name} is open in another process. Attach to it, or add --fork for a copy."
            ) from None
        size = os.fstat(self._descriptor).st_size
        self._torn = size > 0 and os.pread(self._descriptor, 1, size - 1) != b"\n"

    def append(self, entries: Sequence[Entry]) -> None:
        data = b"\n" * self._torn + b"".join(_encode(entry) + b"\n" for entry in entries)
        self._torn, whole = True, len(data)
        try:
            while data:
                data = data[os.write(self._descriptor, data) :]
            if any(isinstance(entry, Prompt | Rewrite | TurnEnded) for entry in entries):
                os.fsync(self._descriptor)
        except OSError as error:
            with suppress(OSError):  # the caller goes on without these entries, so a resume must not find them
                os.ftruncate(self._descriptor, os.fstat(self._descriptor).st_size - (whole - len(data)))
            raise self._unwritable(error) from error
        self._torn = False

    def close(self) -> None:
        if self._descriptor >= 0:
            os.close(self._descriptor)
        self._descriptor = -1

    def _unwritable(self, error: OSError) -> LogError:
        return LogError(f"Cannot write the session log {self.path}: {error.strerror}. What was saved is intact.")
