"""A session's subagents: opening them, letting them take turns, and collecting their reports."""

import asyncio
import contextlib
import os
import re
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import NamedTuple

from agent.figures import show_dollars, show_tokens
from agent.tool import Output, ToolError
from harness.events import Listener, MetersChanged
from harness.features.subagents.kinds import AgentKind
from harness.features.subagents.relay import Relay
from harness.log.entries import TurnEnded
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


FirstCheck = Callable[[Session, Invocation], Awaitable[None]]  # runs before any other check of a subagent's call
OpenSubagent = Callable[[Assignment, Listener, FirstCheck], Session]


class SubagentPool:
    def __init__(self, parent: Session, open_session: OpenSubagent) -> None:
        self._parent, self._open_session = parent, open_session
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
        relay = Relay(self._parent, assignment.name, progress)
        async with contextlib.AsyncExitStack() as held:
            child = self._open(assignment, relay, held)
            since = child.history.last_id
            try:
                await self._take_turn(child, assignment, relay, held)
                child.turns.prompt(assignment.brief)
                await child.turns.wait()
            except asyncio.CancelledError:
                pass
            finally:
                relay.began.set()
                await asyncio.shield(child.close())
                self._parent.emit(MetersChanged())
        return _report(self._parent, child, assignment.name, since)

    def _open(self, assignment: Assignment, relay: Relay, held: contextlib.AsyncExitStack) -> Session:
        parent, kind = self._parent, assignment.kind
        child = parent.subagents[assignment.name] = self._open_session(
            assignment, relay, _KindLimits(kind, self._writing, held).check
        )
        if not child.history.branch.items:
            child.note(ROLE + kind.instructions)
        for pointer in dict.fromkeys(POINTER.findall(assignment.brief)):
            if pointer in parent.store.values:
                child.note(f"Stored: {parent.store.values[pointer].label}")
        return child

    async def _take_turn(
        self, child: Session, assignment: Assignment, relay: Relay, held: contextlib.AsyncExitStack
    ) -> None:
        await held.enter_async_context(self._slots)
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
    """Holds a subagent to its kind's tools, and to one writer at a time. Its tool list stays that of its siblings."""

    def __init__(self, kind: AgentKind, writing: asyncio.Lock, held: contextlib.AsyncExitStack) -> None:
        self._kind, self._writing, self._held = kind, writing, held
        self._first_write = asyncio.Lock()
        self._is_writer = False

    async def check(self, child: Session, invocation: Invocation) -> None:
        effects = invocation.effects
        if not self._kind.allows(invocation.tool.name):
            raise ToolError(f"A {self._kind.name} subagent may not use {invocation.tool.name}.")
        if self._kind.read_only or self._is_writer:
            return
        if effects.writes or (effects.command and not child.seams.is_read_only(effects.command)):
            async with self._first_write:
                if not self._is_writer:
                    await self._held.enter_async_context(self._writing)
                    self._is_writer = True


def _report(parent: Session, child: Session, name: str, since: int) -> Output:
    items = child.history.branch.all_items
    if not child.history.pin or not items:
        problem = child.turns.last.message if child.turns.last else "it was stopped first"
        return Output(head=f"{name} did not start: {problem}", is_error=True, source="report")
    new = [item for item in items if item.id > since]
    ended = child.turns.last or TurnEnded("interrupted")
    done = ended.outcome == "done"
    changed = ", ".join(
        dict.fromkeys(parent.workspace.name(Path(change.path)) for item in new for change in item.changes)
    )
    pointer = parent.store.put(transcript(items), f"the transcript of {name}").pointer
    kept_out = show_tokens(child.window.tokens)
    return Output(
        body=last_answer(new) if done else without_model(new),
        head="" if done else f"{name} ended early ({ended.message or ended.outcome}). What it had:",
        foot=f"[{name}; transcript {pointer}{f'; changed {changed}' if changed else ''}]",
        is_error=not done,
        source="report",
        summary=f"{name} · {child.window.pin.model.id} · {kept_out} · {show_dollars(cost_meter(child).dollars)}",
    )
