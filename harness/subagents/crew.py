"""A session's subagents: opening them, letting them take turns, and collecting their reports."""

import asyncio
import contextlib
import os
import re
from collections.abc import Callable
from typing import NamedTuple

from msgspec.structs import replace

from agent.text import show_dollars, show_tokens
from agent.tool import Output, ToolError
from harness.context.store import POINTER, label
from harness.context.summary import without_model
from harness.context.transcript import last_answer, transcript
from harness.cost.meter import cost_meter
from harness.events import MetersChanged
from harness.log.entries import TurnEnded
from harness.log.journal import Journal
from harness.log.sessions import LOG, header_for
from harness.session.executor import Invocation
from harness.session.session import Session
from harness.subagents.kinds import Kind
from harness.subagents.relay import Relay

ROLE = (
    "You are a subagent. Nobody will answer questions, and only your last message goes back, so make it a report of "
    "at most 400 words: findings first, with path:line and out: pointers, then what is unsure or undone.\n"
)


class Errand(NamedTuple):
    name: str
    kind: Kind
    model: str
    brief: str


class Crew:
    def __init__(self, parent: Session, assemble: Callable[[Session], None]) -> None:
        self._parent, self._assemble = parent, assemble
        self.running: dict[str, asyncio.Task[Output]] = {}
        self._slots = asyncio.Semaphore(parent.settings.agents.parallel)
        self._local_server = asyncio.Lock()  # it has one cache, which they would take from each other
        self._writing = asyncio.Lock()
        self._leaders: dict[str, Relay] = {}

    def names(self) -> set[str]:
        folder = self._parent.folder / "agents"
        return {*self.running, *(os.listdir(folder) if folder.is_dir() else ())}

    def new_name(self, kind: Kind) -> str:
        stem, number = re.sub(r"[^\w-]+", "-", kind.name), len(self.names()) + 1
        while f"{stem}-{number}" in self.names():
            number += 1
        return f"{stem}-{number}"

    def start(self, errand: Errand, progress: Callable[[str], None] = lambda text: None) -> asyncio.Task[Output]:
        """Cancelling the task stops the subagent, and it still returns what it had."""
        if errand.name in self.running:
            raise ToolError(f"{errand.name} is still running. Its report will arrive by itself.")
        self._parent.journal.save()
        task = self.running[errand.name] = asyncio.create_task(self._run(errand, progress))
        task.add_done_callback(lambda done: self.running.pop(errand.name))
        return task

    async def stop(self, names: list[str]) -> None:
        tasks = [self.running[name] for name in names if name in self.running]
        for task in tasks:
            if not task.cancelling():
                task.cancel()
        if tasks:
            await asyncio.wait(tasks)

    async def _run(self, errand: Errand, progress: Callable[[str], None]) -> Output:
        relay = Relay(self._parent, errand.name, progress)
        async with contextlib.AsyncExitStack() as held:
            child = self._open(errand, relay, held)
            since = child.history.last_id
            try:
                await self._take_turn(child, errand, relay, held)
                child.turns.prompt(errand.brief)
                await child.turns.wait()
            except asyncio.CancelledError:
                pass
            finally:
                relay.began.set()
                await asyncio.shield(child.close())
                self._parent.emit(MetersChanged())
        return _report(self._parent, child, errand.name, since)

    def _open(self, errand: Errand, relay: Relay, held: contextlib.AsyncExitStack) -> Session:
        parent, kind = self._parent, errand.kind
        same_model = errand.model == parent.window.pin.model.ref
        settings = replace(
            parent.settings,
            model=errand.model,
            effort=parent.window.pin.effort if same_model else None,
            mode="plan" if kind.read_only else "unrestricted",  # the stricter of this and the parent's holds
            max_cost=parent.settings.agents.max_cost,
            max_steps=parent.settings.agents.max_steps,
        )
        folder = parent.folder / "agents" / errand.name
        journal = Journal(folder / LOG, header_for(folder, parent.root, parent.id, kind.name), parent.clock)
        child = parent.children[errand.name] = Session(
            journal, parent.root, settings, relay, parent.connections, parent.trusted, parent
        )
        self._assemble(child)
        child.seams.before_call.insert(0, _Conduct(child, kind, self._writing, held).check)
        if not child.history.branch.items:
            child.note(ROLE + kind.instructions)
        for pointer in dict.fromkeys(POINTER.findall(errand.brief)):
            if pointer in parent.store.values:
                child.note(f"Stored: {label(parent.store.values[pointer])}")
        return child

    async def _take_turn(self, child: Session, errand: Errand, relay: Relay, held: contextlib.AsyncExitStack) -> None:
        await held.enter_async_context(self._slots)
        model = (await child.connections.open(errand.model)).model
        if model.local:
            await held.enter_async_context(self._local_server)
        # A cache entry can be read once its writer's response has begun, so siblings wait for the first of them.
        leader = self._leaders.get(errand.model)
        if leader and not leader.began.is_set():
            await leader.began.wait()
        else:
            self._leaders[errand.model] = relay


class _Conduct:
    """Holds a subagent to its kind's tools, and to one writer at a time. Its tool list stays that of its siblings."""

    def __init__(self, child: Session, kind: Kind, writing: asyncio.Lock, held: contextlib.AsyncExitStack) -> None:
        self._child, self._kind, self._writing, self._held = child, kind, writing, held
        self._first_write = asyncio.Lock()
        self._is_writer = False

    async def check(self, invocation: Invocation) -> None:
        effects = invocation.effects
        if not self._kind.allows(invocation.tool.name):
            raise ToolError(f"A {self._kind.name} subagent may not use {invocation.tool.name}.")
        if self._kind.read_only or self._is_writer:
            return
        if effects.writes or (effects.command and not self._child.seams.is_read_only(effects.command)):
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
    changed = ", ".join(dict.fromkeys(item.title for item in new if item.changes))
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
