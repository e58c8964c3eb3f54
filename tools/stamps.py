"""Telling from a file's status whether it has changed."""

import os
import struct
import time
from pathlib import Path

TICK_NS = 20_000_000  # file times lag the clock by up to one tick of the kernel
COARSE_TICK_NS = 2_000_000_000  # on file systems that keep whole seconds
IDENTITY = slice(8, 32)  # the part of a stamp that a rename or a change of mode leaves as it is


def stamp_of(status: os.stat_result) -> bytes:
    return struct.pack("QQQqq", status.st_mode, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


def is_settled(status: os.stat_result) -> bool:
    """Whether any later change must give another stamp. Until then, look at the content."""
    return time.time_ns() - status.st_ctime_ns > (TICK_NS if status.st_ctime_ns % 1_000_000_000 else COARSE_TICK_NS)


def stamp_at(*paths: Path | str | bytes, settled: bool = False) -> bytes:
    """Of links themselves. If they must be `settled` and one is not, it equals no other stamp."""
    stamps = []
    for path in paths:
        try:
            status = os.lstat(path)
            stamps.append(stamp_of(status) if not settled or is_settled(status) else os.urandom(8))
        except OSError:
            stamps.append(b"-")
    return b"".join(stamps)
