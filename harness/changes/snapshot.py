"""The whole workspace as last seen, for commands whose writes are not observed. It blocks."""

import contextlib
import hashlib
import os
import secrets
import shutil
import stat
from collections import Counter
from collections.abc import Container, Sequence
from contextlib import AbstractContextManager
from pathlib import Path

import msgspec

from harness.changes.blobs import OWN, Blobs
from harness.changes.rebuildable import Rebuildable, is_byte_code
from harness.changes.versions import GIT, REBUILDABLE, Disk, FileChange, FileState, Version, stamp_of
from harness.changes.walk import walk
from harness.errors import UserError
from harness.paths import data_dir, private_dir, real
from harness.repo.git import git_folders
from tools.threads import stop_if_cancelled

MOST_PATHS = 400_000  # four times a very large repository; a snapshot of more would take minutes
COPIED_BYTES = 50_000_000  # larger files are mostly data sets and media, and too slow to copy just in case
MOST_REPOSITORIES = 30  # whose branches are followed; the first look at each takes four runs of git
HEAVY = "left out of the snapshot for its size"
BASELINE = "baseline"

Known = dict[bytes, FileState]


def holds_home(folder: Path) -> bool:
    return Path.home().resolve().is_relative_to(folder)


class Snapshot:
    def __init__(
        self, roots: Sequence[bytes], blobs: Blobs, rebuildable: Rebuildable, lock: AbstractContextManager[object]
    ) -> None:
        self.roots, self._blobs, self._rebuildable, self._lock = roots, blobs, rebuildable, lock
        self.known: Known | None = None  # until it is taken
        self._heavy: set[bytes] = set()
        self._private = os.fsencode(real(data_dir()))
        self._saved = False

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
        self.known, self._saved = known, False

    def changes(self, busy: Container[bytes], *, by_command: bool) -> list[FileChange]:
        """Since the last walk, but for paths that are `busy`."""
        known, differing, present = self.known or {}, dict[bytes, Version | None](), set[bytes]()
        for path, status, why in walk(self.roots, lambda folder: self._why_closed(folder, by_command)):
            present.add(path)
            seen = known.get(path)
            if stat.S_ISDIR(status.st_mode):
                if (version := Version(status.st_mode, unsaved=why)) != (seen and seen.version):
                    differing[path] = version
            elif seen is None or seen.stamp != stamp_of(status):
                differing[path] = None
        with self._lock:
            differing |= dict.fromkeys(known.keys() - present)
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
                if not shifted and not is_byte_code(path):
                    changes.append(FileChange.between(path, seen, now))
        return [change for change in changes if change.is_real]

    def update(self, states: dict[bytes, FileState | None]) -> None:
        """For changes that are accounted for, so that no walk finds them again."""
        for path, now in sorted(states.items()) if self.known is not None else ():
            parent = os.path.dirname(path)
            folder = (self.known or {}).get(parent)
            if now is None or parent in self.roots or (folder and not folder.version.unsaved):
                self._set(path, now)

    def uncovered(self) -> dict[bytes, str]:
        """What a command could destroy for good. The sandbox guards `.git` itself."""
        with self._lock:
            reasons = ((path, seen.version.unsaved) for path, seen in (self.known or {}).items())
            return {path: why for path, why in reasons if why and why not in (REBUILDABLE, GIT)}

    def repositories(self) -> list[Path]:
        """The tops of the shallowest. A worktree is left out, since its branches are another's."""
        with self._lock:
            markers = [Path(os.fsdecode(path)) for path in self.known or () if path.endswith(b"/.git")]
        markers.sort(key=lambda marker: len(marker.parts))
        return [marker.parent for marker in markers[:MOST_REPOSITORIES] if len(git_folders(marker)) == 1]

    def save(self) -> None:
        """So that the changes can be found after a kill."""
        with self._lock, contextlib.suppress(OSError):
            if not self._saved:
                (self._blobs.folder / BASELINE).write_bytes(msgspec.msgpack.encode(self.known))
                self._saved = True

    def resume(self) -> bool:
        """From what was last saved, if that is whole."""
        self.known = read_known(self._blobs.folder / BASELINE)
        self._heavy = {path for path, why in self.uncovered().items() if why == HEAVY}
        return self.known is not None

    def forget(self) -> None:
        with self._lock:
            self.known = None
        (self._blobs.folder / BASELINE).unlink(missing_ok=True)

    def _set(self, path: bytes, now: FileState | None) -> None:
        assert self.known is not None
        self._saved = False
        if now:
            self.known[path] = now
        else:
            self.known.pop(path, None)

    def _why_closed(self, folder: bytes, by_command: bool = False) -> str:
        if folder.endswith(b"/.git"):
            return GIT
        if folder in self._heavy:
            return HEAVY
        if folder != self._private and not self._rebuildable.proves(folder):
            return ""
        seen = (self.known or {}).get(folder)
        if by_command and seen and seen.version.is_folder and not seen.version.unsaved:  # the command has marked it
            self._rebuildable.distrust(folder)
            return ""
        return REBUILDABLE

    def _weigh(self, known: Known) -> bool:
        """Leave out the heaviest top-level folders, seldom source, until the rest fit. Is most of it as `known`?"""
        self._heavy = set()
        weights, unchanged = Counter[bytes](), Counter[bytes]()
        for root in self.roots:
            for count, (path, status, _) in enumerate(walk([root], self._why_closed), 1):
                if count > MOST_PATHS:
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


def _flipped(seen: FileState | None, now: Version | None) -> bool:
    return bool(seen and now and seen.version.is_folder and bool(seen.version.unsaved) != bool(now.unsaved))
