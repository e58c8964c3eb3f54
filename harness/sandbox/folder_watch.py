"""Asks Linux which folders have gained or lost a name. Unlike watchfiles, it answers with no wait."""

import os

from harness.paths import within
from harness.repo.inotify import OVERFLOW, Inotify
from harness.repo.watch import MOST_FOLDERS

_NAMES_CHANGED = 0x40 | 0x80 | 0x100 | 0x200 | 0x400 | 0x800  # moved out or in, created, deleted; itself too
_FOLDER_ITSELF = 0x01000000 | 0x02000000  # only a folder, and not through a link
_MOVED, _REMOVED = 0x800, 0x8000


class FolderWatch:
    def __init__(self) -> None:
        self._inotify, self._folders = Inotify(), dict[int, str]()
        self.has_news, self.close = self._inotify.has_news, self._inotify.close

    def add(self, folder: str) -> bool:
        has_room = len(self._folders) < MOST_FOLDERS
        if number := has_room and self._inotify.add(os.fsencode(folder), _NAMES_CHANGED | _FOLDER_ITSELF):
            self._folders[number] = folder
        return bool(number)

    def changed(self) -> list[str]:
        found: set[str] = set()
        for number, kinds, _ in self._inotify.take():
            found.update(self._folders.values() if kinds & OVERFLOW else [self._folders.get(number, "")])
            if kinds & _MOVED and number in self._folders:  # other folders may now have the names under it
                found.update(each for each in self._folders.values() if within(each, self._folders[number]))
            if kinds & _REMOVED:
                self._folders.pop(number, None)
        return list(found - {""})
