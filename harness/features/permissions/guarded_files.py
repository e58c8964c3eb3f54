"""Keeps track of the secret, denied and control files in the workspace, without walking it for each command."""

import os
import re
import threading
import time
from collections import deque
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from harness.features.permissions.places import CONTROL_NAMES
from harness.features.permissions.rules import Rules
from harness.secrets.names import SECRET_NAME

GLANCED_FOLDERS = 400  # a few milliseconds' worth, and all of most projects
MOST_FOLDERS = 100_000  # only a home folder or a whole disk has more
SETTLED_NS = 20_000_000  # a file system's clock is coarse, so a folder this fresh may change again unnoticed

# Packages that were downloaded: huge, full of test keys, and none of them the user's.
_SKIPPED = frozenset({"node_modules", "site-packages", "__pycache__", ".tox", ".nox", ".mypy_cache", ".ruff_cache"})
_VIRTUAL = frozenset({"/proc", "/sys", "/dev", "/run"})
_NOTABLE = re.compile(f"{'|'.join(map(re.escape, CONTROL_NAMES))}|{SECRET_NAME.pattern}", SECRET_NAME.flags)


class GuardedFiles(NamedTuple):
    secrets: tuple[Path, ...] = ()
    controls: tuple[Path, ...] = ()
    denied: tuple[Path, ...] = ()  # matched by a deny rule for reading or for editing

    @property
    def repositories(self) -> list[Path]:
        return [path for path in self.controls if path.name == ".git"]


class _Folder(NamedTuple):
    changed_ns: int
    children: frozenset[str]


class GuardedFileScanner:
    """A folder's time changes when a name in it does, so only changed folders are listed again. Call it in a thread."""

    def __init__(self, tops: Sequence[Path], deny: Rules) -> None:
        patterns = [rule.pattern.pattern for rule in deny.of("read", "edit").rules]
        self._denied = re.compile("|".join(patterns), re.DOTALL) if patterns else None
        self._folders = {str(top): _Folder(-1, frozenset()) for top in tops}  # roughly, the shallowest first
        self._found: dict[str, GuardedFiles] = {}
        self._lock = threading.Lock()
        self.stopped = False

    def update(self, most: int | None = None) -> GuardedFiles:
        with self._lock:
            pending = deque(islice(self._folders, most))
            while pending and not self.stopped:
                pending += self._check(pending.popleft())
            found = self._found.values()
            return GuardedFiles(
                *(tuple(path for each in found for path in each[at]) for at in range(len(GuardedFiles._fields)))
            )

    def _check(self, folder: str) -> list[str]:
        """Returns the folders that are new in it."""
        if (known := self._folders.get(folder)) is None:
            return []
        try:
            changed_ns = os.lstat(folder).st_ctime_ns
            if changed_ns == known.changed_ns:
                return []
            changed_ns = changed_ns if time.time_ns() - changed_ns > SETTLED_NS else -1
            children = self._list(folder)
        except OSError:
            self._folders[folder] = known._replace(changed_ns=-1)
            return []
        for gone in known.children - children:
            self._forget(gone)
        self._folders[folder] = _Folder(changed_ns, children)
        new = [child for child in children if child not in self._folders][: MOST_FOLDERS - len(self._folders)]
        self._folders.update(dict.fromkeys(new, _Folder(-1, frozenset())))
        return new

    def _list(self, folder: str) -> frozenset[str]:
        children, secrets, controls, denied = [], [], [], []
        with os.scandir(folder) as entries:
            for entry in entries:
                if self._denied and self._denied.fullmatch(entry.path) and not self._denied.fullmatch(folder):
                    denied.append(Path(entry.path))
                if _NOTABLE.fullmatch(entry.name):
                    if entry.name in CONTROL_NAMES:
                        controls.append(Path(entry.path))
                        continue
                    if entry.is_file():
                        secrets.append(Path(entry.path))
                if entry.is_dir(follow_symlinks=False) and entry.name not in _SKIPPED and entry.path not in _VIRTUAL:
                    children.append(entry.path)
        self._found.pop(folder, None)
        if secrets or controls or denied:
            self._found[folder] = GuardedFiles(tuple(secrets), tuple(controls), tuple(denied))
        return frozenset(children)

    def _forget(self, folder: str) -> None:
        pending = [folder]
        while pending:
            self._found.pop(gone := pending.pop(), None)
            if known := self._folders.pop(gone, None):
                pending += known.children
