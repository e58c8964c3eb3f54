"""Linux's reports on files, for what watchfiles does not pass on, and for an answer with no wait."""

import ctypes
import os
import select
import struct
import sys
import weakref
from collections.abc import Iterator
from contextlib import suppress

CLOSED_AFTER_WRITING, OVERFLOW = 0x8, 0x4000
_EVENT = struct.Struct("iIII")
_libc = ctypes.CDLL(None)


class Inotify:
    """On another system it can watch nothing."""

    def __init__(self) -> None:
        self._events = _libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC) if sys.platform == "linux" else -1
        self._closing = weakref.finalize(self, os.close, self._events) if self._events >= 0 else None

    def add(self, path: bytes, kinds: int) -> int | None:
        """The number of the watch."""
        number = _libc.inotify_add_watch(self._events, path, kinds) if self._events >= 0 else -1
        return number if number >= 0 else None

    def remove(self, watch: int) -> None:
        _libc.inotify_rm_watch(self._events, watch)

    def has_news(self, wait_s: float = 0) -> bool:
        if self._events < 0:
            return False
        poller = select.poll()
        poller.register(self._events, select.POLLIN)
        return bool(poller.poll(1000 * wait_s))

    def take(self) -> Iterator[tuple[int, int, bytes]]:
        """Each event's watch, its kinds and, in a folder, the name."""
        with suppress(OSError):
            while data := os.read(self._events, 1 << 16):
                at = 0
                while at < len(data):
                    watch, kinds, _, length = _EVENT.unpack_from(data, at)
                    at += _EVENT.size + length
                    yield watch, kinds, data[at - length : at].rstrip(b"\0")

    def close(self) -> None:
        if self._closing:
            self._closing()
        self._events = -1
