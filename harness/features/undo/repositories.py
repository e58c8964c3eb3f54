"""Notes a repository's state before a command changes it, and the difference afterwards. It blocks."""

import contextlib
import os
from dataclasses import dataclass
from pathlib import Path

import msgspec

from harness.features.undo.blobs import BlobError, Blobs
from harness.features.undo.git import GitError
from harness.features.undo.observer import Writer
from harness.features.undo.references import GitChange, GitState, change_since, read_git_state, touched_at
from harness.features.undo.unlogged import Found, Unlogged, Watching
from harness.git import git_folders

_STATE_FILES = (b"HEAD.lock", b"packed-refs.lock", b"index.lock")  # and those under refs/ or reftable/


@dataclass
class _Watch:
    writer: Writer
    before: GitState
    touched: int
    references: bool  # whether the writer has changed any, and not only the index


class Repositories:
    def __init__(self, top: Path, blobs: Blobs, unlogged: Unlogged) -> None:
        self._top, self._blobs, self._unlogged = top, blobs, unlogged
        self._own = tuple(os.fsencode(folder) + b"/" for folder in git_folders(top / ".git"))
        self.watched: dict[Path, _Watch] = {}
        self._states: dict[Path, tuple[int, GitState, str]] = {}

    def before_write(self, writer: Writer, path: bytes) -> bool:
        """Whether the path is git's own."""
        outer, inside, inner = path.partition(b"/.git/")
        if path.startswith(self._own):
            top = self._top
        elif inside:
            top = Path(os.fsdecode(outer))
        else:
            return False
        if path.endswith(_STATE_FILES) or b"/refs/" in path or b"/reftable/" in path:
            self.watch(writer, top, references=not path.endswith(b"index.lock") and inner != b"index")
        return True

    def watch(self, writer: Writer, top: Path, *, references: bool = True) -> None:
        with self._unlogged.lock, contextlib.suppress(GitError, BlobError):
            if top in self.watched:
                self.watched[top].references |= references
            elif git_folders(top / ".git"):
                touched = touched_at(top)
                if self._states.get(top, (0,))[0] != touched:
                    state = read_git_state(top)
                    self._states[top] = touched, state, self._blobs.add(msgspec.msgpack.encode(state), always=True)
                _, state, blob = self._states[top]
                self.watched[top] = _Watch(writer, state, touched, references)
                self._unlogged.note(Watching(writer.owner, os.fsencode(top), blob))

    def settle(self, writer: Writer | None) -> None:
        """Those that it has changed; or, with no writer, those of any that have ended."""
        with self._unlogged.lock:
            for top, watch in list(self.watched.items()):
                if watch.writer is writer or (writer is None and watch.writer.ended):
                    del self.watched[top]
                    change = None
                    with contextlib.suppress(GitError):
                        if touched_at(top) != watch.touched:
                            change = change_since(top, watch.before, references=watch.references)
                    self._unlogged.note(Found(watch.writer.owner, git=change or GitChange(os.fsencode(top), {}, {})))
