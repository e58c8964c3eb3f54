"""The points at which a feature attaches to a session. Each list runs in the order of `assembly.py`."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Protocol

from agent.tool import Output, Page
from harness.events import Answer, Event, Question
from harness.log.entries import Item, Prompt

if TYPE_CHECKING:
    from harness.session.executor import Invocation
    from harness.session.session import Session

Step = Callable[[], Awaitable[None]]


class Frontend(Protocol):
    """The TUI, print mode or an editor."""

    interactive: bool  # whether a person is there to answer

    def emit(self, event: Event) -> None: ...

    async def ask(self, question: Question) -> Answer | None:
        """None when it was dismissed, or nobody is there."""

    def switch(self, session: Session) -> None:
        """Show this session from now on, and close the present one in a task of your own."""


@dataclass
class Seams:
    listeners: list[Callable[[Event], None]] = field(default_factory=list)
    # Text for the project's part of the system prompt, given the window. Asked once, at the pin.
    system: list[Callable[[int], str]] = field(default_factory=list)
    before_turn: list[Step] = field(default_factory=list)
    # Items, made by the gate, that go in just ahead of a message. Raise TurnStopped to withdraw the message.
    on_prompt: list[Callable[[Prompt], Awaitable[Sequence[Item]]]] = field(default_factory=list)
    before_request: list[Step] = field(default_factory=list)
    # Raise ToolError to refuse the call.
    before_call: list[Callable[[Invocation], Awaitable[None]]] = field(default_factory=list)
    after_call: list[Callable[[Invocation, Output | Page], Awaitable[Output | Page]]] = field(default_factory=list)
    # Leave a note and return True to make the model go on.
    before_stop: list[Callable[[], Awaitable[bool]]] = field(default_factory=list)
    after_turn: list[Step] = field(default_factory=list)  # also after an interrupt or a failure
    carried: list[Callable[[], str]] = field(default_factory=list)  # lines that a checkpoint must keep
    # Revises the window that a rewrite is about to log.
    before_rewrite: list[Callable[[list[Item]], list[Item]]] = field(default_factory=list)
    on_close: list[Step] = field(default_factory=list)
    is_read_only: Callable[[str], bool] = field(default=lambda command: False)  # such commands may run side by side
