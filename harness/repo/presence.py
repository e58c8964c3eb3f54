"""Which sessions are open on this machine, and what each is doing.

An open session holds the lock on a small file. The lock ends with the process, however that ends.
"""

import contextlib
import fcntl
import os
from pathlib import Path
from typing import Literal, NamedTuple

from harness.paths import data_dir, is_locked, private_dir

State = Literal["running", "waiting", "open", "finished"]  # `waiting` for an answer; `open` and idle
STATES: dict[bytes, State] = {b"r": "running", b"w": "waiting", b"o": "open", b"f": "finished"}


class OpenSession(NamedTuple):
    id: str
    state: State
    process: int
    top: Path


class Presence:
    def __init__(self, id: str, top: Path) -> None:
        self._path, self._descriptor = _folder() / f"{id}.{os.urandom(4).hex()}", -1
        with contextlib.suppress(OSError):  # the log reports a disk that cannot be written
            draft = private_dir(_folder()) / f".{self._path.name}"  # unlocked, it would be swept away
            self._descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT, 0o600)
            fcntl.flock(self._descriptor, fcntl.LOCK_EX)
            os.write(self._descriptor, b"o %d %b" % (os.getpid(), os.fsencode(top)))
            draft.rename(self._path)

    def show(self, state: State) -> None:
        with contextlib.suppress(OSError):
            os.pwrite(self._descriptor, state[:1].encode(), 0)

    def close(self) -> None:
        with contextlib.suppress(OSError):
            os.close(self._descriptor)
            self._path.unlink()
        self._descriptor = -1


def open_sessions() -> list[OpenSession]:
    return [each for each in _present() if each.state != "finished"]


def has_kept_jobs(top: Path) -> bool:
    """Whether another process has stayed behind for jobs that it started in this checkout."""
    return any(each.state == "finished" and each.top == top and each.process != os.getpid() for each in _present())


def _present() -> list[OpenSession]:
    found = []
    for path in _folder().glob("[!.]*"):
        with contextlib.suppress(OSError, ValueError, KeyError):
            if is_locked(path):
                state, process, top = path.read_bytes().split(b" ", 2)
                found.append(OpenSession(path.stem, STATES[state], int(process), Path(os.fsdecode(top))))
            else:
                path.unlink()  # its process was killed
    return found


def _folder() -> Path:
    return data_dir() / "open"
