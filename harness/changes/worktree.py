"""A task's own worktree and branch: making it, telling what work it holds, and merging or discarding that."""

import contextlib
import os
import re
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import msgspec

from agent.text import settled
from harness.changes.ignored import bring_ignored
from harness.changes.worktree_git import git, git_line, head_of, names_in, status_of
from harness.errors import UserError
from harness.paths import private_dir, write_private
from harness.project import Checkout, Project
from harness.repo.git import GitError
from harness.requests.keys import secret_variables
from harness.settings.schema import Settings
from tools import processes
from tools.threads import perform

BRANCH_PREFIX = "plimsoll/"
NAME_CHARACTERS = 64
OUTPUT_CHARACTERS = 2_000  # of a set-up command that failed
# Running the tests writes these, and nobody would call them work.
REMADE = re.compile(
    r"__pycache__|node_modules|\.?venv|target|\..*cache|\.(?:tox|nox|gradle|next|hypothesis|coverage|DS_Store)"
    r"|.*\.(?:egg-info|pyc|o|tsbuildinfo)"
)


class Origin(msgspec.Struct, frozen=True):
    """Written beside the worktree once it is ready, where its commands cannot change it."""

    top: str  # the checkout that it was made from, and merges into
    base: str  # the commit that it began at
    ready: float


class Work(NamedTuple):
    """What removing the worktree would lose."""

    commits: list[str]
    files: list[str]  # not committed, as `git status --short` shows them
    ignored: list[str]  # made or changed since the set-up. A merge does not carry them

    def __bool__(self) -> bool:
        return any((self.commits, self.files, self.ignored))


class Worktree:
    def __init__(self, project: Project, name: str) -> None:
        """An empty name makes one up."""
        self.name = re.sub(r"[^\w-]+", "-", name).strip("-")[:NAME_CHARACTERS] or f"task-{os.urandom(3).hex()}"
        self.top, self.branch = project.worktrees / self.name, BRANCH_PREFIX + self.name
        self._project, self._record = project, project.worktrees / f"{self.name}.json"

    @classmethod
    def holding(cls, project: Project, folder: Path) -> "Worktree | None":
        """By its place alone, so that one which has been removed is still known."""
        if project.worktrees not in folder.parents:
            return None
        worktree = cls(project, folder.relative_to(project.worktrees).parts[0])
        return worktree if folder.is_relative_to(worktree.top) else None

    @property
    def origin(self) -> Origin | None:
        with contextlib.suppress(OSError, ValueError):
            return msgspec.json.decode(self._record.read_bytes(), type=Origin) if self.top.is_dir() else None
        return None

    @property
    def target(self) -> Path:
        origin = self.origin
        return Path(origin.top) if origin and os.path.exists(f"{origin.top}/.git") else self._project.root

    async def make(self, source: Checkout, settings: Settings) -> None:
        """From the last commit of `source`. A worktree or branch that is left from before is taken as it is."""
        base = await head_of(source.top)
        new_folder = not self.top.exists()
        new_branch = not await git(source.top, "branch", "--list", self.branch)
        if new_folder:
            private_dir(self.top.parent)
            await git(source.top, "worktree", "remove", str(self.top), ok=(0, 128))  # git may remember a deleted one
            start = ("-b", self.branch, str(self.top), base) if new_branch else (str(self.top), self.branch)
            await git(source.top, "worktree", "add", "--quiet", *start)
        try:
            await bring_ignored(source.top, self.top, settings.worktrees.copy)
            await self._set_up(settings)
        except BaseException:
            if new_folder and new_branch:
                await self.remove()
            raise
        self._write(Origin(str(source.top), base, time.time() if new_folder else 0))

    async def work(self) -> Work:
        origin = self._origin()
        known = (origin.base, await head_of(self.target))
        log = await git_line(
            self.top, "log", "--format=%h %s", "--ignore-missing", "HEAD", self.branch, "--not", *known
        )
        rows = await status_of(self.top, "--ignored=matching", "--ignore-submodules=none")
        ignored = [row[3:] for row in rows if row.startswith("!!")]
        newer = await perform(lambda: [name for name in ignored if any(_newer(self.top / name, origin.ready))])
        return Work(log.splitlines(), [row for row in rows if not row.startswith("!!")], newer)

    async def merge(self, title: str) -> str:
        """Any conflict is met in the worktree, so the user's checkout is never half merged. Returns its branch."""
        top, target = self.top, self.target
        if await git(top, "ls-files", "--unmerged"):
            raise UserError(f"Not merged: {top} has conflicts that are not resolved yet.")
        await git(top, "add", "--all")
        if await git(top, "diff", "--cached", "--name-only"):
            await git(top, "commit", "--quiet", "--message", title)
        ours, theirs = await head_of(target), await head_of(top)
        branch = Checkout.at(target).branch or str(target)
        try:
            await git(top, "merge", "--quiet", "--ff", "--no-edit", ours)
        except GitError as error:
            conflicts = names_in(await git(top, "diff", "-z", "--name-only", "--diff-filter=U"))
            await git(top, "merge", "--abort", ok=(0, 128))
            why = f"{branch} has other changes to {', '.join(conflicts)}" if conflicts else str(error)
            raise self._unmerged(why) from None
        if await head_of(top) not in (ours, theirs):  # the user's branch must be the first parent
            parents = ("-p", ours, "-p", theirs, "-m", f"Merge {self.branch}")
            await git(top, "reset", "--soft", await git_line(top, "commit-tree", "HEAD^{tree}", *parents))
        try:
            await git(target, "merge", "--ff-only", "--no-overwrite-ignore", "--no-autostash", await head_of(top))
        except GitError as error:
            incoming = names_in(await git(top, "diff", "-z", "--name-only", "--no-renames", ours, "HEAD"))
            dirty = {row[3:] for row in await status_of(target)}
            overlap = ", ".join(name for name in incoming if name in dirty)
            raise self._unmerged(
                f"you have changes to {overlap} that are not committed" if overlap else str(error)
            ) from None
        return branch

    async def discard(self) -> None:
        origin = self._origin()
        await git(self.top, "checkout", "--quiet", "--force", "-B", self.branch, await head_of(self.target))
        await git(self.top, "clean", "-ffdq")
        self._write(msgspec.structs.replace(origin, ready=time.time()))

    async def remove(self) -> None:
        target = self.target
        await git(target, "worktree", "remove", "--force", str(self.top))
        self._record.unlink(missing_ok=True)
        await git(target, "branch", "-D", self.branch, ok=(0, 1))

    async def _set_up(self, settings: Settings) -> None:
        """Outside the sandbox, since it needs the network. The user asked for it, and no agent has been here yet."""
        if not (command := settings.worktrees.setup):
            return
        env = processes.environment(secret_variables(settings), settings.env)
        with tempfile.TemporaryFile() as log:  # a child that it leaves running would hold a pipe open
            group = await processes.start(["/bin/sh", "-c", command], cwd=self.top, env=env, stdout=log, stderr=log)
            try:
                await group.process.wait()
            finally:
                await group.stop()
            log.seek(0)
            output = log.read()
        if code := group.process.returncode:
            said = settled(output.decode(errors="replace")).strip()[-OUTPUT_CHARACTERS:]
            raise UserError(
                f"The worktree's set-up command, `{command}`, failed with exit code {code}.\n{said}".strip()
            )

    def _unmerged(self, why: str) -> UserError:
        return UserError(f"Not merged: {why}. Your checkout is unchanged, and the work is on {self.branch}.")

    def _origin(self) -> Origin:
        if origin := self.origin:
            return origin
        raise UserError(f"The worktree {self.top} has been removed.")

    def _write(self, origin: Origin) -> None:
        write_private(self._record, msgspec.json.encode(origin).decode())


def _newer(path: Path, moment: float) -> Iterator[bool]:
    if REMADE.fullmatch(path.name):
        return
    with contextlib.suppress(FileNotFoundError):
        if path.is_symlink() or not path.is_dir():
            yield path.lstat().st_ctime > moment
        else:
            yield from (newer for inner in path.iterdir() for newer in _newer(inner, moment))
