"""Notes a repository's state before a command changes it, and the difference afterwards. It blocks."""

import contextlib
import os
from dataclasses import dataclass
from pathlib import Path

import msgspec

from agent.tool import PendingWrite
from harness.changes.announced import Writer
from harness.changes.blobs import BlobError, Blobs
from harness.changes.references import GitChange, GitState, change_since, read_git_state, touched_at
from harness.changes.write_ahead import Settled, Watching, WriteAheadLog
from harness.repo.git import GitError, git_folders, submodule_top


@dataclass
class _Watch:
    writer: Writer
    before: GitState
    touched: int
    observed: bool  # so the writer's next change will start another watch
    references: bool  # whether the writer may have moved any, and not only changed the index


class Repositories:
    def __init__(self, top: Path, blobs: Blobs, ahead: WriteAheadLog) -> None:
        self._top, self._blobs, self._ahead = top, blobs, ahead
        self._own = tuple(f"{folder}/" for folder in git_folders(top / ".git"))
        self.watched: dict[Path, _Watch] = {}
        self._states: dict[Path, tuple[int, GitState, str]] = {}

    def before_write(self, writer: Writer, write: PendingWrite) -> bool:
        """Whether the path is git's own."""
        path = write.path
        if not (is_own := path.startswith(self._own)) and "/.git/" not in path:
            return False
        inner = path.rpartition("/.git/")[2]
        references = inner.endswith(("HEAD.lock", "packed-refs.lock")) or "refs/" in inner or "reftable/" in inner
        if references or (write.operation == "rename" and path.endswith("/index")):  # `git status` tries its lock
            top = self._top if is_own else Path(path.partition("/.git/")[0])
            submodules = filter(None, map(submodule_top, Path(path).parents if "/modules/" in path else ()))
            self.watch(writer, next(submodules, top), observed=True, references=references)
        return True

    def watch(self, writer: Writer, top: Path, *, observed: bool = False, references: bool = True) -> None:
        with self._ahead.lock, contextlib.suppress(GitError, BlobError):
            if top in self.watched and self.watched[top].observed and self.watched[top].writer is not writer:
                self._settle(top)
            if top in self.watched:
                self.watched[top].references |= references
            elif git_folders(top / ".git"):
                touched = touched_at(top)
                if self._states.get(top, (0,))[0] != touched:
                    state = read_git_state(top)
                    self._states[top] = touched, state, self._blobs.add(msgspec.msgpack.encode(state), always=True)
                _, state, blob = self._states[top]
                if observed or not writer.ended:  # it may have been interrupted meanwhile
                    self.watched[top] = _Watch(writer, state, touched, observed, references)
                    self._ahead.note(Watching(writer.owner, os.fsencode(top), blob))

    def settle(self, writer: Writer | None) -> None:
        """Those of one writer or, with none, all that need not wait for their writer's end."""
        with self._ahead.lock:
            for top, watch in list(self.watched.items()):
                if watch.writer is writer or (writer is None and (watch.observed or watch.writer.ended)):
                    self._settle(top)

    def _settle(self, top: Path) -> None:
        watch, change = self.watched[top], None
        with contextlib.suppress(GitError):
            if touched_at(top) != watch.touched:
                change = change_since(top, watch.before, references=watch.references)
        self._ahead.note(Settled(watch.writer.owner, git=change or GitChange(os.fsencode(top), {}, {})))
        del self.watched[top]
