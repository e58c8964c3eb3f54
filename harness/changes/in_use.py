"""Which files another program is using. Replacing one would lose what that program writes next. It blocks."""

import contextlib
import fcntl
import os
import re
import signal
import struct
import sys
from collections.abc import Collection, Container, Iterator
from typing import BinaryIO

IN_USE = "another program has it open"
_LOCK_KIND = 0 if sys.platform == "linux" else 20  # where `struct flock` has it. Zeros ask about the whole file
_SIDECAR = re.compile(rb"-(?:wal|shm|journal)$")  # of an SQLite database, which is only whole with them


def is_open_for_writing(path: bytes) -> bool | None:
    """None if that cannot be told."""
    with contextlib.suppress(OSError), opened(path) as file:
        return has_writer(file)
    return None


def has_writer(file: BinaryIO) -> bool | None:
    """Linux grants a read lease only on a file that no process has open for writing."""
    if sys.platform == "linux":
        try:
            fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)  # the usual signal, should a writer come, would kill us
            fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
            fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_UNLCK)
        except OSError as error:
            return isinstance(error, BlockingIOError) or None
        return False
    return None


def in_use(paths: Collection[bytes], held: Container[bytes], staying: Collection[bytes] = ()) -> dict[bytes, str]:
    """Those that must not be changed, and why. `held` are open in the agent's jobs, and `staying` cannot change."""
    found = {}
    for path in paths:
        if os.path.isfile(path) and (_is_locked(path) or (path not in held and is_open_for_writing(path))):
            found[path] = IN_USE
    stuck = {_SIDECAR.sub(b"", path) for path in (*found, *staying)}
    for path in paths:
        database = _SIDECAR.sub(b"", path)
        if path not in found and (database in stuck or any(_parts_in_use(database, path, paths))):
            found[path] = "the rest of its database is in use, or stays"
    return found


def is_lone_log(path: bytes, changing: Container[bytes]) -> bool:
    """Whether it is an SQLite log whose database is not among `changing`, and so may be newer than the log."""
    database = _SIDECAR.sub(b"", path)
    return path.endswith((b"-wal", b"-journal")) and database not in changing and os.path.isfile(database)


def opened(path: bytes) -> BinaryIO:
    return open(
        path, "rb", buffering=0, opener=lambda name, flags: os.open(name, flags | os.O_NOFOLLOW | os.O_NONBLOCK)
    )


def _parts_in_use(database: bytes, path: bytes, changing: Container[bytes]) -> Iterator[bool]:
    """A log that stays would be played onto the other version."""
    yield path != database and os.path.isfile(database) and _is_locked(database)
    log = database + b"-wal"
    yield log not in changing and os.access(log, os.F_OK) and os.path.getsize(log) > 0


def _is_locked(path: bytes) -> bool:
    with contextlib.suppress(OSError), opened(path) as file:
        answer = fcntl.fcntl(file, fcntl.F_GETLK, bytes(_LOCK_KIND) + struct.pack("h", fcntl.F_WRLCK) + bytes(32))
        return bool(struct.unpack_from("h", answer, _LOCK_KIND)[0] != fcntl.F_UNLCK)
    return False
