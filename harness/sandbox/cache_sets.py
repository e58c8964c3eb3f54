"""Gives each session a set of caches to itself, and keeps all the sets within a size.

A set goes whole or not at all, since a tool may trust a cache that has lost some of its files.
"""

import fcntl
import os
import subprocess
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path

from harness.paths import private_dir

MOST_BYTES = 10 * 2**30  # for all projects. A large one's packages and builds take two or three gigabytes
_MEASURED_EVERY_S = 24 * 3600  # measuring reads every folder
_TOO_LARGE = "too-large"  # marks a set that was in use, for the next session that wants it
_DISCARDED = "discarded-"


def take_set(project: Path) -> tuple[Path, int]:
    """The first that is free, and the descriptor that holds it."""
    number = 0
    while True:
        if (lock := _hold(folder := private_dir(project / f"set-{number}"))) is None:
            number += 1
        elif (folder / _TOO_LARGE).exists():
            _discard(folder, lock)
        else:
            os.utime(folder)
            return folder, lock


def trim_in_background(top: Path) -> None:
    mark = top / "measured"
    if not mark.exists():
        mark.touch()
    if any(top.glob(f"*/{_DISCARDED}*")) or time.time() - mark.stat().st_mtime > _MEASURED_EVERY_S:
        mark.touch()
        threading.Thread(target=_trim, args=[top], name="cache trimmer", daemon=True).start()


def _trim(top: Path) -> None:
    """The sets that were used last stay."""
    with suppress(OSError, ValueError):  # another session is at it too
        room = MOST_BYTES
        for folder in sorted(top.glob("*/set-*"), key=os.path.getmtime, reverse=True):
            if (size := int(_run("du", "-sk", folder).partition(b"\t")[0]) * 1024) <= room:
                room -= size
            elif (lock := _hold(folder)) is None:
                (folder / _TOO_LARGE).touch()
            else:
                _discard(folder, lock)
        for folder in top.glob(f"*/{_DISCARDED}*"):
            _run("chmod", "-R", "u+rwX", folder)  # Go's modules are read-only
            _run("rm", "-rf", folder)


def _hold(folder: Path) -> int | None:
    lock = os.open(folder, os.O_RDONLY)
    with suppress(OSError):
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if os.path.samestat(os.fstat(lock), folder.stat()):  # or it was discarded just then
            return lock
    os.close(lock)
    return None


def _discard(folder: Path, lock: int) -> None:
    try:
        folder.rename(tempfile.mkdtemp(prefix=_DISCARDED, dir=folder.parent))
    finally:
        os.close(lock)


def _run(*argv: str | Path) -> bytes:
    """The system's own programs, which keep no thread of ours waiting for the interpreter."""
    return subprocess.run(argv, env={"PATH": os.defpath}, stdin=subprocess.DEVNULL, capture_output=True).stdout
