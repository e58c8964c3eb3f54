"""The whole workspace as last seen, for commands whose writes are not observed. It blocks."""

import contextlib
import hashlib
import itertools
import os
import secrets
import shutil
import stat
from collections import Counter
from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path

import msgspec

from harness.changes.blobs import OWN, Blobs
from harness.changes.rebuildable import Rebuildable, is_by_product
from harness.changes.suspects import Suspects
from harness.changes.versions import GIT, REBUILDABLE, Disk, FileChange, FileState, Version, ancestors
from harness.changes.walk import walk
from harness.errors import UserError
from harness.paths import data_dir, private_dir, real
from harness.repo.folders import git_folders
from harness.repo.watch import MOST_FOLDERS
from tools.letter_case import spelt
from tools.stamps import stamp_of
from tools.threads import stop_if_cancelled

MOST_PATHS = 400_000  # four times a very large repository; a snapshot of more would take minutes
COPIED_BYTES = 50_000_000  # larger files are mostly data sets and media, and too slow to copy just in case
MOST_REPOSITORIES = 30  # whose branches are followed; the first look at each takes four runs of git
WALKED_PATHS = 2_000  # a walk of this many takes as long as asking a watcher
LISTENED_FOLDERS = 1_000  # in a walk, between two questions to the watcher, whose queue the walk itself fills
HEAVY = "left out of the snapshot for its size"
BASELINE = "baseline"

Known = dict[bytes, FileState]


def holds_home(folder: Path) -> bool:
    return real(Path.home()).is_relative_to(folder)


class Snapshot:
    def __init__(
        self, roots: Sequence[bytes], blobs: Blobs, rebuildable: Rebuildable, lock: AbstractContextManager[object]
    ) -> None:
        self.roots, self._blobs, self._rebuildable, self._lock = roots, blobs, rebuildable, lock
        self.known: Known | None = None  # until it is taken
        self._heavy: set[bytes] = set()
        self._crowded: set[bytes] = set()  # roots with too many paths, which take seconds to count again
        self._private = os.fsencode(real(data_dir()))
        self._since_saved: dict[bytes, FileState | None] | None = None
        self._notable: Known = {}  # what is not saved, has no stamp or two names, or marks a repository
        self._suspects: Suspects | None = None

    @property
    def is_watched(self) -> bool:
        return bool(self._suspects and self._suspects.is_whole)

    @property
    def _stem(self) -> str:
        return "shared-" + hashlib.sha256(b"\0".join(self.roots)).hexdigest()[:16]

    def take(self) -> None:
        """From the latest snapshot of any session if most of that still holds, so that few files are read."""
        if any(holds_home(Path(os.fsdecode(root))) for root in self.roots):
            raise UserError("the workspace is your home folder or holds it")
        folder = private_dir(self._blobs.folder)
        shared = folder.parent.parent.glob(f"*/{folder.name}/{self._stem}-*.known")
        latest = max(shared, key=os.path.getmtime, default=None)
        known = read_known(latest) if latest else None
        if not (self._weigh(known or {}) and known and latest and _linked(latest, folder)):
            known = self._copy_all()
        self._blobs.close()
        self._adopt(known)

    def changes(self, busy: Container[bytes], *, by_command: bool, everywhere: bool = False) -> list[FileChange]:
        """Since the last look, but for paths that are `busy`."""
        known, differing, present = self.known or {}, dict[bytes, Version | None](), set[bytes]()
        starts, folders = None if everywhere else self._where_to_look(), list[bytes]()
        for path, status, why in self._walk(starts, by_command):
            present.add(path)
            seen = known.get(path)
            if stat.S_ISDIR(status.st_mode):
                folders.append(path)
                if (version := Version(status.st_mode, unsaved=why)) != (seen and seen.version):
                    differing[path] = version
            elif seen is None or seen.stamp != stamp_of(status):
                differing[path] = None
                if starts is not None and status.st_nlink > 1 and not (seen and seen.shared):  # what is its other name?
                    return self.changes(busy, by_command=by_command, everywhere=True)
        with self._lock:
            differing |= dict.fromkeys((known.keys() if starts is None else self._known_from(starts)) - present)
            if self._suspects:
                self._suspects.cleared(folders)
                self._suspects.add(path for path in differing if path in busy)
                self._suspects.is_whole &= starts is None or len(present) <= WALKED_PATHS  # or too much has no watch
            # What is in a folder that has just been closed was not deleted, nor created in the reverse case.
            flipped = tuple(path + b"/" for path, now in differing.items() if _flipped(known.get(path), now))
            disk, changes = Disk(self._blobs), []
            for path, folder in differing.items():
                seen, shifted = known.get(path), path.startswith(flipped)
                if path in busy:
                    continue
                if folder or (shifted and path not in present):
                    now = FileState(folder) if folder else None
                else:
                    was_saved = seen is not None and not seen.version.unsaved
                    now = disk.look(path, seen, None if was_saved else COPIED_BYTES)
                self._set(path, now)
                if not shifted and not is_by_product(path):
                    changes.append(FileChange.between(path, seen, now))
        return [change for change in changes if change.is_real]

    def update(self, states: dict[bytes, FileState | None]) -> None:
        """For changes that are accounted for, so that no walk finds them again."""
        for path, now in sorted(states.items()) if self.known is not None else ():
            if now is None or self._is_open(os.path.dirname(path)):
                self._set(path, now)
        self.suspect(states)

    def suspect(self, paths: Iterable[bytes]) -> None:
        """The next look takes them in, whatever the watcher says."""
        if self._suspects:
            self._suspects.add(paths)

    def uncovered(self) -> dict[bytes, str]:
        """What a command could destroy for good. The sandbox guards `.git` itself."""
        with self._lock:
            reasons = ((path, seen.version.unsaved) for path, seen in self._notable.items())
            return {path: why for path, why in reasons if why and why not in (REBUILDABLE, GIT)}

    def builds(self) -> list[bytes]:
        with self._lock:
            return [path for path, seen in self._notable.items() if seen.version.unsaved == REBUILDABLE]

    def repositories(self, *, linked: bool = False) -> list[Path]:
        """The tops of the shallowest that have branches of their own or, if `linked`, that are worktrees."""
        with self._lock:
            markers = [Path(os.fsdecode(path)) for path in self._notable if path.endswith(b"/.git")]
        markers.sort(key=lambda marker: len(marker.parts))
        return [marker.parent for marker in markers[:MOST_REPOSITORIES] if len(git_folders(marker)) == 1 + linked]

    def save(self) -> dict[bytes, FileState | None]:
        """So that the changes can be found after a kill. Returns what the saved one lacks."""
        with self._lock, contextlib.suppress(OSError):
            if self._since_saved is None or len(self._since_saved) > WALKED_PATHS:
                (self._blobs.folder / BASELINE).write_bytes(msgspec.msgpack.encode(self.known))
                self._since_saved = {}
        return dict(self._since_saved or {})

    def resume(self) -> bool:
        """From what was last saved, if that is whole."""
        self._adopt(read_known(self._blobs.folder / BASELINE))
        self._heavy = {path for path, why in self.uncovered().items() if why == HEAVY}
        return self.known is not None

    def forget(self) -> None:
        self._adopt(None)
        (self._blobs.folder / BASELINE).unlink(missing_ok=True)

    def _adopt(self, known: Known | None) -> None:
        with self._lock:
            self.known, self._since_saved, self._suspects = known, None, None
            self._notable = {path: state for path, state in (known or {}).items() if _is_notable(path, state)}

    def _set(self, path: bytes, now: FileState | None) -> None:
        assert self.known is not None
        if self._since_saved is not None:
            self._since_saved[path] = now
        for index, belongs in ((self.known, now), (self._notable, now and _is_notable(path, now))):
            if now and belongs:
                index[path] = now
            else:
                index.pop(path, None)

    def _where_to_look(self) -> set[bytes] | None:
        """The outermost paths that may have changed, or None for everywhere. A watcher then starts afresh."""
        suspects, known = self._suspects.take() if self._suspects else None, self.known or {}
        with self._lock:
            if suspects is not None:
                paths = suspects | {os.fsencode(spelt(os.fsdecode(path))) for path in suspects} | self._notable.keys()
                outermost = (path for path in paths if paths.isdisjoint(ancestors(path)))
                return {path for path in outermost if self._is_open(os.path.dirname(path))}
            self._suspects, folders = None, list(filter(self._is_open, known if len(known) > WALKED_PATHS else ()))
        if len(known) > WALKED_PATHS and len(folders) < MOST_FOLDERS:
            self._suspects = Suspects(self.roots, folders, private_dir(self._blobs.folder / "markers"))
        return None

    def _walk(self, starts: set[bytes] | None, by_command: bool) -> Iterator[tuple[bytes, os.stat_result, str]]:
        entered = itertools.count(1)

        def why_closed(folder: bytes) -> str:
            if self._suspects and next(entered) % LISTENED_FOLDERS == 0:
                self._suspects.listen()
            return self._why_closed(folder, by_command)

        return walk(self.roots if starts is None else (), why_closed, starts or ())

    def _known_from(self, starts: set[bytes]) -> set[bytes]:
        known, folders = self.known or {}, tuple(path + b"/" for path in starts if self._is_open(path))
        return (starts & known.keys()) | ({path for path in known if path.startswith(folders)} if folders else set())

    def _is_open(self, folder: bytes) -> bool:
        seen = (self.known or {}).get(folder)
        return seen.version.is_folder and not seen.version.unsaved if seen else folder in self.roots

    def _why_closed(self, folder: bytes, by_command: bool = False) -> str:
        if folder.endswith(b"/.git"):
            return GIT
        if folder in self._heavy:
            return HEAVY
        if folder != self._private and not self._rebuildable.proves(folder):
            return ""
        if by_command and self._is_open(folder):  # the command has marked it
            self._rebuildable.distrust(folder)
            return ""
        return REBUILDABLE

    def _weigh(self, known: Known) -> bool:
        """Leave out the heaviest top-level folders, seldom source, until the rest fit. Is most of it as `known`?"""
        self._heavy = set()
        weights, unchanged = Counter[bytes](), Counter[bytes]()
        for root in self.roots:
            for count, (path, status, _) in enumerate(walk([root], self._why_closed), 1):
                if count > MOST_PATHS or root in self._crowded:
                    self._crowded.add(root)
                    raise UserError(f"the workspace has over {MOST_PATHS:,} files")
                if stat.S_ISREG(status.st_mode) and status.st_size <= COPIED_BYTES:
                    top = path[: path.find(b"/", len(root) + 1)] if b"/" in path[len(root) + 1 :] else root
                    weights[top] += status.st_size
                    unchanged[top] += status.st_size * (path in known and known[path].stamp == stamp_of(status))
        for top, _ in weights.most_common():
            if weights.total() > self._blobs.most_bytes and top not in self.roots:
                self._heavy.add(top)
                del weights[top], unchanged[top]
        return unchanged.total() * 2 >= weights.total()

    def _copy_all(self) -> Known:
        folder, known = self._blobs.folder, Known()
        draft = Blobs(folder / "draft", self._blobs.most_bytes)
        shutil.rmtree(draft.folder, ignore_errors=True)
        try:
            with contextlib.closing(draft), draft.in_one_go():
                disk = Disk(draft)
                for path, status, why in walk(self.roots, self._why_closed):
                    stop_if_cancelled()
                    closed = FileState(Version(status.st_mode, unsaved=why)) if why else None
                    if state := closed or disk.read(path, status, most_bytes=COPIED_BYTES):
                        known[path] = state
            name = folder / f"{self._stem}-{secrets.token_hex(4)}"
            (draft.folder / "known").write_bytes(msgspec.msgpack.encode(known))
            (draft.folder / OWN).rename(name.with_suffix(".db"))
            (draft.folder / "known").rename(name.with_suffix(".known"))
        finally:
            shutil.rmtree(draft.folder, ignore_errors=True)
        return known


def read_known(file: Path) -> Known | None:
    try:
        return msgspec.msgpack.decode(file.read_bytes(), type=Known)
    except (OSError, msgspec.DecodeError):
        return None


def _linked(index: Path, folder: Path) -> bool:
    """The file system counts the sessions that share a snapshot, so it goes with the last of them."""
    try:
        for file in (index.with_suffix(".db"), index):
            if not (folder / file.name).exists():
                os.link(file, folder / file.name)
    except OSError:
        return False
    return True


def _is_notable(path: bytes, state: FileState) -> bool:
    unstamped = state.version.blob and not state.stamp
    return bool(state.version.unsaved or state.shared or unstamped) or path.endswith(b"/.git")


def _flipped(seen: FileState | None, now: Version | None) -> bool:
    return bool(seen and now and seen.version.is_folder and bool(seen.version.unsaved) != bool(now.unsaved))
