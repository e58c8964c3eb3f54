"""The points at which a feature attaches to a session. Each list runs in the order of `assembly/features.py`."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from agent.messages import ToolCall
from agent.model import Model
from agent.tool import Effects, Output, Page, Scope, Tool
from harness.errors import TurnStopped
from harness.log.entries import Item, Prompt
from harness.window.prefix import SystemSection
from tools.own_shell import Attendant

Callback = Callable[[], Awaitable[None]]
Run = Callable[[], Awaitable[Output | Page]]


@dataclass
class Invocation:
    call: ToolCall
    tool: Tool[Any]
    arguments: Any
    effects: Effects
    scope: Scope
    approved: bool = False  # the user named it themselves, so they are not asked about it
    allowed: set[object] = field(default_factory=set)  # the concerns to which the user has said yes
    rewritten: bool = False  # a hook has changed its arguments
    started: bool = False
    result: Output | Page | None = None  # as the tool gave it
    last_output: str = ""  # what an interrupted call can still show


class Loaded(NamedTuple):
    """A part of the user's set-up, and what it adds to every request."""

    kind: Literal["rules", "skills", "agents", "servers"]
    name: str
    tokens: int


@dataclass
class Seams:
    before_pin: list[Callable[[Model], None]] = field(default_factory=list)  # to fit the tools to the model
    system: list[SystemSection] = field(default_factory=list)  # asked once, at the pin
    loaded: list[Callable[[], Sequence[Loaded]]] = field(default_factory=list)
    before_turn: list[Callback] = field(default_factory=list)
    # Items, made by the gate, that go in just ahead of a message. Raise TurnStopped to withdraw the message.
    on_prompt: list[Callable[[Prompt], Awaitable[Sequence[Item]]]] = field(default_factory=list)
    before_request: list[Callback] = field(default_factory=list)
    # Raise ToolError to refuse the call.
    before_call: list[Callable[[Invocation], Awaitable[None]]] = field(default_factory=list)
    # The executor fixes the order of these three. `judge` says whether to ask. It and `ask` raise ToolError to refuse.
    judge: Callable[[Invocation], Awaitable[bool]] = field(default=lambda invocation: asyncio.sleep(0, False))
    ask: Callable[[Invocation], Awaitable[None]] = field(default=lambda invocation: asyncio.sleep(0))
    record: Callable[[Invocation, Run], Awaitable[Output | Page]] = field(default=lambda invocation, run: run())
    after_call: list[Callable[[Invocation, Output | Page], Awaitable[Output | Page]]] = field(default_factory=list)
    # Leave a note and return True to make the model go on.
    before_stop: list[Callable[[], Awaitable[bool]]] = field(default_factory=list)
    # The turn is about to end early. Return True to make it go on.
    on_stop: list[Callable[[TurnStopped], Awaitable[bool]]] = field(default_factory=list)
    # Takes the reason, and raises TurnStopped unless the user wants the turn to go on.
    stuck: Callable[[str], Awaitable[None]] = field(default=lambda reason: asyncio.sleep(0))
    after_turn: list[Callback] = field(default_factory=list)  # also after an interrupt or a failure
    carried: list[Callable[[], str]] = field(default_factory=list)  # lines that a checkpoint must keep
    # Revises the window that a rewrite is about to log.
    before_rewrite: list[Callable[[list[Item]], list[Item]]] = field(default_factory=list)
    before_leaving: list[Callback] = field(default_factory=list)  # for another session. Raise UserError to stay
    # The user is leaving, and can still be asked. Return False if they would rather stay.
    before_exit: list[Callable[[], Awaitable[bool]]] = field(default_factory=list)
    on_close: list[Callback] = field(default_factory=list)  # runs last to first
    after_jobs: list[Callback] = field(default_factory=list)  # closes what jobs depend on, once they have ended
    # Keeps the lasting facts that a checkpoint offers, and returns the new ones. Without it none are asked for.
    remember: Callable[[tuple[str, ...]], tuple[str, ...]] | None = None
    attend: Attendant | None = None  # a front end with a terminal sets this, for the user's own commands
    is_read_only: Callable[[str], bool] = field(default=lambda command: False)  # such commands may run side by side
