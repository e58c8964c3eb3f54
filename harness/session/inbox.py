"""Messages and notes that wait for the next request, since nothing may come between a call and its result."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from msgspec.structs import replace

from agent.text import encodable
from agent.tool import Output
from harness.errors import TurnStopped
from harness.log.entries import Prompt, Source, Withdrawn

if TYPE_CHECKING:
    from harness.session.session import Session


class Pending(NamedTuple):
    source: Source
    output: Output
    title: str


class Inbox:
    def __init__(self, session: Session) -> None:
        self._session = session
        self.notes: list[Pending] = []
        self._opening = 0  # the message that begins this turn
        self._delivering = 0

    @property
    def queue(self) -> list[Prompt]:
        return list(self._session.history.queue.values())

    @property
    def steering(self) -> bool:
        """Whether a message goes in with the next request."""
        return any(map(self._is_due, self.queue))

    def begin_turn(self) -> None:
        self._opening = next(iter(self._session.history.queue), 0)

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
        while self.notes:
            source, output, title = self.notes[0]
            item = await session.gate.output(source, output, title or source)
            session.append(replace(item, title=encodable(title)))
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
