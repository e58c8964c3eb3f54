"""Gives subagents worktrees of their own, and brings their changes back into the parent's files."""

import asyncio
import contextlib
import os
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AbstractAsyncContextManager
from pathlib import Path

from agent.text import one_line
from agent.tool import Output, ToolError
from harness.changes.merging import Alteration, carry_out, patch_of, plan_merge
from harness.changes.working_copy import WorkingCopy
from harness.errors import UserError
from harness.paths import within
from harness.session.session import Session
from tools.threads import perform

NAMES_LISTED = 20
Recording = Callable[[Sequence[Path]], AbstractAsyncContextManager[None]]  # makes the writes inside it undoable


class Isolation:
    """One for a session."""

    def __init__(self, parent: Session, recording: Recording) -> None:
        self.parent, self.recording = parent, recording
        self.turn = asyncio.Lock()  # nobody copies or merges into half a merge

    @contextlib.asynccontextmanager
    async def worktree(self, name: str) -> AsyncIterator["SubagentWorktree"]:
        copy = WorkingCopy(self.parent.checkout, name)
        worktree = SubagentWorktree(self, copy, name)
        try:
            async with self.turn:
                await copy.make(self.parent.settings.worktrees.copy)
            yield worktree
        finally:
            if not worktree.holds_work and copy.checkout.top.exists():
                await asyncio.shield(copy.remove())


class SubagentWorktree:
    def __init__(self, isolation: Isolation, copy: WorkingCopy, name: str) -> None:
        self._isolation, self._parent, self._copy, self._name = isolation, isolation.parent, copy, name
        self.checkout = copy.checkout
        self.holds_work = False  # that is nowhere else

    async def set_up(self, child: Session) -> None:
        child.note(f"You have your own copy of {self._parent.root}, which is merged back when you end. Work only here.")
        if command := child.settings.worktrees.setup:
            up = os.path.relpath(self.checkout.top, self.checkout.root)
            if problem := await _run_set_up(child, command if up == "." else f"(cd {up} && {command})"):
                child.notice(f"The worktree's set-up command did not succeed: {problem}", "warning")
                child.note(f"`{command}` did not succeed here, so dependencies may be missing: {problem}")
            await self._copy.start_afresh()
        self.holds_work = True

    async def hand_back(self, written: Sequence[Path], *, finished: bool) -> Output:
        """Its `head` tells what became of the changes. `written` are the files that the subagent's tools wrote."""
        top, outcome = self.checkout.top, Output()
        if not self.holds_work:
            return outcome
        try:
            if edits := await self._copy.edits(str(path.relative_to(top)) for path in written if within(path, top)):
                problem = await self._merge(edits) if finished else "it ended early"
                patch = await patch_of(edits)
                outcome = self._unmerged(edits, patch, problem) if problem else self._merged(edits, patch)
        except (UserError, OSError) as error:
            return Output(head=f"Its changes could not be collected ({error}). They are in {top}.", is_error=True)
        self.holds_work = False
        return outcome

    async def _merge(self, edits: dict[str, Alteration]) -> str:
        """Why nothing was changed, if so."""
        top = self._parent.checkout.top
        if self._parent.mode == "plan":
            return "the session is now in plan mode"
        async with self._isolation.turn:
            plan, conflicts = await plan_merge(top, edits)
            if conflicts:
                return f"they conflict with other changes to {self._names(conflicts)}"
            try:
                async with self._isolation.recording([top / name for name in plan]):
                    await perform(lambda: carry_out(top, plan))
            except (OSError, ToolError) as error:
                return str(error).rstrip(".")
        return ""

    def _merged(self, edits: dict[str, Alteration], patch: bytes) -> Output:
        head = f"Merged into your files: {self._names(list(edits))}."
        return Output(head=head, diff=patch.decode(errors="replace"), summary="merged")

    def _unmerged(self, edits: dict[str, Alteration], patch: bytes, problem: str) -> Output:
        pointer = self._parent.store.put(patch, f"the patch of {self._name}").pointer
        where = self._parent.store.file(pointer)
        self._parent.notice(f"{self._name}: not merged, since {problem}. Its patch is {where}", "warning")
        head = (
            f"None of its changes were merged, since {problem}. "
            f"Its patch for {self._names(list(edits))} is {pointer}: read it, and redo what is still wanted."
        )
        return Output(head=head, is_error=True, summary="not merged")

    def _names(self, names: list[str]) -> str:
        shown = [self._parent.workspace.name(self._parent.checkout.top / name) for name in names[:NAMES_LISTED]]
        return ", ".join(shown) + f" and {len(names) - NAMES_LISTED:,} more" * (len(names) > NAMES_LISTED)


async def _run_set_up(child: Session, command: str) -> str:
    """The parent may have changed what it runs, so it is confined. To leave the sandbox, it has to ask."""
    problem = ""
    for outside in ({}, {"outside_sandbox": "the set-up command of a subagent's worktree failed in the sandbox"}):
        output = await child.executor.run_alone("bash", {"command": command, **outside}, approved=not outside)
        if not output.is_error:
            return ""
        problem = problem or one_line(f"{output.head} {output.body!s}"[-1_000:], 300)
    return problem
