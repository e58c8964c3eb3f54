"""One agent's conversation: its parts, and the few verbs that interfaces and features use. Features add the rest."""

from __future__ import annotations

import asyncio
import contextlib
import re
from collections.abc import Awaitable, Coroutine
from pathlib import Path
from typing import Any, Literal, TypeVar, cast

import msgspec

from agent.text import encodable
from agent.tool import Output, Tool
from harness.context.conversation import Conversation
from harness.context.gate import Gate
from harness.context.store import Store
from harness.context.window import Window
from harness.events import Answer, Event, Question, Show
from harness.log.entries import Notice, Record, TurnEnded
from harness.log.journal import E, Journal
from harness.paths import data_dir
from harness.routing.connections import Connections
from harness.routing.endpoints import secret_variables
from harness.routing.keys import known_keys
from harness.routing.sender import Sender
from harness.session.commands import Commands
from harness.session.executor import Executor
from harness.session.failures import explain
from harness.session.inbox import Inbox
from harness.session.seams import Frontend, Seams
from harness.session.turns import Turns
from harness.settings.schema import Mode, Settings
from tools.workspace import Limits, Workspace

F = TypeVar("F")
SHELL_LINE = re.compile(r"!(?!\[[^\s\[])")  # but not ![a picture](of.md), with which a pasted issue may begin


class Session:
    def __init__(
        self,
        journal: Journal,
        root: Path,
        settings: Settings,
        frontend: Frontend,
        connections: Connections,
        trusted: dict[str, bytes],
        parent: Session | None = None,
    ) -> None:
        self.journal, self.history, self.clock = journal, journal.history, journal.clock
        self.folder = journal.path.parent
        self.id = self.folder.name
        self.root, self.settings, self.frontend, self.connections = root, settings, frontend, connections
        self.trusted = trusted  # the repository's configuration files that the user has trusted, by name
        self.parent = parent
        self.children: dict[str, Session] = {}  # subagents by name
        self.mode: Mode = settings.mode or "auto"
        self.tools: dict[str, Tool[Any]] = {}
        self.commands, self.seams = Commands(), Seams()
        self.store: Store = parent.store if parent else Store(journal, settings.budgets, self._secrets)
        self.window = Window(self.history, settings.budgets)
        self.gate = Gate(self.history, self.window, self.store)
        self.workspace = self._workspace()
        self.inbox, self.conversation = Inbox(self), Conversation(self)
        self.sender, self.executor, self.turns = Sender(self), Executor(self), Turns(self)
        self._features: dict[type, object] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._asking: asyncio.Lock = parent._asking if parent else asyncio.Lock()
        journal.announce, journal.secrets = self.emit, self._secrets

    # What an interface calls.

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

    async def close(self) -> None:
        self.interrupt()
        await self.turns.wait()
        others = self._tasks - {asyncio.current_task()}
        for task in others:
            task.cancel()
        await asyncio.gather(*others, return_exceptions=True)
        seams, self.seams.on_close = self.seams.on_close, []
        async with contextlib.AsyncExitStack() as stack:
            stack.callback(self.journal.close)
            stack.callback(self.inbox.put_aside)
            for seam in seams:
                stack.push_async_callback(seam)

    # What a feature calls.

    def append(self, entry: E) -> E:
        return self.journal.append(entry)

    def record(self, topic: str, data: object) -> Record:
        return self.append(Record(topic, msgspec.to_builtins(data)))

    def emit(self, event: Event) -> None:
        for listener in self.seams.listeners:
            listener(event)
        self.frontend.emit(event)

    def notice(self, text: str, level: Literal["info", "warning", "error"] = "info", topic: str = "") -> None:
        """A logged line for the person."""
        self.append(Notice(encodable(text), level, topic))

    def note(self, text: str, *, title: str = "") -> None:
        """A line for the model, which goes in with its next request."""
        self.inbox.add("note", Output(f"[Plimsoll] {text}"), title)

    async def ask(self, question: Question) -> Answer | None:
        async with self._asking:
            return await self.frontend.ask(question)

    def spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Run beside the turn, until it ends or the session closes."""
        task = asyncio.create_task(self.reporting(work))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        task.add_done_callback(lambda done: work.close())  # it may have been cancelled before it began
        return task

    async def reporting(self, work: Awaitable[None]) -> None:
        try:
            await work
        except Exception as error:
            self.emit(Show(explain(error, self.journal), level="error"))

    def add_tool(self, tool: Tool[Any]) -> None:
        self.tools[tool.name] = tool

    def provide(self, feature: F) -> F:
        self._features[type(feature)] = feature
        return feature

    def feature(self, kind: type[F]) -> F:
        return cast(F, self._features[kind])

    def _secrets(self) -> list[bytes]:
        return [key.encode() for key in known_keys(self.settings)]

    def _workspace(self) -> Workspace:
        budgets = self.settings.budgets
        return Workspace(
            root=self.root,
            cwd=self.root,
            limits=Limits(
                read_lines=budgets.read_lines,
                read_bytes=budgets.read_bytes,
                line_characters=budgets.line_characters,
                whole_file_bytes=budgets.whole_file_bytes,
                command_s=self.settings.timeouts.command_s,
            ),
            seen=lambda path: self.history.branch.seen.get(encodable(str(path))),
            new_spool=self.store.new_spool,
            notify=self.note,
            secret_variables=secret_variables(self.settings),
            private=(data_dir(),),
        )
