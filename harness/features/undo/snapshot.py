"""The workspace as last seen, and the files that hold that between sessions and across a kill."""

import contextlib
import hashlib
import os
import tempfile
from collections.abc import Sequence
from pathlib import Path

import msgspec

from harness.features.undo.shadow import Shadow, ShadowError
from harness.features.undo.versions import FileState, Version, read_state, status_of
from harness.features.undo.walk import BUILD, GIT, Known, Walk, WalkResult
from harness.paths import data_dir, private_dir


def holds_home(folder: Path) -> bool:
    return Path.home().resolve().is_relative_to(folder)


class Snapshot:
    def __init__(self, roots: Sequence[Path], shadow: Shadow, session_id: str) -> None:
        self.roots, self._shadow = [os.fsencode(root) for root in roots], shadow
        self.known: Known = {}
        self.unsaved: dict[bytes, str] = {}
        self._cache = shadow.folder / "seen" / hashlib.sha256(b"\0".join(self.roots)).hexdigest()[:16]
        self.baseline = shadow.folder / "open" / session_id  # exists only while a turn is under way
        self._cached = True

    def load(self, path: Path | None = None) -> bool:
        """Start from a baseline or else from what any session saw last, so that unchanged files are not read."""
        with contextlib.suppress(FileNotFoundError, msgspec.DecodeError):
            self.known = msgspec.msgpack.decode((path or self._cache).read_bytes(), type=Known)
            self.unsaved = {name: seen.version.unsaved for name, seen in self.known.items() if seen.version.unsaved}
            return True
        return False

    def walk(self) -> WalkResult:
        if any(holds_home(Path(os.fsdecode(root))) for root in self.roots):
            raise ShadowError("the workspace is your home folder or holds it")
        return Walk(self.roots, os.fsencode(os.path.realpath(data_dir())), self.known, self._shadow).run()

    def look(self, path: bytes) -> FileState | None:
        status = status_of(path)
        return read_state(path, status, self._shadow.keep, self.known.get(path)) if status else None

    def version(self, path: bytes) -> Version | None:
        return seen.version if (seen := self.known.get(path)) else None

    def update(self, path: bytes, seen: FileState | None) -> None:
        self._cached = False
        self.unsaved.pop(path, None)
        if seen is None:
            self.known.pop(path, None)
            return
        self.known[path] = seen
        if seen.version.unsaved:
            self.unsaved[path] = seen.version.unsaved

    def covers(self, path: bytes) -> bool:
        while path != b"/":
            path = os.path.dirname(path)
            if path in self.roots:
                return True
            if path in self.unsaved:
                break
        return False

    def uncovered(self) -> dict[bytes, str]:
        """What a command could destroy for good. Build folders can be made again, and the sandbox guards `.git`."""
        return {
            path: why
            for path, why in self.unsaved.items()
            if why != BUILD and not (why == GIT and os.path.dirname(path) in self.roots)
        }

    def save(self) -> None:
        data = msgspec.msgpack.encode(self.known)
        for path in (self.baseline,) if self._cached else (self.baseline, self._cache):
            with tempfile.NamedTemporaryFile(dir=private_dir(path.parent), delete=False) as file:
                file.write(data)
            os.replace(file.name, path)
        self._cached = True
