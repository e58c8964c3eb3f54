"""A copy of each `.git` folder, for commands that nothing keeps from deleting it. It blocks.

Git never changes an object's file, so those are hard links, and take no room until the repository loses them.
"""

import contextlib
import hashlib
import itertools
import os
import shutil
import stat
from pathlib import Path
from typing import NamedTuple

from harness.changes.versions import mark_of
from harness.changes.walk import walk
from harness.paths import private_dir
from tools.stamps import stamp_at

MOST_PATHS = 50_000  # git packs its objects long before that
MOST_COPIED_BYTES = 200_000_000  # where links cannot be made, as on another disk. The command waits for it


class _Copy(NamedTuple):
    place: Path
    stamp: bytes  # of the repository's state when it was last brought up to date
    marks: dict[bytes, bytes]  # of its files, by their names within it. A folder's is empty


class RepositoryCopies:
    def __init__(self, folder: Path) -> None:
        self._folder, self._copies = folder, dict[bytes, _Copy]()

    def refresh(self, marker: bytes, stamp: bytes) -> None:
        """Raises OSError, and then has no copy."""
        stamp += stamp_at(*_submodule_folders(marker), settled=True)
        if not ((copy := self._copies.get(marker)) and (copy.place.exists() or copy.stamp == stamp)):
            copy = _Copy(_place(self._folder, marker, len(_places(self._folder, marker))), b"", {})
        if copy.stamp != stamp:
            self._copies[marker] = copy._replace(stamp=stamp)
            try:
                _mirror(marker, os.fsencode(private_dir(copy.place)), copy.marks)
            except OSError:
                shutil.rmtree(copy.place, ignore_errors=True)
                raise

    def set_apart(self, marker: bytes) -> Path | None:
        """The repository has lost something, so its copy stays as it is from now on."""
        copy = self._copies.pop(marker, None)
        return copy.place if copy and copy.place.exists() else None

    def set_lost_submodules_apart(self, marker: bytes) -> list[bytes]:
        """The git folders inside it that have gone. Each gets a copy of its own, as a deleted `.git` has."""
        if not ((copy := self._copies.get(marker)) and os.path.isdir(marker)):
            return []
        lost, place = [], os.fsencode(copy.place)
        for folder in _submodule_folders(place):
            if os.path.isdir(folder) and not os.path.lexists(original := marker + (name := folder.removeprefix(place))):
                os.rename(folder, _place(self._folder, original, len(_places(self._folder, original))))
                for each in [each for each in copy.marks if (each + b"/").startswith(name + b"/")]:
                    del copy.marks[each]
                lost.append(original)
        return lost

    def close(self) -> None:
        while self._copies:
            shutil.rmtree(self._copies.popitem()[1].place, ignore_errors=True)


def latest_copy(folder: Path, marker: bytes) -> Path | None:
    return next(reversed(_places(folder, marker)), None)


def _submodule_folders(marker: bytes) -> list[bytes]:
    """The git folder of each, before those inside it."""
    found = []
    for folder, inner, files in os.walk(marker + b"/modules"):
        if b"HEAD" in files:
            found.append(folder)
            inner[:] = {b"modules"}.intersection(inner)
    return found


def _place(folder: Path, marker: bytes, number: int) -> Path:
    return folder / f"git-{hashlib.sha256(marker).hexdigest()[:16]}-{number}"


def _places(folder: Path, marker: bytes) -> list[Path]:
    return list(itertools.takewhile(Path.exists, (_place(folder, marker, number) for number in itertools.count())))


def _mirror(source: bytes, copy: bytes, marks: dict[bytes, bytes]) -> None:
    walked = itertools.islice(walk([source], lambda _: ""), MOST_PATHS + 1)
    found = {path.removeprefix(source): status for path, status, _ in walked if not path.endswith(b".lock")}
    now = {name: b"" if stat.S_ISDIR(status.st_mode) else mark_of(status) for name, status in found.items()}
    linkable = os.stat(source).st_dev == os.stat(copy).st_dev
    if len(found) >= MOST_PATHS or not (linkable or sum(each.st_size for each in found.values()) < MOST_COPIED_BYTES):
        raise OSError("it is too large to copy")
    for name, mark in sorted(marks.items() - now.items(), reverse=True):
        (os.unlink if mark else os.rmdir)(copy + name)
        del marks[name]
    for name, mark in sorted(now.items() - marks.items()):
        with contextlib.suppress(FileNotFoundError):  # git is at work there
            if not mark:
                os.mkdir(copy + name)
            elif not (b"/objects/" in name and _linked(source + name, copy + name)):
                shutil.copy2(os.fsdecode(source + name), os.fsdecode(copy + name), follow_symlinks=False)
            marks[name] = mark


def _linked(path: bytes, place: bytes) -> bool:
    with contextlib.suppress(OSError):
        os.link(path, place, follow_symlinks=False)
        return True
    return False
