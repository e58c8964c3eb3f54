"""Asks Linux which folders have gained or lost a name. Unlike watchfiles, it answers with no wait."""

import ctypes
import os
import select
import struct
import sys
from contextlib import suppress

from harness.paths import within
from harness.repo.watch import MOST_FOLDERS

_NAMES_CHANGED = 0x40 | 0x80 | 0x100 | 0x200 | 0x400 | 0x800  # moved out or in, created, deleted; itself too
_FOLDER_ITSELF = 0x01000000 | 0x02000000  # only a folder, and not through a link
_MOVED, _OVERFLOW, _REMOVED = 0x800, 0x4000, 0x8000
_EVENT = struct.Struct("iIII")


class FolderWatch:
    def __init__(self) -> None:
        self._libc = ctypes.CDLL(None)
        self._events = self._libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC) if sys.platform == "linux" else -1
        self._folders: dict[int, str] = {}

    def add(self, folder: str) -> bool:
        if self._events < 0 or len(self._folders) >= MOST_FOLDERS:
            return False
        number = self._libc.inotify_add_watch(self._events, os.fsencode(folder), _NAMES_CHANGED | _FOLDER_ITSELF)
        if number >= 0:
            self._folders[number] = folder
        return bool(number >= 0)

    def has_news(self) -> bool:
        if self._events < 0:
            return False
        poller = select.poll()
        poller.register(self._events, select.POLLIN)
        return bool(poller.poll(0))

    def changed(self) -> list[str]:
        found: set[str] = set()
        with suppress(OSError):
            while data := os.read(self._events, 1 << 16):
                at = 0
                while at < len(data):
                    number, mask, _, length = _EVENT.unpack_from(data, at)
                    at += _EVENT.size + length
                    found.update(self._folders.values() if mask & _OVERFLOW else [self._folders.get(number, "")])
                    if mask & _MOVED and number in self._folders:  # other folders may now have the names under it
                        found.update(each for each in self._folders.values() if within(each, self._folders[number]))
                    if mask & _REMOVED:
                        self._folders.pop(number, None)
        return list(found - {""})

    def close(self) -> None:
        if self._events >= 0:
            os.close(self._events)
            self._events = -1
