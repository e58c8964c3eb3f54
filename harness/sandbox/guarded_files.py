"""Keeps track of the secret, denied and control files in the workspace, without walking it for each command."""

import os
import re
import threading
from collections import deque
from collections.abc import Collection
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from harness.policy.places import CONTROL_NAMES
from harness.policy.rules import Rules
from harness.sandbox.folder_watch import FolderWatch
from harness.secrets.names import SECRET_NAME
from tools.generated import GENERATED
from tools.letter_case import caseless, ignores_case
from tools.stamps import stamp_at

GLANCED_FOLDERS = 400  # of those that the kernel does not watch, before each command: a few milliseconds' worth
MOST_FOLDERS = 100_000  # only a home folder or a whole disk has more

_VIRTUAL = frozenset({"/proc", "/sys", "/dev", "/run"})
_NOTABLE = re.compile(f"{'|'.join(map(re.escape, CONTROL_NAMES))}|{SECRET_NAME.pattern}", SECRET_NAME.flags)


class GuardedFiles(NamedTuple):
    secrets: tuple[Path, ...] = ()
    controls: tuple[Path, ...] = ()
    denied: tuple[Path, ...] = ()  # matched by a deny rule for reading or for editing

    @property
    def repositories(self) -> list[Path]:
        return [path for path in self.controls if path.name.lower() == ".git"]

    @classmethod
    def merged(cls, several: Collection["GuardedFiles"]) -> "GuardedFiles":
        return cls(*(tuple(sorted(path for each in several for path in each[at])) for at in range(len(cls._fields))))


class _Folder(NamedTuple):
    stamp: bytes  # empty until it is watched
    children: frozenset[str]


class GuardedFileScanner:
    """Only changed folders are listed again. The kernel says which those are, or else a folder's time does."""

    def __init__(self, top: Path, deny: Rules) -> None:
        self._denials = deny.of("read", "edit").rules
        self._folders = {str(top): _Folder(b"", frozenset())}
        self._unwatched = dict.fromkeys(self._folders)  # roughly, the shallowest first
        self._watch = FolderWatch()
        self._found: dict[str, GuardedFiles] = {}
        self._lock = threading.Lock()
        self._closed = False
        self.found = GuardedFiles()

    def is_current(self) -> bool:
        return not (self._lock.locked() or self._unwatched or self._watch.has_news())

    def update(self, thorough: bool = True) -> GuardedFiles:
        """Call it in a thread."""
        with self._lock:
            changed = [] if self._closed else self._watch.changed()
            for folder in changed:
                if known := self._folders.get(folder):
                    self._folders[folder] = known._replace(stamp=b"")
            pending = deque([*sorted(changed), *islice(self._unwatched, None if thorough else GLANCED_FOLDERS)])
            while pending and not self._closed:
                pending += self._check(pending.popleft())
            self.found = GuardedFiles.merged(self._found.values())
            return self.found

    def close(self) -> None:
        self._closed = True
        with self._lock:
            self._watch.close()

    def _check(self, folder: str) -> list[str]:
        """Returns the folders that are new in it."""
        if (known := self._folders.get(folder)) is None:
            return []
        if not known.stamp and self._watch.add(folder):
            self._unwatched.pop(folder, None)
        elif not known.stamp:
            self._unwatched[folder] = None
        if (stamp := stamp_at(folder, settled=True)) == known.stamp:
            return []
        try:
            children = self._list(folder)
        except OSError:
            self._folders[folder] = known._replace(stamp=b"")
            return []
        for gone in known.children - children:
            self._forget(gone)
        self._folders[folder] = _Folder(stamp, children)
        new = [child for child in children if child not in self._folders][: MOST_FOLDERS - len(self._folders)]
        self._folders.update(dict.fromkeys(new, _Folder(b"", frozenset())))
        return new

    def _list(self, folder: str) -> frozenset[str]:
        children, secrets, controls, denied = [], [], [], []
        denials = () if any(rule.covers(folder) for rule in self._denials) else self._denials
        with os.scandir(folder) as entries:
            for entry in entries:
                if denials and any(rule.covers(entry.path) for rule in denials):
                    denied.append(Path(entry.path))
                if _NOTABLE.fullmatch(entry.name):
                    if entry.name in CONTROL_NAMES or (caseless(entry.name) in CONTROL_NAMES and ignores_case(folder)):
                        controls.append(Path(entry.path))
                        continue
                    if entry.is_file():
                        secrets.append(Path(entry.path))
                if entry.is_dir(follow_symlinks=False) and entry.name not in GENERATED and entry.path not in _VIRTUAL:
                    children.append(entry.path)
        self._found.pop(folder, None)
        if secrets or controls or denied:
            self._found[folder] = GuardedFiles(tuple(secrets), tuple(controls), tuple(denied))
        return frozenset(children)

    def _forget(self, folder: str) -> None:
        pending = [folder]
        while pending:
            self._found.pop(gone := pending.pop(), None)
            self._unwatched.pop(gone, None)
            if known := self._folders.pop(gone, None):
                pending += known.children


def secret_files_under(top: Path) -> tuple[Path, ...]:
    with closing(GuardedFileScanner(top, Rules())) as scanner:
        return scanner.update().secrets
