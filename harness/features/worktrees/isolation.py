"""Gives subagents worktrees of their own, and brings their changes back into the parent's files."""

import asyncio
import contextlib
import os
import shlex
from collections.abc import AsyncIterator, Sequence
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from agent.text import one_line
from agent.tool import Output
from harness.changes.leftovers import way_to
from harness.changes.preview import diff_of, explained, listed, loader, name_of, rows_of, unified
from harness.changes.restore import plan_reversal
from harness.changes.tracker import Tracker
from harness.changes.versions import FileChange
from harness.changes.working_copy import WorkingCopy
from harness.changes.worktree_files import lacking_dependencies, set_aside
from harness.errors import UserError
from harness.log.sessions import KEPT
from harness.paths import private_dir
from harness.session.session import Session
from harness.window.gate import DIFF_CHARACTERS
from tools.threads import complete, perform


class Isolation:
    """One for a session."""

    def __init__(self, parent: Session, tracker: Tracker) -> None:
        self.parent, self.tracker = parent, tracker
        self.turn = asyncio.Lock()  # nobody copies half a merge

    @contextlib.asynccontextmanager
    async def worktree(self, name: str) -> AsyncIterator["SubagentWorktree"]:
        copy = WorkingCopy(self.parent.checkout, name, self.tracker.blobs)
        worktree = SubagentWorktree(self, copy, name)
        self.tracker.copies += 1
        try:
            async with self.turn:
                await complete(partial(copy.make, self.parent.settings.worktrees.copy))
            yield worktree
        finally:
            self.tracker.copies -= 1
            if not worktree.holds_work and copy.checkout.top.exists():
                try:
                    place = self.parent.folder / KEPT / f"{copy.checkout.top.stem}-left"
                    if left := await complete(partial(copy.remove, place)):
                        self.parent.notice(f"{name}: {way_to(left, place)}", "warning")
                except (UserError, OSError) as error:
                    self.parent.notice(f"{name}: its worktree could not be removed, since {error}", "warning")


class SubagentWorktree:
    def __init__(self, isolation: Isolation, copy: WorkingCopy, name: str) -> None:
        self._isolation, self._parent, self._copy, self._name = isolation, isolation.parent, copy, name
        self.checkout = copy.checkout
        self._kept = self._parent.folder / KEPT / copy.checkout.top.stem
        self.holds_work = False  # that is nowhere else

    async def set_up(self, child: Session) -> None:
        copy = f"You have your own copy of {self._parent.root}, which is merged back when you end. Work only here."
        child.note(copy, kind="instructions")
        if command := child.settings.worktrees.setup:
            up = os.path.relpath(self.checkout.top, self.checkout.root)
            if problem := await _run_set_up(child, command if up == "." else f"(cd {up} && {command})"):
                child.notice(f"The worktree's set-up command did not succeed: {problem}", "warning")
                child.note(f"`{command}` did not succeed here, so dependencies may be missing: {problem}")
        if lacking := await perform(partial(lacking_dependencies, self._copy.source.top, self.checkout.top)):
            names = listed(lacking, 5)
            child.note(f"Your copy lacks {names}. Install the dependencies here before you build or test.")
            way = "It may install them. To have that done first, set worktrees.setup."
            self._parent.notice(f"{self._name}: its worktree lacks {names}. {way}", "warning")
        await perform(self._copy.remember)
        self.holds_work = True

    async def hand_back(self, written: Sequence[Path], *, finished: bool) -> Output:
        """Its `head` tells what became of the changes. `written` are the files that the subagent's tools wrote."""
        if not self.holds_work:
            return Output()
        try:
            changes, others = await perform(partial(self._copy.changes, written))
            problem = "" if not changes else await self._merge(changes) if finished else "it ended early"
            outcome = await (self._unmerged(changes, problem) if problem else perform(partial(self._merged, changes)))
            kept = await self._keep(others)
        except (UserError, OSError) as error:
            said = f"Its changes could not all be collected ({error}). They are in {self.checkout.top}."
            self._parent.notice(f"{self._name}: {said}", "warning")
            return Output(head=said, is_error=True)
        self.holds_work = False
        return replace(outcome, head=f"{outcome.head} {kept}".strip())

    async def _merge(self, changes: list[FileChange]) -> str:
        """Why nothing was changed, if so."""
        tracker = self._isolation.tracker
        async with self._parent.executor.changing, self._isolation.turn:
            if self._parent.mode == "plan":
                return "the session is now in plan mode"
            plan = await perform(partial(plan_reversal, [change.inverse for change in changes], tracker.blobs))
            if conflicts := [tracker.name(path) for path in plan.conflicts | plan.lost]:
                return f"they conflict with other changes to {listed(conflicts)}"
            return explained("some could not be written", await tracker.apply(plan), tracker.name).rstrip(".")

    def _merged(self, changes: list[FileChange]) -> Output:
        if not (rows := rows_of(changes, self._parent.root)):
            return Output()
        name, load = self._isolation.tracker.name, loader(self._isolation.tracker.blobs)
        diff = unified((diff_of(row, name, load) for row in rows), DIFF_CHARACTERS)
        return Output(head=f"Merged into your files: {self._names(changes)}.", diff=diff, summary="merged")

    async def _unmerged(self, changes: list[FileChange], problem: str) -> Output:
        """The model's copy of the patch has its secrets masked, so the user gets another, and the files themselves."""
        patch, top = await perform(partial(self._copy.patch_of, changes)), self._parent.checkout.top
        (file := private_dir(self._kept) / "changes.patch").write_bytes(patch)
        names = [
            os.path.relpath(os.fsdecode(each.path), top) for each in changes if each.after and not each.after.is_folder
        ]
        await perform(partial(set_aside, self.checkout.top, names, self._kept / "files"))
        pointer = self._parent.store.put(patch, f"the patch of {self._name}").pointer
        applying = shlex.join(["git", "-C", str(top), "apply", "--reject", str(file)])
        way = f"To take what fits: {applying}. Its whole files are beside that."
        self._parent.notice(f"{self._name}: not merged, since {problem}. {way}", "warning")
        head = (
            f"None of its changes were merged, since {problem}. "
            f"Its patch for {self._names(changes)} is {pointer}: read it, and redo what is still wanted."
        )
        return Output(head=head, is_error=True, summary="not merged")

    async def _keep(self, names: list[str]) -> str:
        """What a merge does not carry outlives the copy."""
        if ref := await perform(self._copy.keep_commits):
            self._parent.notice(f"{self._name}: its commits are not merged. To see them: git log {ref}", "warning")
        if not names:
            return ""
        await perform(partial(set_aside, self.checkout.top, names, place := self._kept / "unmerged"))
        said = f"Not merged, being ignored by git, too large or a repository: {listed(names, 5)}."
        way = shlex.join(["cp", "-Rpi", f"{place}/.", str(self._parent.checkout.top)])  # the user may have their own
        self._parent.notice(f"{self._name}: {said} To take them: {way}", "warning")
        return f"{said} They are in {place}."

    def _names(self, changes: list[FileChange]) -> str:
        return listed([name_of(row, self._isolation.tracker.name) for row in rows_of(changes, self._parent.root)])


async def _run_set_up(child: Session, command: str) -> str:
    """The parent may have changed what it runs, so it is confined. To leave the sandbox, it has to ask."""
    problem = ""
    for outside in ({}, {"outside_sandbox": "the set-up command of a subagent's worktree failed in the sandbox"}):
        output = await child.executor.run_alone("bash", {"command": command, **outside}, approved=not outside)
        if not output.is_error:
            return ""
        problem = problem or one_line(f"{output.head} {output.body!s}"[-1_000:], 300)
    return problem
