"""A session's own worktree and branch: making it, telling what work it holds, merging or discarding that. It blocks."""

import contextlib
import filecmp
import os
import re
import shlex
import stat
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec

from agent.text import settled
from harness.changes.in_use import in_use
from harness.changes.leftovers import (
    build_stamps,
    changed_builds,
    has_unpushed,
    set_aside_submodules,
    submodules,
    unpushed_submodules,
)
from harness.changes.references import OPERATION, read_git_state
from harness.changes.worktree_files import (
    altered_by_filters,
    bring_ignored,
    copy_files,
    hand_over_reflogs,
    head_of,
    ignored_among,
    keep_commits,
    set_aside,
    staged_trees,
    stray_commits,
    work_in,
)
from harness.errors import UserError
from harness.paths import private_dir, within, write_private
from harness.project import Checkout, Project
from harness.repo.config import without_drivers
from harness.repo.folders import worktrees
from harness.repo.git import GitError, git, git_line, names_in, reflog
from harness.requests.keys import secret_variables
from harness.settings.schema import Settings
from tools import processes
from tools.stamps import stamp_of
from tools.threads import complete

BRANCH_PREFIX = "plimsoll/"
DISCARDING = ".discarding"  # ends the name of a note beside the worktrees, while a discard is under way
NAME_CHARACTERS = 64
OUTPUT_CHARACTERS = 2_000  # of a set-up command that failed


class Origin(msgspec.Struct, frozen=True):
    """Written beside the worktree once it is ready, where its commands cannot change it."""

    top: str  # the checkout that it was made from, and merges into
    base: str  # the commit that it began at
    stamps: dict[str, str] = {}  # of the ignored files that the set-up left, both in hexadecimal
    builds: list[str] = []  # the stamps of the rebuildable folders that it left
    copied: list[str] = []  # the ignored files that came from the checkout, in hexadecimal


class Work(NamedTuple):
    """What removing the worktree would lose."""

    commits: list[str]
    files: list[str]  # not committed, as `git status --short` shows them
    ignored: list[str]  # made or changed since the set-up. A merge does not carry them
    repositories: list[str]  # inside it. A merge would carry only the name of a commit of each

    def __bool__(self) -> bool:
        return any(self)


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

    async def make(self, source: Checkout, settings: Settings) -> bool:
        """From the last commit of `source`. A worktree or branch that is left from before is taken as it is.

        Returns whether git knew the worktree, and its folder was missing.
        """
        base, new_folder = head_of(source.top), not self.top.exists()
        new_branch = not git(source.top, "branch", "--list", self.branch)
        is_missing = new_folder and self.top in worktrees(source.top)

        def check_out() -> list[str]:
            """With the user's filters and remotes: they asked for it, and no agent has been here yet."""
            private_dir(self.top.parent)
            if is_missing:  # git still has its HEAD, index, reflog and submodules, which may hold work
                self.top.mkdir()
                git(source.top, "worktree", "repair")
                git(self.top, "checkout-index", "--all", "--index", env={})
            elif new_folder:
                start = ("-b", self.branch, str(self.top), base) if new_branch else (str(self.top), self.branch)
                git(source.top, "worktree", "add", "--quiet", *start, env={})
            return bring_ignored(source.top, self.top, settings.worktrees.copy)

        try:
            copied = [os.fsencode(name).hex() for name in await complete(check_out)]
            await self._set_up(settings)
        except BaseException:
            if new_folder and new_branch and not is_missing and self.top.exists():
                self.remove("--force")
            raise
        found = await complete(lambda: self._untracked(())[0]) if new_folder else {}
        stamps = {os.fsencode(name).hex(): stamp for name, stamp in found.items()}
        builds = await complete(lambda: build_stamps(self.top)) if new_folder else []
        write_private(self._record, msgspec.json.encode(Origin(str(source.top), base, stamps, builds, copied)).decode())
        return is_missing

    def work(self, written: Iterable[Path] = ()) -> Work:
        """`written` are the files that the agent's tools wrote, which are work wherever they lie."""
        if not (origin := self.origin):
            raise UserError(f"The worktree {self.top} has been removed.")
        tips = (*self._tips(), "--not", origin.base, head_of(self.target), "--")
        log = git_line(self.top, "log", "--format=%h %s", "--ignore-missing", *tips)
        rows, (untracked, inner) = _status(self.top), self._untracked(written)
        repositories = sorted(
            {*(name for name in inner if _holds_work(self.top / name)), *unpushed_submodules(self.top)}
        )
        changed = {name for name, stamp in untracked.items() if origin.stamps.get(os.fsencode(name).hex()) != stamp}
        ignored = [name for name in changed - {row[3:] for row in rows} if not within(name, *repositories)]
        return Work(log.splitlines(), rows, sorted(ignored), repositories)

    def merge(self, title: str, work: Work, place: Path, *, with_drivers: bool) -> str:
        """Any conflict is met in the worktree, so the user's checkout is never half merged. Returns its branch.

        The user's files that it replaces, and that git does not store as they are, are first copied to `place`.
        """
        top, target = self.top, self.target
        here, there = ([] if with_drivers else without_drivers(folder) for folder in (top, target))
        if git(top, "ls-files", "--unmerged"):
            raise UserError(f"Not merged: {top} has conflicts that are not resolved yet.")
        if (operation := read_git_state(top).references[OPERATION].decode()) in ("rebase", "am"):
            raise UserError(f"Not merged: `git {operation}` is half done in {top}. Finish it or abort it first.")
        present = [name for name in work.repositories if (top / name).is_dir() and _holds_work(top / name)]
        if inner := sorted({*present} - ignored_among(top, present)):
            raise UserError(
                f"Not merged: {top / inner[0]} is a repository of its own, and a merge would not carry its files. "
                "Move it out, delete its .git or, for a submodule, push its work."
            )
        self._return_to_branch()
        _commit_all(top, title, here, concludes=bool(operation))
        ours, theirs, branch = head_of(target), head_of(top), Checkout.at(target).branch or str(target)
        try:
            git(top, *here, "merge", "--quiet", "--ff", "--no-edit", "--no-overwrite-ignore", ours)
        except GitError as error:
            conflicts = ", ".join(names_in(git(top, *here, "diff", "-z", "--name-only", "--diff-filter=U")))
            git(top, *here, "merge", "--abort", fine=(0, 128))
            raise self._unmerged(f"{branch} has other changes to {conflicts}" if conflicts else str(error)) from None
        if head_of(top) not in (ours, theirs):  # the user's branch must be the first parent
            parents = ("-p", ours, "-p", theirs, "-m", f"Merge {self.branch}")
            git(top, "reset", "--soft", git_line(top, "commit-tree", "HEAD^{tree}", *parents))
        incoming = names_in(git(top, "diff", "-z", "--name-only", "--no-renames", ours, "HEAD", "--"))
        for name in (name for name in incoming if os.path.exists(target / name / ".git")):
            places = (top / each for each in (Path(name), *Path(name).parents))
            if any(os.path.isfile(path) or os.path.islink(path) for path in places):
                way = shlex.join(["git", "submodule", "deinit", name])  # unlike a merge, this looks for work first
                raise self._unmerged(f"git would delete all that is in your submodule {name}. First run `{way}`")
        if busy := in_use({os.fsencode(target / name) for name in incoming}, ()):
            raise self._unmerged(f"another program is using {os.fsdecode(min(busy))}")
        copy_files(target, place, altered_by_filters(target, [name for name in incoming if (target / name).is_file()]))
        try:
            git(target, *there, "merge", "--ff-only", "--no-overwrite-ignore", "--no-autostash", head_of(top))
        except GitError as error:
            overlap = ", ".join(sorted({*incoming} & {row[3:] for row in _status(target)}))
            why = f"you have changes to {overlap} that are not committed" if overlap else str(error)
            raise self._unmerged(why) from None
        return branch

    def discard(self, work: Work, place: Path) -> str:
        """Its commits go to a ref, and its files to `place`. Returns the command that brings both back."""
        top, ref, plain = self.top, f"refs/plimsoll/discarded/{place.name}", without_drivers(self.top)
        keep_commits(top, ref, self._tips(), staged_trees(top))
        names = {*(row[3:] for row in work.files), *work.ignored, *work.repositories, *self.builds()}
        under_way = self._project.worktrees / f"{place.name}{DISCARDING}"
        said = f"A discard was cut short. Its commits are under {ref}. To put back the files that it took out: "
        under_way.write_bytes(os.fsencode(said + _copying(private_dir(place), top)))
        set_aside(top, names, place)
        set_aside_submodules(top, work.repositories, place)
        git(top, "rebase", "--quit", fine=(0, 128))
        git(top, *plain, "reset", "--quiet")
        git(top, *plain, "checkout-index", "--all", "--quiet", "--index", fine=(0, 1))  # only the files that are gone
        git(top, *plain, "checkout", "--quiet", "--no-overwrite-ignore", "-B", self.branch, head_of(self.target))
        under_way.unlink(missing_ok=True)
        again = Path(f"{self.target}-{self.name}")
        return f"git worktree add --detach {shlex.quote(str(again))} {ref} && {_copying(place, again)}"

    def builds(self) -> list[str]:
        """They are no reason to keep the worktree, but must not be deleted with it."""
        return changed_builds(self.top, origin.builds if (origin := self.origin) else ())

    def last_copies(self) -> list[str]:
        """The same goes for the copied files that the checkout no longer has as they were."""
        origin = self.origin
        names = (os.fsdecode(bytes.fromhex(name)) for name in (origin.copied if origin else ()))
        files = [name for name in names if (self.top / name).is_file()]
        _, differing, gone = filecmp.cmpfiles(self.top, self.target, files, shallow=False)
        return [*differing, *gone]

    def hand_over_reflogs(self) -> int:
        return hand_over_reflogs(self.top, self.name, ("HEAD", f"refs/heads/{self.branch}"), head_of(self.target))

    def remove(self, *options: str) -> None:
        """Git looks once more for work, but will not remove even a clean submodule unless it is forced."""
        target, forced = (
            self.target,
            ["--force"] if (self.top / ".gitmodules").exists() or submodules(self.top) else options,
        )
        git(target, *without_drivers(self.top), "worktree", "remove", *forced, str(self.top))
        self._record.unlink(missing_ok=True)
        others = (f"--exclude={self.branch}", "--branches", "--tags", "--remotes")  # a detached HEAD holds nothing
        if not git(target, "rev-list", "-1", "--ignore-missing", f"refs/heads/{self.branch}", "--not", *others):
            git(target, "branch", "-D", self.branch, fine=(0, 1))  # it stays if it is checked out somewhere

    def _return_to_branch(self) -> None:
        """A merge moves no branch but the task's own. That takes over another, if all its new commits are from here."""
        top, own = self.top, f"refs/heads/{self.branch}"
        if (other := git_line(top, "branch", "--show-current")) == self.branch:
            return
        if not other:
            if git(top, "rev-list", "-1", "--ignore-missing", own, "--not", "HEAD", head_of(self.target), "--"):
                way = shlex.join(["git", "-C", str(top), "switch", self.branch])
                raise UserError(f"Not merged: {top} is at a commit that lacks the work on {self.branch}. Run: {way}")
            return
        apart = git_line(top, "rev-list", "--ignore-missing", "HEAD", "--not", own, head_of(self.target), "--").split()
        made_here = re.findall(r"(?m)^(\w+) (?!checkout:)", reflog(top, "HEAD"))
        if {*apart} - {*made_here} or git(top, "rev-list", "-1", "--ignore-missing", own, "--not", "HEAD", "--"):
            raise UserError(
                f"Not merged: {top} is on {other}, which does not just continue {self.branch}. "
                f"Switch back there, or commit and run `{shlex.join(['git', 'merge', other])}` yourself."
            )
        git(top, "update-ref", own, "HEAD")
        git(top, "symbolic-ref", "HEAD", own)

    def _tips(self) -> list[str]:
        branch = git_line(self.top, "rev-parse", "--verify", "--quiet", f"refs/heads/{self.branch}", fine=(0, 1))
        return [head_of(self.top), *branch.split(), *stray_commits(self.top, head_of(self.target))]

    def _untracked(self, written: Iterable[Path]) -> tuple[dict[str, str], list[str]]:
        """The stamp of each file whose changes git would not show, and the repositories inside."""
        found = {os.path.relpath(os.fsdecode(path), self.top): s for path, s in work_in(self.top, written).items()}
        inner = sorted(os.path.dirname(name) for name in found if name.endswith("/.git"))
        for folder in ("", *inner):
            found.pop(os.path.join(folder, ".git"), None)
            rows = names_in(git(self.top / folder, "ls-files", "-vz"))
            seen = [row[2:] for row in rows if row.startswith("H ")]  # git is told not to look at the other letters
            files = [name for name in seen if (s := found.get(os.path.join(folder, name))) and stat.S_ISREG(s.st_mode)]
            for name in {*seen} - altered_by_filters(self.top / folder, files):
                found.pop(os.path.join(folder, name), None)
        return {name: stamp_of(s).hex() for name, s in found.items() if not stat.S_ISDIR(s.st_mode)}, inner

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


def unfinished_discards(project: Project) -> list[str]:
    """A warning for each, given once."""
    warnings = []
    for note in project.worktrees.glob(f"*{DISCARDING}"):
        with contextlib.suppress(FileNotFoundError):
            warnings.append(os.fsdecode(note.read_bytes()))
            note.unlink()
    return warnings


def _commit_all(top: Path, title: str, options: Sequence[str], *, concludes: bool) -> None:
    """What is staged is committed first and then amended, so the reflog holds a version that only the index had.

    One that `concludes` a merge is made even if that was resolved to no change.
    """
    commit = (*options, "commit", "--quiet", "--allow-empty", "--message", title)
    if is_restaged := any(row[0] not in " ?" and row[1] != " " for row in _status(top)):
        git(top, *commit)
    git(top, *options, "add", "--all")
    if concludes or git(top, "diff", "--cached", "--name-only"):
        git(top, *commit, *(["--amend"] if is_restaged else []))


def _copying(source: Path, target: Path) -> str:
    """The command. `cp` would write through a link that stands where a file is to go."""
    return f"tar -cf - -C {shlex.quote(str(source))} . | tar -xpf - -C {shlex.quote(str(target))}"


def _status(top: Path) -> list[str]:
    """Rows as `git status --short` gives them. Git would look into a submodule with that one's own filters."""
    options = ("--porcelain", "-z", "--no-renames", "-uall", "--ignore-submodules=dirty")
    return names_in(git(top, *without_drivers(top), "status", *options))


def _holds_work(top: Path) -> bool:
    """All but a clean submodule whose commits are on its remote."""
    return not (top / ".git").is_file() or bool(_status(top)) or has_unpushed(top, strays=False)
