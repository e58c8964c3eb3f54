"""All that passes between a session and its interface: events out, and questions that wait for an answer.

Every log entry is also an event, so a transcript is drawn the same way live and on resume.
"""

import asyncio
from collections.abc import Callable, Sequence
from typing import Literal, Protocol

from msgspec import Struct

from agent.events import CallBegan, CallEnded, CallOutput, Delta, Live
from harness.log.entries import Entry, Level

Syntax = Literal["text", "markdown", "diff", "command"]


class TurnBegan(Live, frozen=True, tag="turn_began"):
    """The session is busy, with a turn or with a command that takes time, until `Idle`."""


class Idle(Live, frozen=True, tag="idle"):
    pass


class Waiting(Live, frozen=True, tag="waiting"):
    """What the session is held up by, such as a reply, a retry or a checkpoint."""

    reason: str
    until: float | None = None


class ReplyDropped(Live, frozen=True, tag="reply_dropped"):
    """The deltas since the last logged reply are void."""


class MetersChanged(Live, frozen=True, tag="meters_changed"):
    """A figure moved with no entry to say so, such as a subagent's fill."""


class Show(Live, frozen=True, tag="show"):
    """A command's answer. It is not logged and the model never sees it."""

    text: str
    title: str = ""
    syntax: Syntax = "text"
    level: Level = "info"


class Draft(Live, frozen=True, tag="draft"):
    """Text handed back to the prompt box, such as the message that a rewind took out."""

    text: str


Event = (
    Entry | Delta | CallBegan | CallOutput | CallEnded
    | TurnBegan | Idle | Waiting | ReplyDropped | MetersChanged | Show | Draft
)  # fmt: skip


class Option(Struct, frozen=True):
    key: str
    label: str
    detail: str = ""
    asks: str | None = None  # choosing it also takes a line of text, and this is the hint for that
    kind: Literal["yes", "always", "no"] = "yes"
    edits: bool = False  # it leads to an editable question, which not every front end can show


CANCEL = Option("cancel", "Cancel", kind="no")


class Question(Struct, frozen=True):
    title: str
    options: tuple[Option, ...] = ()
    reason: str = ""
    body: str = ""
    syntax: Syntax = "text"
    editable: bool = False  # the person edits `body`, and the answer's text is the result
    call_id: str | None = None  # set on the approval of a call
    agent: str | None = None  # the subagent that asks
    checklist: tuple[Option, ...] = ()  # shown first. Each row can be left out, and those of kind "no" start so


def checklist_text(checklist: Sequence[Option]) -> str:
    """For a front end that cannot draw one."""
    return "\n".join(f"[{' ' if row.kind == 'no' else 'x'}] {row.label}: {row.detail}" for row in checklist)


class Answer(Struct, frozen=True):
    key: str
    text: str = ""
    left_out: tuple[str, ...] | None = None  # keys of the checklist; None leaves it as it was offered


class Listener(Protocol):
    """Whoever a session talks to: a front end or, for a subagent, its parent."""

    interactive: bool  # whether a person is there to answer

    def emit(self, event: Event) -> None: ...

    async def ask(self, question: Question) -> Answer | None:
        """None when it was dismissed, or nobody is there."""


class EventBus:
    """Sends each event to the session's subscribers and then to its listener, and asks one question at a time."""

    def __init__(self, listener: Listener) -> None:
        self.subscribers: list[Callable[[Event], None]] = []
        self._listener = listener
        self._asking = asyncio.Lock()
        self.on_asking: list[Callable[[bool], None]] = []

    @property
    def interactive(self) -> bool:
        return self._listener.interactive

    def emit(self, event: Event) -> None:
        for subscriber in self.subscribers:
            subscriber(event)
        self._listener.emit(event)

    def warn(self, text: str) -> None:
        self.emit(Show(text, level="warning"))

    async def ask(self, question: Question) -> Answer | None:
        async with self._asking:
            self._tell_asking(True)
            try:
                return await self._listener.ask(question)
            finally:
                self._tell_asking(False)

    def _tell_asking(self, is_asking: bool) -> None:
        for follower in self.on_asking:
            follower(is_asking)

    async def confirm(self, title: str, action: str, reason: str) -> bool:
        """For a command that costs something. With nobody to ask, having typed it is agreement."""
        if not self.interactive:
            return True
        answer = await self.ask(Question(title, (Option("yes", action), CANCEL), reason))
        return bool(answer and answer.key == "yes")
