"""A session's subagents: opening them, letting them take turns, and collecting their reports."""

import asyncio
import contextlib
import os
import re
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

from msgspec.structs import replace

from agent.figures import show_cost, show_tokens
from agent.tool import Output, ToolError
from harness.changes.preview import listed
from harness.errors import UserError
from harness.events import Listener, MetersChanged
from harness.features.subagents.kinds import AgentKind
from harness.features.subagents.relay import Relay
from harness.log.entries import TurnEnded
from harness.paths import within
from harness.project import Checkout
from harness.requests.summary import without_model
from harness.session.meters import cost_meter
from harness.session.seams import Invocation
from harness.session.session import Session
from harness.window.store import POINTER
from harness.window.transcript import last_answer, transcript

ROLE = (
    "You are a subagent. Nobody will answer questions, and only your last message goes back, so make it a report of "
    "at most 400 words: findings first, with path:line and out: pointers, then what is unsure or undone.\n"
)


class Assignment(NamedTuple):
    name: str
    kind: AgentKind
    model: str
    brief: str
    worktree: bool = False


class OwnFiles(Protocol):
    """A subagent's worktree."""

    checkout: Checkout

    async def set_up(self, child: Session) -> None: ...

    async def hand_back(self, written: Sequence[Path], *, finished: bool) -> Output: ...


FirstCheck = Callable[[Session, Invocation], Awaitable[None]]  # runs before any other check of a subagent's call
OpenSubagent = Callable[[Assignment, Checkout, Listener, FirstCheck], Session]
MakeWorktree = Callable[[str], contextlib.AbstractAsyncContextManager[OwnFiles]]


class SubagentPool:
    def __init__(self, parent: Session, open_session: OpenSubagent, make_worktree: MakeWorktree) -> None:
        self._parent, self._open_session, self._make_worktree = parent, open_session, make_worktree
        self.running: dict[str, asyncio.Task[Output]] = {}
        self._slots = asyncio.Semaphore(parent.settings.agents.parallel)
        self._local_server = asyncio.Lock()  # it has one cache, which they would take from each other
        self._writing = asyncio.Lock()
        self._leaders: dict[str, Relay] = {}

    def names(self) -> set[str]:
        folder = self._parent.folder / "agents"
        return {*self.running, *(os.listdir(folder) if folder.is_dir() else ())}

    def new_name(self, kind: AgentKind) -> str:
        stem, number = re.sub(r"[^\w-]+", "-", kind.name), len(self.names()) + 1
        while f"{stem}-{number}" in self.names():
            number += 1
        return f"{stem}-{number}"

    def start(
        self, assignment: Assignment, progress: Callable[[str], None] = lambda text: None
    ) -> asyncio.Task[Output]:
        """Cancelling the task stops the subagent, and it still returns what it had."""
        if assignment.name in self.running:
            raise ToolError(f"{assignment.name} is still running. Its report will arrive by itself.")
        self._parent.journal.save()
        task = self.running[assignment.name] = asyncio.create_task(self._run(assignment, progress))
        task.add_done_callback(lambda done: self.running.pop(assignment.name))
        return task

    async def stop(self, names: list[str]) -> None:
        tasks = [self.running[name] for name in names if name in self.running]
        for task in tasks:
            if not task.cancelling():
                task.cancel()
        if tasks:
            await asyncio.wait(tasks)

    async def _run(self, assignment: Assignment, progress: Callable[[str], None]) -> Output:
        name = assignment.name
        relay = Relay(self._parent, name, progress)
        async with contextlib.AsyncExitStack() as held:
            try:
                files = await held.enter_async_context(self._make_worktree(name)) if assignment.worktree else None
            except (UserError, OSError, asyncio.CancelledError) as error:
                return _not_started(name, str(error))
            child = self._open(assignment, files, relay, held)
            since = child.history.last_id
            try:
                await self._take_turn(child, assignment, files, relay, held)
                child.turns.prompt(assignment.brief)
                await child.turns.wait()
            except asyncio.CancelledError:
                pass
            finally:
                relay.began.set()
                ending = asyncio.create_task(self._end(child, name, since, files))
                while not ending.done():  # a merge is never cut short
                    with contextlib.suppress(asyncio.CancelledError):
                        await asyncio.wait([ending])
        return ending.result()

    async def _end(self, child: Session, name: str, since: int, files: OwnFiles | None) -> Output:
        await child.close()
        self._parent.emit(MetersChanged())
        new = (item for item in child.history.branch.all_items if item.id > since)
        written = list(dict.fromkeys(Path(change.path) for item in new for change in item.changes))
        report = _report(self._parent, child, name, since, [] if files else written)
        if not files:
            return report
        merge = await files.hand_back(written, finished=not report.is_error)
        return replace(
            report,
            head=f"{merge.head}\n{report.head}".strip(),
            is_error=report.is_error or merge.is_error,
            summary=" · ".join(filter(None, (report.summary, merge.summary))),
            diff=merge.diff,
        )

    def _open(
        self, assignment: Assignment, files: OwnFiles | None, relay: Relay, held: contextlib.AsyncExitStack
    ) -> Session:
        parent, kind = self._parent, assignment.kind
        limits = _KindLimits(kind, parent.checkout, self._writing, held)
        checkout = files.checkout if files else parent.checkout
        child = parent.subagents[assignment.name] = self._open_session(assignment, checkout, relay, limits.check)
        if not child.history.branch.items:
            only = f"You are limited to: {', '.join(kind.limits)}.\n" if kind.limits else ""
            child.note(ROLE + only + kind.instructions, kind="instructions")
        for pointer in dict.fromkeys(POINTER.findall(assignment.brief)):
            if pointer in parent.store.values:
                child.note(f"Stored: {parent.store.values[pointer].label}")
        return child

    async def _take_turn(
        self,
        child: Session,
        assignment: Assignment,
        files: OwnFiles | None,
        relay: Relay,
        held: contextlib.AsyncExitStack,
    ) -> None:
        await held.enter_async_context(self._slots)
        if files:
            await files.set_up(child)
        model = (await child.connections.open(assignment.model)).model
        if model.local:
            await held.enter_async_context(self._local_server)
        # A cache entry can be read once its writer's response has begun, so siblings wait for the first of them.
        leader = self._leaders.get(assignment.model)
        if leader and not leader.began.is_set():
            await leader.began.wait()
        else:
            self._leaders[assignment.model] = relay


class _KindLimits:
    """Holds a subagent to its kind's tools, and to one writer a checkout. Its tool list stays that of its siblings."""

    def __init__(
        self, kind: AgentKind, parents: Checkout, writing: asyncio.Lock, held: contextlib.AsyncExitStack
    ) -> None:
        self._kind, self._parents, self._writing, self._held = kind, parents, writing, held
        self._first_write = asyncio.Lock()
        self._is_writer = False

    async def check(self, child: Session, invocation: Invocation) -> None:
        effects = invocation.effects
        tool = "fetch" if effects.host else invocation.tool.name
        if not self._kind.allows(tool):
            raise ToolError(f"A {self._kind.name} subagent may not use {tool}.")
        apart = child.checkout != self._parents
        for path in (path for path in effects.writes if apart and within(path, self._parents.top)):
            own = child.workspace.name(child.checkout.top / path.relative_to(self._parents.top))
            raise ToolError(f"That file is outside your own copy. Change {own} instead.")
        if self._kind.read_only or self._is_writer or apart:
            return
        if effects.writes or (effects.command and not child.seams.is_read_only(effects.command)):
            async with self._first_write:
                if not self._is_writer:
                    await self._held.enter_async_context(self._writing)
                    self._is_writer = True


def _not_started(name: str, problem: str) -> Output:
    return Output(head=f"{name} did not start: {problem or 'it was stopped first'}", is_error=True, source="report")


def _report(parent: Session, child: Session, name: str, since: int, written: list[Path]) -> Output:
    items = child.history.branch.all_items
    if not child.history.pin or not items:
        return _not_started(name, child.turns.last.message if child.turns.last else "")
    new = [item for item in items if item.id > since]
    ended = child.turns.last or TurnEnded("interrupted")
    done = ended.outcome == "done"
    changed = listed([parent.workspace.name(path) for path in written])
    pointer = parent.store.put(transcript(items), f"the transcript of {name}").pointer
    kept_out = show_tokens(child.window.tokens)
    return Output(
        body=last_answer(new) if done else without_model(new),
        head="" if done else f"{name} ended early ({ended.message or ended.outcome}). What it had:",
        foot=f"[{name}; transcript {pointer}{f'; changed {changed}' if changed else ''}]",
        is_error=not done,
        source="report",
        summary=f"{name} · {child.window.pin.model.id} · {kept_out} · {show_cost(cost_meter(child).dollars)}",
    )
