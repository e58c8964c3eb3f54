"""Messages and notes that wait for the next request, since nothing may come between a call and its result."""

from __future__ import annotations

import asyncio
import contextlib
from typing import TYPE_CHECKING, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from agent.messages import Image
from agent.text import encodable
from agent.tool import Output
from harness.errors import TurnStopped, UserError
from harness.log.entries import Prompt, Source, Withdrawn

if TYPE_CHECKING:
    from harness.session.session import Session

PUT_ASIDE = "inbox"


class Pending(NamedTuple):
    source: Source
    output: Output
    title: str


class _PutAside(Struct, frozen=True):
    source: Source
    title: str
    head: str
    pointer: str
    foot: str
    images: tuple[Image, ...]


class Inbox:
    def __init__(self, session: Session) -> None:
        self._session = session
        self.notes: list[Pending] = []
        self._opening = 0  # the message that begins this turn
        self._delivering = 0
        self._noting = asyncio.Lock()  # subagents that end together each deliver, and the gate can take a while

    @property
    def queue(self) -> list[Prompt]:
        return list(self._session.history.queue.values())

    @property
    def steering(self) -> bool:
        """Whether a message goes in with the next request."""
        return any(map(self._is_due, self.queue))

    def begin_turn(self) -> None:
        session = self._session
        self._opening = next(iter(session.history.queue), 0)
        if left := session.history.latest(PUT_ASIDE, list[_PutAside]):
            session.record(PUT_ASIDE, [])
            for each in left:
                output = Output(session.store.as_spool(each.pointer), each.head, each.foot, images=each.images)
                self.add(each.source, output, each.title)

    def put_aside(self) -> None:
        """On closing: piped input and reports that never went in wait for the next turn. Notes would be stale."""
        session, waiting = self._session, [note for note in self.notes if note.source != "note"]
        self.notes.clear()
        if waiting and session.journal.saved:
            with contextlib.suppress(UserError):  # the full disk that stopped the turn has been reported
                left = session.history.latest(PUT_ASIDE, list[_PutAside]) or []
                for source, output, title in waiting:
                    pointer = session.store.put(output.body, encodable(title)).pointer
                    head, foot = encodable(output.head), encodable(output.foot)
                    left.append(_PutAside(source, encodable(title), head, pointer, foot, output.images))
                session.record(PUT_ASIDE, left)

    def add(self, source: Source, output: Output, title: str = "") -> None:
        self.notes.append(Pending(source, output, title))

    def take_back(self) -> list[str]:
        """Withdraw the messages that have not gone in, and return their texts."""
        waiting = [prompt for prompt in self.queue if prompt.id != self._delivering]
        for prompt in waiting:
            self._session.append(Withdrawn(prompt.id))
        return [prompt.text for prompt in waiting]

    async def deliver(self) -> None:
        """Notes first, so that the user's words are the last that the model reads."""
        await self.deliver_notes()
        for prompt in self.queue:
            if prompt.id in self._session.history.queue and self._is_due(prompt):
                self._delivering = prompt.id
                try:
                    await self._deliver(prompt)
                finally:
                    self._delivering = 0

    async def deliver_notes(self) -> None:
        session = self._session
        async with self._noting:
            while self.notes:
                source, output, title = self.notes[0]
                # The gate takes a spool over before it waits, so an interrupt then must not have it tried again.
                gating = asyncio.ensure_future(session.gate.output(source, output, title or source))
                try:
                    await asyncio.shield(gating)
                finally:
                    await asyncio.wait([gating])
                    session.append(replace(gating.result(), title=encodable(title)))
                    del self.notes[0]

    def _is_due(self, prompt: Prompt) -> bool:
        return not prompt.after_turn or prompt.id == self._opening

    async def _deliver(self, prompt: Prompt) -> None:
        session = self._session
        try:
            attached = [item for seam in session.seams.on_prompt for item in await seam(prompt)]
        except TurnStopped:
            session.append(Withdrawn(prompt.id))
            raise
        await self.deliver_notes()
        message = await session.gate.output("user", Output(prompt.text), "the user's message")
        for item in attached:
            session.append(item)
        session.append(replace(message, prompt=prompt.id))
