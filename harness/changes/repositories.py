"""Notes a repository's state before a command changes it, and afterwards which moves were its own. It blocks."""

import contextlib
import functools
import os
import re
import shlex
import stat
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import msgspec

from agent.tool import PendingWrite, Progress
from harness.changes.announced import Calls, Writer, unfinished
from harness.changes.blobs import Blobs
from harness.changes.in_use import opened
from harness.changes.references import (
    HEAD,
    INDEX,
    OPERATION,
    STASH,
    GitChange,
    GitState,
    change_between,
    files_between,
    has_lost_commits,
    read_git_state,
    steps_between,
)
from harness.changes.repository_copies import RepositoryCopies
from harness.changes.versions import GIT, FileChange, Version
from harness.changes.write_ahead import Settled, Watching, WriteAheadLog
from harness.errors import UserError
from harness.policy.shell import parts_of
from harness.repo.folders import git_folders, submodule_top
from tools.stamps import stamp_at

FOLDER_MODE = stat.S_IFDIR | 0o755
UNNAMED = "the command does not name it"
SHARED = "someone else may have used git here meanwhile"
_COMMITTING = frozenset(("commit", "stash", "--continue"))
# The words of a command that account for an action in the reflog, besides the action's own name.
_ALSO_BY = {
    "checkout": ("switch", "bisect", "submodule", "stash"),
    "reset": ("--abort", "--skip"),
    "branch": ("checkout", "switch"),
    "merge": ("pull",),
    "rebase": ("pull",),
    "": ("update-ref", "symbolic-ref"),
}
_WRITES_NO_COMMIT = ("checkout", "rebase", "")  # these may only point HEAD at a branch
_TABLE = b"reftable"  # holds every ref, so a write to it names none
_WRITTEN = re.compile(r"(?:^|/)(?:(reftable)/.*|(refs/.+?|HEAD)(?:\.lock)?|(index))$")
_NO_STATE = re.compile(r"(?:^|modules/.+/)(?:objects|lfs|hooks)/|(?:^|/)index\.lock$")  # `git status` tries that lock


@dataclass
class _Watch:
    writer: Writer
    before: GitState
    calls: Calls  # with none, nobody reports the writer's changes, and it is watched until it ends


class Repositories:
    def __init__(self, top: Path, blobs: Blobs, ahead: WriteAheadLog, warn: Callable[[str], None]) -> None:
        self._top, self._blobs, self._ahead, self._warn = top, blobs, ahead, warn
        self._own = tuple(f"{folder}/" for folder in git_folders(top / ".git"))
        self.watched: dict[Path, _Watch] = {}
        self._states: dict[Path, tuple[bytes, GitState, str]] = {}
        self.copies = RepositoryCopies(blobs.folder)
        self._submodule_top = functools.cache(submodule_top)

    def holds(self, path: str) -> bool:
        """Whether the path is git's own."""
        return path.startswith(self._own) or "/.git/" in path

    def before_write(self, writer: Writer, write: PendingWrite) -> None:
        own = next((folder for folder in self._own if write.path.startswith(folder)), "")
        inner = write.path.removeprefix(own) if own else write.path.partition("/.git/")[2]
        if _NO_STATE.search(inner) or (writer.apart and (not own or "modules/" in inner)):
            return
        top = (writer.apart or self._top) if own else Path(write.path.partition("/.git/")[0])
        if "modules/" in inner:
            folders = (folder for folder in Path(write.path).parents if (folder / "objects").is_dir())
            top = self._submodule_top(next(folders, top)) or top
        self.watch(writer, top, [functools.partial(_progress_of, write)])
        if written := _WRITTEN.search(inner):
            writer.locked.add(os.fsencode(written[written.lastindex or 0]))
            if written[2] and write.source:  # the lock, which holds the ref's next value
                with contextlib.suppress(OSError), opened(os.fsencode(write.source)) as lock:
                    writer.pointed.add((lock.read(100) or b"").strip())

    def watch(self, writer: Writer, top: Path, calls: Calls) -> None:
        with self._ahead.lock:
            if (watch := self.watched.get(top)) and watch.calls and watch.writer is not writer:
                self._settle(top)
            if watch := self.watched.get(top):
                watch.calls = [*unfinished(watch.calls), *calls] if watch.calls else []
            elif (calls or not writer.ended) and (known := self._state(top)):  # it may have been interrupted meanwhile
                self.watched[top] = _Watch(writer, known[1], calls)
                self._ahead.note(Watching(writer.owner, os.fsencode(top), known[2]))
                try:
                    if not calls and (top / ".git").is_dir():
                        self.copies.refresh(os.fsencode(top / ".git"), known[0])
                except OSError as error:
                    self._warn(f"Undo cannot restore {top}/.git if a command deletes it, since {error}.")

    def settle(self, ended: Writer | None = None) -> bool:
        """Those whose changes are over. Returns whether any reported ones are left."""
        with self._ahead.lock:
            for top, watch in list(self.watched.items()):
                if not unfinished(watch.calls) if watch.calls else watch.writer is ended or watch.writer.ended:
                    self._settle(top)
            return any(watch.calls for watch in self.watched.values())

    def moved_by_others(self, writer: Writer) -> set[bytes]:
        """The files that differ across a move of HEAD which the writer does not account for, such as a commit."""
        paths = set[bytes]()
        with self._ahead.lock:
            for top, watch in self.watched.items():
                known = self._state(top) if watch.writer is writer else None
                if known and known[1].references[HEAD] != watch.before.references[HEAD]:
                    try:
                        if any(doubt and counts(HEAD) for doubt, counts in _attributed(top, watch, known[1]).items()):
                            paths.update(files_between(top, watch.before, known[1]))
                    except UserError as error:
                        self._warn(f"An undo may take back files that you committed meanwhile, since {error}")
        return paths

    def _state(self, top: Path) -> tuple[bytes, GitState, str] | None:
        """Git replaces each file that the state comes from by a rename, which marks the folder."""
        folders = git_folders(top / ".git")
        if not (folders and (folders[-1] / "objects").is_dir()):  # it is still being made
            return None
        trees = (os.walk(folder / tree) for folder in folders for tree in ("refs", "reftable"))
        inner = (folders[-1] / name for name in ("worktrees", "objects", "objects/pack"))
        stamp = stamp_at(*folders, *inner, *(name for tree in trees for name, _, _ in tree), settled=True)
        if self._states.get(top, (b"",))[0] != stamp:
            try:
                state = read_git_state(top)
                self._states[top] = stamp, state, self._blobs.add(msgspec.msgpack.encode(state), always=True)
            except UserError as error:
                self._warn(f"What commands do to branches and the index cannot be undone, since {error}")
                return None
        return self._states[top]

    def _settle(self, top: Path) -> None:
        watch = self.watched[top]
        notes = [Settled(watch.writer.owner, git=GitChange(os.fsencode(top), {}, {}))]
        if not (known := self._state(top)):
            self._set_copy_apart(top)
        elif (after := known[1]) != watch.before:
            try:
                if not watch.calls and has_lost_commits(top, watch.before):
                    self._set_copy_apart(top)
                for doubt, counts in _attributed(top, watch, after).items():
                    change = change_between(top, watch.before, after, counts)
                    change = self._shared_part(change) if watch.writer.apart else change
                    notes.append(Settled(watch.writer.owner, git=change, doubt=doubt))
            except UserError as error:
                self._warn(f"What a command did to branches and the index cannot be undone, since {error}")
        for folder in () if watch.calls else self.copies.set_lost_submodules_apart(os.fsencode(top / ".git")):
            notes.append(Settled(watch.writer.owner, FileChange(folder, Version(FOLDER_MODE, unsaved=GIT), None)))
        self._ahead.note(*notes)
        del self.watched[top]  # only now, or a session that is closing would find nothing left to log

    def _shared_part(self, change: GitChange) -> GitChange:
        """A subagent's HEAD and index go with its worktree. Its branches, tags and stash are the user's."""
        moves = {name: move for name, move in change.references.items() if name not in (HEAD, OPERATION)}
        return GitChange(os.fsencode(self._top), moves, {}, change.commits if moves else ())

    def _set_copy_apart(self, top: Path) -> None:
        """An undo brings back a repository that is gone. It never replaces one."""
        marker = top / ".git"
        if (place := self.copies.set_apart(os.fsencode(marker))) and (marker.exists() or top == self._top):
            way = shlex.join(["git", "clone", "--mirror", str(place), f"{top}-before.git"])
            saved = "A copy of its .git was saved first, and /undo brings back one that is gone."
            self._warn(f"A command has deleted commits of {top}. {saved} To open it: {way}")


def _progress_of(write: PendingWrite) -> Progress:
    """A change is under way until its lock is gone. Git writes the reflog first, and then the ref."""
    progress = write.progress()
    is_locked = progress == "returned" and write.path.endswith(".lock") and os.path.lexists(write.path)
    return "calling" if is_locked else progress


def _attributed(top: Path, watch: _Watch, after: GitState) -> dict[str, Callable[[bytes], bool]]:
    """Which moves may be the writer's, under each reason for doubt or none. It must account for each step of HEAD.

    Git locks each ref that it moves. Where that is not seen, a git command that writes answers for this working tree's
    HEAD, branch and index, for the refs that it spells out, for the actions that it names, and for one commit in each
    part that can make one.
    """
    writer, branches = watch.writer, {state.references[HEAD].partition(b" ")[0] for state in (watch.before, after)}
    if watch.calls and _TABLE not in writer.locked:
        names = {*writer.locked, OPERATION, *([HEAD] if branches & writer.locked else [])}
        steps = steps_between(top, watch.before, after, stashed=STASH in names)
        made = (step.commit for step in steps if step.action not in _WRITES_NO_COMMIT)
        return {"" if writer.pointed.issuperset(made) else SHARED: names.__contains__}
    parts = [part for part in parts_of(writer.command, writer.cwd) or () if part.kind in ("git", "history", "remote")]
    words = {os.fsencode(word) for part in parts for word in part.words}
    names = {HEAD, INDEX, OPERATION, *branches} if parts or watch.calls else set()
    names |= {name for name in (*watch.before.references, *after.references) if {name, name.split(b"/", 2)[-1]} & words}
    actions = [step.action for step in steps_between(top, watch.before, after, stashed=STASH in names)]
    if (begun := after.references[OPERATION]) not in (b"", watch.before.references[OPERATION]):
        actions.append(begun.decode())
    others = ({action, *_ALSO_BY.get(action, ())} for action in actions if action != "commit")
    commits = sum(not _COMMITTING.isdisjoint(part.words) for part in parts)
    if actions.count("commit") > commits or any(words.isdisjoint(map(os.fsencode, each)) for each in others):
        return {SHARED: lambda name: True}
    return {"": names.__contains__, UNNAMED: lambda name: name not in names}
