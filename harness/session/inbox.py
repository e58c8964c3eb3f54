"""Messages and notes that wait for the next request, since nothing may come between a call and its result."""

import asyncio
import contextlib
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from agent.messages import Image
from agent.tool import Output
from harness.errors import TurnStopped, UserError
from harness.log.entries import ItemKind, Prompt, Source, Withdrawn
from harness.log.journal import Journal
from harness.log.records import Topic
from harness.session.seams import Seams
from harness.window.gate import Gate


class Pending(NamedTuple):
    source: Source
    output: Output
    title: str
    kind: ItemKind = ""


class _PutAside(Struct, frozen=True):
    source: Source
    title: str
    head: str
    pointer: str
    foot: str
    images: tuple[Image, ...]


PUT_ASIDE = Topic("inbox", list[_PutAside])


class Inbox:
    def __init__(self, journal: Journal, gate: Gate, seams: Seams) -> None:
        self._journal, self._gate, self._seams = journal, gate, seams
        self.notes: list[Pending] = []
        self._opening = 0  # the message that begins this turn
        self._delivering = 0
        self._noting = asyncio.Lock()  # subagents that end together each deliver, and the gate can take a while

    @property
    def queue(self) -> list[Prompt]:
        return list(self._journal.history.queue.values())

    @property
    def steering(self) -> bool:
        """Whether a message goes in with the next request."""
        return any(map(self._is_due, self.queue))

    def begin_turn(self) -> None:
        self._opening = next(iter(self._journal.history.queue), 0)
        if left := self._journal.history.latest(PUT_ASIDE):
            self._journal.record(PUT_ASIDE, [])
            for each in left:
                output = Output(self._gate.store.as_spool(each.pointer), each.head, each.foot, images=each.images)
                self.add(each.source, output, each.title)

    def put_aside(self) -> None:
        """On closing: piped input and reports that never went in wait for the next turn. Notes would be stale."""
        waiting = [note for note in self.notes if note.source != "note"]
        self.notes.clear()
        if waiting and self._journal.saved:
            with contextlib.suppress(UserError):  # the full disk that stopped the turn has been reported
                left = self._journal.history.latest(PUT_ASIDE) or []
                for source, output, title, _ in waiting:
                    pointer = self._gate.store.put(output.body, title).pointer
                    left.append(_PutAside(source, title, output.head, pointer, output.foot, output.images))
                self._journal.record(PUT_ASIDE, left)

    def add(self, source: Source, output: Output, title: str = "") -> None:
        self.notes.append(Pending(source, output, title))

    def note(self, text: str, *, title: str = "", kind: ItemKind = "") -> None:
        """A line from the harness to the model."""
        self.notes.append(Pending("note", Output(f"[Plimsoll] {text}"), title, kind))

    def take_back(self) -> list[str]:
        """Withdraw the messages that have not gone in, and return their texts."""
        waiting = [prompt for prompt in self.queue if prompt.id != self._delivering]
        for prompt in waiting:
            self._journal.append(Withdrawn(prompt.id))
        return [prompt.text for prompt in waiting]

    async def deliver(self) -> None:
        """Notes first, so that the user's words are the last that the model reads."""
        await self.deliver_notes()
        for prompt in self.queue:
            if prompt.id in self._journal.history.queue and self._is_due(prompt):
                self._delivering = prompt.id
                try:
                    await self._deliver(prompt)
                finally:
                    self._delivering = 0

    async def deliver_notes(self) -> None:
        async with self._noting:
            while self.notes:
                source, output, title, kind = self.notes[0]
                # The gate takes a spool over before it waits, so an interrupt then must not have it tried again.
                gating = asyncio.ensure_future(self._gate.output(source, output, title or source))
                try:
                    await asyncio.shield(gating)
                finally:
                    await asyncio.wait([gating])
                    self._journal.append(replace(gating.result(), title=title, kind=kind))
                    del self.notes[0]

    def _is_due(self, prompt: Prompt) -> bool:
        return not prompt.after_turn or prompt.id == self._opening

    async def _deliver(self, prompt: Prompt) -> None:
        try:
            attached = [item for seam in self._seams.on_prompt for item in await seam(prompt)]
        except TurnStopped:
            self._journal.append(Withdrawn(prompt.id))
            raise
        await self.deliver_notes()
        message = await self._gate.output("user", Output(prompt.text), "the user's message")
        for item in attached:
            self._journal.append(item)
        self._journal.append(replace(message, prompt=prompt.id))
