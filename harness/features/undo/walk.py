"""One walk over the workspace, which saves whatever differs from the last one. It blocks, so it runs in a thread."""

import contextlib
import os
import stat
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from harness.features.undo.shadow import Shadow, ShadowError
from harness.features.undo.versions import FILE_BYTES, FileState, Version, read_state, stamp_of, status_of
from tools.threads import stop_if_cancelled

MOST_PATHS = 400_000  # four times a very large repository; the first snapshot of more would take minutes
MOST_BYTES = 4_000_000_000  # past this the heaviest top-level folders, which are seldom source, are left out
PACK_FROM = 50  # files; fewer are stored sooner than git starts

BUILD = "a build or cache folder"
GIT = "git's own data"
HEAVY = f"left out to keep the snapshot under {MOST_BYTES // 1_000_000_000} GB"
GENERATED = frozenset(
    b"node_modules __pycache__ .venv .tox .nox .mypy_cache .pytest_cache .ruff_cache .hypothesis .gradle .next .nuxt "
    b".svelte-kit .turbo .parcel-cache .dart_tool .stack-work .zig-cache site-packages".split()
)
# These are also names of source folders, so they count only where a .gitignore names them.
GENERATED_IF_IGNORED = frozenset(
    b"build dist target out obj _build .build coverage htmlcov .cache Pods DerivedData zig-out".split()
)
# A virtual environment with anything else in it was made in a source folder, as by `python -m venv .`.
ENVIRONMENT_NAMES = frozenset(b"pyvenv.cfg bin include lib lib64 share etc man .gitignore .lock CACHEDIR.TAG".split())

Known = dict[bytes, FileState]


@dataclass
class WalkResult:
    changed: dict[bytes, FileState | None] = field(default_factory=dict)
    times: dict[bytes, int] = field(default_factory=dict)  # when each changed file was last touched
    shifted: set[bytes] = field(default_factory=set)  # they entered or left the snapshot, but may not have changed
    departed: list[bytes] = field(default_factory=list)  # they changed, and then left the snapshot


class Walk:
    def __init__(self, roots: Sequence[bytes], private: bytes, known: Known, shadow: Shadow) -> None:
        self._roots, self._private, self._known, self._shadow = roots, private, known, shadow
        self._present: set[bytes] = set()
        self._folders: dict[bytes, Version] = {}
        self._stale: dict[bytes, None] = {}  # without their status, which takes 600 bytes a file
        self._weights = Counter[bytes]()

    def run(self) -> WalkResult:
        for root in self._roots:
            ignored = _ignored_names(root)
            for entry, status in self._entries(_listing(root)):
                self._weights[entry.path] = self._visit(entry, status, ignored)
        self._shed_weight()
        found = WalkResult()
        for path, version in self._folders.items():
            if (known := self._known.get(path)) is None or known.version != version:
                found.changed[path] = FileState(version)
        many = len(self._stale) >= PACK_FROM
        with self._shadow.packing() if many else contextlib.nullcontext(self._shadow.keep) as keep:
            for path in self._stale:
                stop_if_cancelled()
                try:
                    status = os.lstat(path)
                except (FileNotFoundError, NotADirectoryError):
                    self._present.discard(path)
                    continue
                found.changed[path] = read_state(path, status, keep, self._known.get(path))
                found.times[path] = status.st_ctime_ns
        found.changed |= dict.fromkeys(set(self._known) - self._present)
        found.shifted = self._shifted(found)
        self._take_last_look(found)
        return found

    def _entries(self, listing: list[os.DirEntry[bytes]]) -> Iterator[tuple[os.DirEntry[bytes], os.stat_result]]:
        stop_if_cancelled()
        if len(self._present) + len(listing) > MOST_PATHS:
            raise ShadowError(f"the workspace has over {MOST_PATHS:,} files")
        for entry in listing:
            try:
                yield entry, entry.stat(follow_symlinks=False)
            except FileNotFoundError:
                continue

    def _visit(self, entry: os.DirEntry[bytes], status: os.stat_result, ignored: set[bytes]) -> int:
        """Returns the bytes that the snapshot holds of it."""
        path, mode = entry.path, status.st_mode
        if stat.S_ISDIR(mode):
            return self._descend(entry, mode, ignored)
        if stat.S_ISREG(mode) or stat.S_ISLNK(mode):
            self._present.add(path)
            known = self._known.get(path)
            if known is None or known.stamp != stamp_of(status):
                self._stale[path] = None
        return status.st_size if status.st_size <= FILE_BYTES else 0

    def _descend(self, folder: os.DirEntry[bytes], mode: int, ignored: set[bytes]) -> int:
        path, name, listing = folder.path, folder.name, []
        self._present.add(path)
        if name == b".git":
            unsaved = GIT
        elif name in GENERATED or name in ignored or path == self._private:
            unsaved = BUILD
        elif not os.access(path, os.R_OK | os.X_OK):
            unsaved = "unreadable"
        else:
            listing = _listing(path)
            names = {entry.name for entry in listing}
            unsaved = BUILD if _is_marked(names) else ""
            ignored = ignored | _ignored_names(path) if b".gitignore" in names else ignored
        self._folders[path] = Version(mode, unsaved=unsaved)
        return 0 if unsaved else sum(self._visit(*found, ignored) for found in self._entries(listing))

    def _shed_weight(self) -> None:
        excess = self._weights.total() - MOST_BYTES
        for top, weight in self._weights.most_common():
            if excess <= 0:
                break
            excess -= weight
            mode = os.lstat(top).st_mode
            for path in [path for path in self._present if path.startswith(top + b"/") or path == top]:
                self._present.discard(path)
                self._folders.pop(path, None)
                self._stale.pop(path, None)
            self._present.add(top)
            self._folders[top] = Version(mode, unsaved=HEAVY)

    def _take_last_look(self, found: WalkResult) -> None:
        """What turned a folder into a build folder may also have emptied it, as `venv --clear` does."""
        for path in [path for path in found.shifted if found.changed[path] is None]:
            stop_if_cancelled()
            known = self._known[path]
            try:
                status = status_of(path)
            except OSError:  # its folder has become unreadable
                continue
            now = read_state(path, status, self._shadow.keep, known) if status else None
            if not known.version.unsaved and (now is None or now.version != known.version):
                found.shifted.remove(path)
                found.changed[path] = now
                if status:
                    found.times[path] = status.st_ctime_ns
                    found.departed.append(path)

    def _shifted(self, found: WalkResult) -> set[bytes]:
        """The contents of a folder that is no longer looked into were not deleted, nor created in the reverse case."""
        flipped = tuple(
            path + b"/"
            for path, now in found.changed.items()
            if now
            and (known := self._known.get(path))
            and now.version.is_folder
            and known.version.is_folder
            and bool(now.version.unsaved) != bool(known.version.unsaved)
        )
        return {path for path in found.changed if (path + b"/").startswith(flipped)} if flipped else set()


def _is_marked(names: set[bytes]) -> bool:
    return names <= ENVIRONMENT_NAMES if b"pyvenv.cfg" in names else b"CACHEDIR.TAG" in names


def _listing(folder: bytes) -> list[os.DirEntry[bytes]]:
    try:
        return list(os.scandir(folder))
    except (FileNotFoundError, NotADirectoryError):
        return []


def _ignored_names(folder: bytes) -> set[bytes]:
    path = os.path.join(folder, b".gitignore")
    if not os.path.isfile(path) or not os.access(path, os.R_OK):
        return set()
    with open(path, "rb") as file:
        lines = file.read().removeprefix(b"\xef\xbb\xbf").splitlines()
    names = {line.strip().removeprefix(b"**/").removesuffix(b"*").strip(b"/") for line in lines}
    return names & GENERATED_IF_IGNORED
