"""Paths as the disk compares them. On a Mac, and on a Windows drive in WSL, one file answers to many spellings.

There `lstat` succeeds for each of them and `realpath` keeps the one that it is given. Only a listing tells the name.
"""

import os
import unicodedata
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from pathlib import Path

from tools.stamps import stamp_at

_KEPT_LISTINGS = 64  # the folders above a workspace, and those that are being worked in
_TRIED_NAMES = 20  # of a folder, to find one that has another spelling


def real(path: Path | str) -> Path:
    """With links resolved, and spelt as on the disk. So one file has one path, which can be compared as text."""
    return Path(spelt(os.path.realpath(path)))


def spelt(path: str, names: "Names | None" = None) -> str:
    """An absolute path, with the real name of each part that exists."""
    names, done = names or Names(), ""
    for part in filter(None, path.split("/")):
        done += "/" + names.real_name(done or "/", part)
    return done or "/"


def caseless(text: str) -> str:
    """The same for all spellings that such a disk takes for one: either case, and accents composed or apart."""
    return (
        text.lower() if text.isascii() else unicodedata.normalize("NFD", unicodedata.normalize("NFD", text).casefold())
    )


def ignores_case(path: Path | str) -> bool:
    """Whether the disk does so there, or would once the path is made. It is tried on the nearest names that exist."""
    for folder in (Path(path), *Path(path).parents):
        with suppress(OSError), os.scandir(folder) as entries:
            for entry in islice(entries, _TRIED_NAMES):
                if (other := _swapped(entry.name)) != entry.name:
                    return _exists(f"{folder}/{other}") and other not in os.listdir(folder)
    return False


class Names:
    """It lists each folder once at most, so make a new one for each moment."""

    def __init__(self) -> None:
        self._listings: dict[str, frozenset[str]] = {}

    def is_misspelt(self, path: bytes) -> bool:
        """Whether its last part leads to a file that is named otherwise, as after a rename that changed only case."""
        folder, _, name = os.fsdecode(path).rpartition("/")
        return self.real_name(folder or "/", name) != name

    def real_name(self, folder: str, name: str) -> str:
        for other in _other_spellings(name):
            if other != name and _exists(f"{folder}/{other}"):
                break
        else:
            return name  # which is all the work that a disk that minds case needs
        with suppress(OSError):
            if folder not in self._listings:
                self._listings[folder] = _listing(folder, stamp_at(folder, settled=True))
            if name not in (listed := self._listings[folder]):
                status, wanted = os.lstat(f"{folder}/{name}"), caseless(name)
                if alike := [each for each in listed if caseless(each) == wanted]:
                    return alike[0]
                # Windows has short names too, such as MIGRAT~1.
                return next((each for each in listed if os.path.samestat(os.lstat(f"{folder}/{each}"), status)), name)
        return name


@lru_cache(_KEPT_LISTINGS)
def _listing(folder: str, stamp: bytes) -> frozenset[str]:
    return frozenset(os.listdir(folder))


def _other_spellings(name: str) -> tuple[str, ...]:
    if name.isascii():
        return (name.swapcase(),)
    forms = unicodedata.normalize("NFC", name), unicodedata.normalize("NFD", name)
    return _swapped(name), name.upper(), name.lower(), *forms


def _swapped(name: str) -> str:
    """Disks differ on other letters than these."""
    return "".join(letter.swapcase() if letter.isascii() else letter for letter in name)


def _exists(path: str) -> bool:
    try:
        return os.access(path, os.F_OK, follow_symlinks=False)
    except ValueError:  # no file can have that name
        return False
