"""Notices that someone else has saved a file which a command holds open, and keeps what they saved.

Each open by a command is announced, and Linux tells of every close. A close too many is someone else's.
"""

import threading
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass

from harness.changes.in_use import is_open_for_writing
from harness.changes.versions import FileState, status_of
from harness.repo.inotify import CLOSED_AFTER_WRITING, Inotify

SAVED_MEANWHILE = "another program saved it while the command had it open"
IDLE_S = 10  # between two checks of whether the listening thread is still needed


@dataclass(slots=True)
class _File:
    is_counted: bool
    opens: int = 0  # those announced, less the closes
    watch: int | None = None
    inode: int = 0  # that the command holds
    saved: FileState | None = None  # at the latest close that may have been someone else's


class OutsideSaves:
    """Call it with the lock held."""

    def __init__(self, lock: AbstractContextManager[object], look: Callable[[bytes], FileState | None]) -> None:
        self._lock, self._look = lock, look
        self._files: dict[bytes, _File] = {}
        self._watched: dict[int, bytes] = {}
        self._inotify: Inotify | None = None

    def opening(self, path: bytes, *, burst: bool) -> None:
        """Closes cannot be counted for a file that is open already, and are not worth it during a `burst`."""
        self._hear()
        if path not in self._files:
            self._files[path] = _File(is_counted=not (burst or is_open_for_writing(path)))
        self._files[path].opens += 1
        self._watch(path)

    def held(self, path: bytes) -> None:
        """The command's open has returned."""
        if (file := self._files.get(path)) and not file.inode and (status := status_of(path)):
            file.inode = status.st_ino
            self._watch(path)

    def take(self, path: bytes, *, unfinished: bool) -> FileState | None:
        """What someone else saved there since this was last asked, if anything."""
        self._hear()
        if not (file := self._files.get(path)):
            return None
        if file.inode and (status := status_of(path)) and status.st_ino != file.inode:  # they saved by a rename
            self.forget(path)
            return self._look(path)
        if file.opens < 0 or (unfinished and file.saved and is_open_for_writing(path)):
            saved, file.saved, file.opens = file.saved, None, int(bool(is_open_for_writing(path)))
            return saved
        return None

    def forget(self, path: bytes) -> None:
        if (file := self._files.pop(path, None)) and file.watch and self._inotify:
            del self._watched[file.watch]
            self._inotify.remove(file.watch)

    def _watch(self, path: bytes) -> None:
        file = self._files[path]
        status = status_of(path) if file.is_counted and not file.watch else None
        if not status or status.st_nlink > 1:  # opens by another name are not counted
            return
        if self._inotify is None:
            self._inotify = Inotify()
            threading.Thread(target=self._listen, args=[self._inotify], name="outside saves", daemon=True).start()
        watch = self._inotify.add(path, CLOSED_AFTER_WRITING)
        if watch and watch not in self._watched:
            self._watched[watch], file.watch = path, watch

    def _listen(self, inotify: Inotify) -> None:
        while self._inotify is inotify:
            has_news = inotify.has_news(IDLE_S)
            with self._lock:
                self._hear()
                if not (has_news or self._watched):
                    self._inotify = None

    def _hear(self) -> None:
        for watch, kinds, _ in self._inotify.take() if self._inotify else ():
            if kinds & CLOSED_AFTER_WRITING and (path := self._watched.get(watch)):
                file = self._files[path]
                file.opens -= 1
                if (file.opens <= 0 and is_open_for_writing(path)) or (file.opens < 0 and not file.saved):
                    file.saved = self._look(path)
