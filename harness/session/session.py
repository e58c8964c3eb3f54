"""One agent's conversation: its parts, and the few verbs that features use. Front ends use `interface.py`."""

import asyncio
import contextlib
import re
from collections.abc import Callable, Coroutine
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from msgspec.structs import replace

from agent.loop import run_turn
from agent.messages import Json
from agent.model import Effort, Model, Tier
from agent.providers.effort import moves_effort
from agent.providers.services import at_service, offers
from agent.serialize import encodable
from agent.tool import Tool
from harness.changes.diffs import Changes
from harness.cost.prices import own_settings, service_terms
from harness.errors import TurnStopped, UserError
from harness.events import EventBus, Listener
from harness.log.entries import Pin, Rewind, TurnEnded
from harness.log.journal import Journal
from harness.log.records import EFFORT, EffortChange, Topic
from harness.paths import data_dir, real
from harness.project import Checkout
from harness.requests.cap import Cap
from harness.requests.connections import Connections
from harness.requests.endpoints import starting_model
from harness.requests.keys import known_keys, secret_variables
from harness.requests.sender import Sender
from harness.requests.tiers import current_service
from harness.requests.warmer import Warmer
from harness.secrets.known import KnownSecrets
from harness.secrets.masker import Masker
from harness.session.commands import Commands
from harness.session.conversation import Conversation
from harness.session.executor import Executor
from harness.session.failures import reporting
from harness.session.inbox import Inbox
from harness.session.rewriter import Rewriter
from harness.session.seams import Seams
from harness.session.turns import Turns
from harness.settings.choices import Choices
from harness.settings.schema import MODES, Mode, Settings
from harness.window.gate import Gate, make_item
from harness.window.prefix import make_pin
from harness.window.rewrite import NO_RESULT, needs_repair
from harness.window.size import Window
from harness.window.store import Store
from tools.jobs import Jobs
from tools.workspace import Limits, Workspace

SHELL_LINE = re.compile(r"!(?!\[[^\s\[])")  # but not ![a picture](of.md), with which a pasted issue may begin
REPAIRED_LINES = Topic("damage", list[int])


class Supervisor(NamedTuple):
    """What a subagent shares with the session that started it."""

    store: Store
    cap: Cap
    mode: Callable[[], Mode]  # the subagent's is never less strict
    changing: asyncio.Lock  # held by the call that is changing files


class Session:
    def __init__(
        self,
        journal: Journal,
        checkout: Checkout,
        settings: Settings,
        listener: Listener,
        connections: Connections,
        supervisor: Supervisor | None = None,
    ) -> None:
        self.journal, self.history, self.clock = journal, journal.history, journal.clock
        self.checkout, self.project, self.root = checkout, checkout.project, checkout.root
        self.folder = journal.path.parent
        self.id = self.folder.name
        self.connections, self.choices = connections, Choices(journal, settings)
        self.default_mode = settings.mode or default_mode(self.root)
        self.subagents: dict[str, Session] = {}
        self.commands = Commands()
        self.changes: Changes | None = None  # assembly fills it in, but not for a subagent
        self.events = events = EventBus(listener)
        self.seams = seams = Seams()
        journal.announce, journal.secrets = events.emit, lambda: [key.encode() for key in known_keys(settings)]

        self._supervisor, cap = supervisor, supervisor.cap if supervisor else None
        self.store = supervisor.store if supervisor else Store(journal, settings.budgets, self._masker())
        self.window = window = Window(self.history, settings.budgets)
        self.gate = gate = Gate(window, self.store)
        self.inbox = inbox = Inbox(journal, gate, seams)
        self.workspace = self._workspace()
        self.jobs, self.keeps_jobs = Jobs(self.workspace), False
        self.sender = Sender(journal, window, self.choices, connections, events, cap)
        self.warmer = Warmer(journal, window, self.sender, lambda: self.turns.busy or self.subagents_busy)
        self.rewriter = Rewriter(journal, gate, self.sender, events, seams, self.workspace)
        self.executor = Executor(journal, gate, events, seams, supervisor.changing if supervisor else asyncio.Lock())
        self.turns: Turns = Turns(journal, inbox, events, seams, self._play_turn)
        self._conversation = Conversation(journal, window, inbox, self.rewriter, events, seams)
        self._tasks: set[asyncio.Task[None]] = set()

        # The verbs of these parts that most features need.
        self.append, self.record, self.notice = journal.append, journal.record, journal.notice
        self.emit, self.ask, self.note = events.emit, events.ask, inbox.note

    @property
    def settings(self) -> Settings:
        return self.choices.settings

    @property
    def mode(self) -> Mode:
        own = self.settings.mode or self.default_mode
        return min(own, self._supervisor.mode(), key=list(MODES).index) if self._supervisor else own

    @property
    def modes(self) -> list[Mode]:
        """Those that the user can change to. Only a session that began unrestricted can go back to that."""
        return [mode for mode in MODES if mode != "unrestricted" or mode == self.default_mode]

    @property
    def subagents_busy(self) -> bool:
        return any(subagent.turns.busy for subagent in self.subagents.values())

    def submit(self, text: str, *, after_turn: bool = False) -> None:
        """Take a message, a /command or a !command, and return at once. On UserError the caller keeps the text."""
        text = encodable(text)
        parsed = self.commands.parse(f"/shell {text[1:]}" if SHELL_LINE.match(text) else text)
        if parsed is None:
            self.turns.prompt(text, after_turn=after_turn)
        elif parsed[0].exclusive:
            self.turns.occupy(parsed[0], parsed[1])
        else:
            self.spawn(parsed[0].run(parsed[1]))

    async def run(self, text: str) -> TurnEnded | None:
        """Submit, and wait until the session is idle. None when no turn ran, as after most commands."""
        self.turns.last = None
        before = set(self._tasks)
        self.submit(text)
        await asyncio.gather(*(self._tasks - before))
        return await self.turns.wait()

    def interrupt(self) -> None:
        self.turns.interrupt()

    async def may_leave(self) -> None:
        """Raises UserError if the user would rather stay in this session."""
        for seam in self.seams.before_leaving:
            await seam()

    async def close(self, keep_jobs: Callable[[], None] | None = None) -> None:
        """With `keep_jobs`, close all else, call that, and then wait for the jobs to end by themselves."""
        self.interrupt()
        await self.turns.wait()
        others = self._tasks - {asyncio.current_task()}
        for task in others:
            task.cancel()
        await asyncio.gather(*others, return_exceptions=True)
        seams, self.seams.on_close = self.seams.on_close, []
        last, self.seams.after_jobs = self.seams.after_jobs, []
        async with contextlib.AsyncExitStack() as stack:
            stack.callback(self.journal.close)
            for seam in (*last, self.jobs.close):
                stack.push_async_callback(seam)
            if keep_jobs:
                self.keeps_jobs = True
                stack.push_async_callback(self.jobs.outlive)
                stack.callback(keep_jobs)
                stack.callback(self.journal.release)
            stack.callback(self.inbox.put_aside)
            for seam in seams:
                stack.push_async_callback(seam)
            if not keep_jobs:  # first, since a server may save its state as it ends, and undo must see that
                stack.push_async_callback(self.jobs.close)

    def spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Run beside the turn, until it ends or the session closes."""
        task = asyncio.create_task(reporting(work, self.journal, self.events))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        task.add_done_callback(lambda done: work.close())  # it may have been cancelled before it began
        return task

    def add_tool(self, tool: Tool[Any]) -> None:
        self.executor.tools[tool.name] = tool

    def at_chosen_service(self, model: Model) -> Model:
        """A subagent's model is not the user's direct choice, so one without that service runs at the standard one."""
        service = current_service(self.settings, None)
        if not offers(model, service) and not self._supervisor:
            raise UserError(f"{model.ref} has no {service} service here. Choose another model, or go without it.")
        return at_service(model, service)

    @property
    def hears_of_surroundings(self) -> bool:
        """Whether the model is told the date, the folder and the sandbox."""
        return own_settings(self.settings, self.window.pin.model.ref).surroundings

    @property
    def moves_effort(self) -> bool:
        """Whether the pinned model can change its effort and keep the cache."""
        return moves_effort(self.sender.model)

    def change_effort(self, level: Effort) -> None:
        """From the next request on. For a session that `moves_effort`, and one of its model's `efforts`."""
        if level != self.history.effort:
            self.record(EFFORT, EffortChange(level))

    def at_same_service(self, model: Model) -> Model:
        """For a model that takes over from the pinned one."""
        return at_service(model, self.window.pin.model.service)

    async def new_pin(self, model: Model, tier: Tier | None, effort: Effort | None) -> Pin:
        for seam in self.seams.before_pin:
            seam(model)
        sections, settings = map(self.gate.system_section, self.seams.system), replace(self.settings, effort=effort)
        return await make_pin(model, tier, settings, self.executor.tools.values(), sections)

    def rewind_to(self, head: int) -> None:
        """Back past a change of model, the conversation goes on with the model that it was written by."""
        self.append(Rewind(head))
        pin = next((entry for entry in reversed(self.history.branch.entries) if isinstance(entry, Pin)), None)
        if pin and replace(pin, id=0, at=0) != replace(self.window.pin, id=0, at=0):
            self.append(pin)

    async def make_ready(self) -> None:
        """Pin the model if that is still to do, and close whatever a crash left open."""
        if self.history.pin is None:
            ref, tier = starting_model(self.settings)
            model = self.at_chosen_service((await self.connections.open(ref)).model)
            pin = await self.new_pin(model, tier, self.settings.effort)
            if self.history.pin:  # a command that runs beside the turn was quicker, and has done all this
                return
            self.append(pin)
            if model.service == "fast" and not self._supervisor:
                self.notice(f"Fast mode is pinned: {service_terms(model)}.")
        for call in list(self.history.branch.unanswered.values()):
            self.append(make_item("output", NO_RESULT, call.id, is_error=True))
        damage = self.journal.damaged_lines
        is_new = damage and self.history.latest(REPAIRED_LINES) != damage
        if is_new or needs_repair(self.window):  # a fork or a rewind brings back the holes that damage left
            self.rewriter.rewrite("repair", self.history.branch.items, detail="the log has damaged lines")
            self.record(REPAIRED_LINES, damage)

    async def _play_turn(self) -> None:
        await self.make_ready()
        self._conversation.begin_turn(self.settings.max_steps)
        for seam in self.seams.before_turn:
            await seam()
        while True:
            try:
                return await run_turn(self._conversation, self.sender, self.executor, self.emit)
            except TurnStopped as stop:
                if not any([await seam(stop) for seam in self.seams.on_stop]):
                    raise
                self._conversation.forget_failures()

    def _masker(self) -> Masker:
        return Masker(KnownSecrets(self.root), self.journal.secrets)

    def _workspace(self) -> Workspace:
        budgets = self.settings.budgets
        return Workspace(
            root=self.root,
            cwd=self.root,
            limits=Limits(
                read_lines=budgets.read_lines,
                read_bytes=budgets.read_bytes,
                command_s=self.settings.timeouts.command_s,
            ),
            seen=lambda path: self.history.branch.seen.get(encodable(str(path))),
            new_spool=self.store.new_spool,
            mask=self.store.masker.text,
            secrets_in=self.store.masker.secrets_in,
            notify=self.inbox.note,
            secret_variables=secret_variables(self.settings),
            variables=self.settings.env,
            private=(data_dir(),),
        )


class Launcher(Protocol):
    """Opens the sessions that follow one in the same front end, as for /new, /resume and /fork."""

    async def open(self, flags: Json, *, resume: str | None = None, fork: bool = False) -> Session: ...

    def switch(self, session: Session) -> None:
        """The front end shows this one from now on, and closes the other."""


def default_mode(root: Path) -> Mode:
    """Undo cannot cover a whole home or disk."""
    return "ask" if real(Path.home()).is_relative_to(root) else "auto"
