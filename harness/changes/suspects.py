"""Where a large workspace may have changed, so that it need not be walked. It blocks."""

import sys
import threading
from collections.abc import Iterable, Sequence
from pathlib import Path

from harness.changes.rebuildable import MARKERS
from harness.repo.inotify import CLOSED_AFTER_WRITING, OVERFLOW, Inotify
from harness.repo.watch import Watch


class Suspects:
    """A path stays one until a look that began after it was named has ended."""

    def __init__(self, roots: Sequence[bytes], folders: Iterable[bytes], markers: Path) -> None:
        self._roots, self._watch = roots, Watch([*roots, *folders], markers)
        self._closes = (
            Inotify()
        )  # on Linux a close is the only sign of a write to mapped memory, and watchfiles drops it
        self._folders = {self._closes.add(folder, CLOSED_AFTER_WRITING): folder for folder in self._watch.folders}
        self._named: set[bytes] = set()
        self._taken: set[bytes] = set(roots)  # by the look under way. The first goes everywhere
        self._lock = threading.Lock()
        self.is_whole = self._watch.works and self._watch.folders.issuperset(roots)  # or else some may be missed
        self.is_whole &= sys.platform != "linux" or None not in self._folders

    def add(self, paths: Iterable[bytes]) -> None:
        with self._lock:
            self._named.update(paths)

    def listen(self) -> None:
        told = self._watch.catch_up() if self.is_whole else None
        closed = list(self._closes.take())
        self.is_whole = told is not None and not any(kinds & OVERFLOW for _, kinds, _ in closed)
        self.add(self._folders[watch] + b"/" + name for watch, _, name in closed if name)
        for folder, _, name in [path.rpartition(b"/") for path in told or ()]:  # these open or close a folder
            self.add([folder] if name in MARKERS else ())
            self.add([folder + b"/node_modules"] if name == b"package.json" else ())
        if replaced := tuple(path + b"/" for path in self._watch.folders.intersection(told or ())):
            self._watch.folders = {path for path in self._watch.folders if not (path + b"/").startswith(replaced)}
        self.add(told or ())

    def take(self) -> set[bytes] | None:
        """None if anything may have changed."""
        self.listen()
        with self._lock:
            self._taken, self._named = self._taken | self._named, set()
        return self._taken if self.is_whole and self._taken.isdisjoint(self._roots) else None

    def cleared(self, folders: Iterable[bytes]) -> None:
        """The look has ended. Those of the `folders` in it that have no watch stay suspect."""
        self._taken = set(folders) - self._watch.folders
