"""A subagent's worktree: a copy of its parent's present files, which remembers how each one began. It blocks.

Git lists the files but does not copy them, so that no filter or line-end setting changes a byte, and nothing that the
user has not committed enters their repository.
"""

import contextlib
import io
import os
import shlex
import shutil
import stat
import tempfile
from collections.abc import Collection, Sequence
from pathlib import Path

from harness.changes.blobs import BlobError, Blobs, file_id
from harness.changes.in_use import opened
from harness.changes.leftovers import build_stamps, changed_builds, set_aside_submodules, unpushed_submodules
from harness.changes.restore import Plan, carry_out
from harness.changes.versions import (
    DIFFED_BYTES,
    GIT,
    NOT_COPIED,
    Disk,
    FileChange,
    FileState,
    Version,
    ancestors,
    same,
)
from harness.changes.worktree_files import (
    bring_ignored,
    copy_files,
    hand_over_reflogs,
    head_of,
    ignored_among,
    keep_commits,
    set_aside,
    stray_commits,
    work_in,
)
from harness.paths import private_dir
from harness.project import Checkout, Project
from harness.repo.git import git, load_blobs, names_in
from harness.repo.presence import open_sessions
from tools.letter_case import Names, ignores_case, spelt
from tools.stamps import is_settled, stamp_of


class WorkingCopy:
    def __init__(self, source: Checkout, name: str, blobs: Blobs) -> None:
        top = source.project.worktrees / f"{name}.{os.urandom(2).hex()}.{os.getpid()}"  # a task's has no dots
        self.source, self._top, self._blobs = source, top, blobs
        self.checkout = Checkout(top / source.root.relative_to(source.top), top, source.project)
        self._head = ""
        self._builds: list[str] | None = None  # their stamps, once it is set up
        self._began: dict[bytes, FileState] = {}

    def make(self, ignored: Sequence[str]) -> None:
        source, top, self._head = self.source.top, self._top, head_of(self.source.top)
        private_dir(top.parent)
        git(source, "worktree", "add", "--quiet", "--detach", "--no-checkout", str(top), self._head)
        git(top, "read-tree", self._head)
        copy_files(source, top, _files(source))
        bring_ignored(source, top, ignored)
        self.checkout.root.mkdir(parents=True, exist_ok=True)

    def remember(self) -> None:
        """What is there now is not the subagent's work. Only what a merge may need, and git lacks, is saved."""
        self._builds = build_stamps(self._top)
        committed = {row.split()[2] for row in names_in(git(self._top, "ls-tree", "-rz", self._head))}
        for path, status in work_in(self._top).items():
            self._began[path] = state = _unsaved(path, status)
            if state.version.blob not in committed and not state.version.unsaved:
                Disk(self._blobs).read(path, status)

    def changes(self, written: Collection[Path]) -> tuple[list[FileChange], list[str]]:
        """Those to merge, at the parent's paths, and the names of the rest. Ignored files merge only if `written`."""
        present, began, disk = work_in(self._top, written), self._began, Disk(self._blobs)
        named = {os.fsencode(each) for path in written for each in (path, *path.parents)}
        paths = sorted(path for path in {*present, *began} if _differs(path, began.get(path), present.get(path)))
        names = {path: os.fsdecode(path)[len(str(self._top)) + 1 :] for path in paths}
        ignored = ignored_among(self._top, [name for path, name in names.items() if path not in named])
        ignored -= set(_files(self.source.top)) if ignored else set()  # a tracked file may match a pattern too
        bases = {began[path].version.blob for path in paths if path in began and began[path].version.unsaved == ""}
        for data in load_blobs(self._top, (blob for blob in bases if blob and blob not in self._blobs)).values():
            self._blobs.add(data, always=True)
        changes, others = [], []
        for path, name in names.items():
            now = None if name in ignored else disk.look(path)
            if name not in ignored and not (now and now.version.unsaved):
                before = began[path].version if path in began else None
                changes.append(FileChange(os.fsencode(self.source.top / name), before, now.version if now else None))
            elif path in present and (not stat.S_ISDIR(present[path].st_mode) or name.endswith("/.git")):
                others.append(name)
        top = os.fsencode(self.source.top)
        emptied = {folder for name in others for folder in ancestors(top + b"/" + os.fsencode(name))}
        emptied -= {folder for each in changes if each.path not in emptied for folder in ancestors(each.path)}
        return [each for each in changes if each.before or each.path not in emptied], others

    def keep_commits(self) -> str:
        """The ref that now holds any which the subagent left on no branch."""
        if not (tips := stray_commits(self._top, self._head)):
            return ""
        keep_commits(self._top, ref := f"refs/plimsoll/kept/{self._top.name}", tips)
        return ref

    def patch_of(self, changes: Sequence[FileChange]) -> bytes:
        """For `git apply` at the top of the repository. A file that is too large to show is left out."""
        start = len(os.fsencode(self.source.top))
        with tempfile.TemporaryDirectory() as scratch:
            sides = [os.fsencode(private_dir(Path(scratch, side).resolve())) for side in "ab"]
            for change in filter(self._is_small, changes):
                for side, version in zip(sides, (change.before, change.after), strict=True):
                    if version and not version.is_folder:
                        carry_out(Plan([FileChange(side + change.path[start:], None, version)]), self._blobs)
            options = ("--no-index", "--binary", "--no-prefix", "--no-renames", "--no-ext-diff", "--no-textconv")
            plain = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
            return git(Path(scratch), "diff", *options, "a", "b", env=plain, fine=(0, 1))

    def remove(self, place: Path) -> list[str]:
        """Returns the names of what went to `place`, because no merge or patch has it."""
        builds = [] if self._builds is None else changed_builds(self._top, self._builds)
        set_aside(self._top, builds, place)
        set_aside_submodules(self._top, unpushed := unpushed_submodules(self._top, dropped=True), place)
        hand_over_reflogs(self._top, self._top.name, ["HEAD"], self._head)
        shutil.rmtree(self._top, ignore_errors=True)
        git(self.source.top, "worktree", "remove", "--force", str(self._top))
        return [*builds, *unpushed]

    def _is_small(self, change: FileChange) -> bool:
        with contextlib.suppress(BlobError):
            blobs = (side.blob for side in (change.before, change.after) if side and side.blob)
            return all(len(self._blobs.load(blob, DIFFED_BYTES)) <= DIFFED_BYTES for blob in blobs)
        return False


def abandoned_copies(project: Project) -> list[str]:
    """A warning for each one that outlived its process. It may hold work, so only the user removes it."""
    copies = [path for path in project.worktrees.glob("*.*.*") if path.is_dir()]
    running = {f".{each.process}" for each in open_sessions()} if copies else set()
    return [
        f"A subagent's worktree was left behind, and may hold work. To delete it: git worktree remove --force {name}"
        for name in (shlex.quote(str(path)) for path in copies if path.suffix not in running)
    ]


def _unsaved(path: bytes, status: os.stat_result) -> FileState:
    """Known by its content, which is never all in memory."""
    if stat.S_ISDIR(status.st_mode):
        return FileState(Version(status.st_mode, unsaved=GIT if path.endswith(b"/.git") else ""))
    settled, why = is_settled(status), NOT_COPIED if status.st_size > DIFFED_BYTES else ""
    with io.BytesIO(os.readlink(path)) if stat.S_ISLNK(status.st_mode) else opened(path) as file:
        return FileState(
            Version(status.st_mode, file_id(file, status.st_size), why), stamp_of(status) if settled else b""
        )


def _differs(path: bytes, began: FileState | None, status: os.stat_result | None) -> bool:
    if began is None or status is None:
        return True
    return began.stamp != stamp_of(status) and not same(began.version, _unsaved(path, status).version)


def _files(top: Path) -> list[str]:
    """All that git does not ignore, and the same of each repository inside."""
    names, listed = [], names_in(git(top, "ls-files", "-z", "--cached", "--others", "--exclude-standard"))
    if ignores_case(top):  # git then keeps the spelling that it first saw
        spellings = Names()
        listed = [os.path.relpath(spelt(f"{top}/{name}", spellings), top) for name in listed]
    for name in listed:
        inner = top / name
        if os.path.exists(f"{inner}/.git") and not inner.is_symlink():
            names += [os.path.join(name, each) for each in _files(inner)]
        elif inner.is_symlink() or inner.is_file():
            names.append(name)
    return list(dict.fromkeys(names))
