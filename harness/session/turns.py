"""Runs one turn after another, and ends each with a valid history however it stops."""

import asyncio
from collections.abc import Coroutine
from typing import Any

from msgspec.structs import replace

from agent.events import TextDelta
from agent.messages import Message, Text
from harness.errors import TurnStopped, UserError
from harness.events import Event, EventBus, Idle, ReplyDropped, TurnBegan
from harness.log.entries import Item, Prompt, Tally, TurnEnded
from harness.log.file import LogError
from harness.log.journal import Journal
from harness.log.tokens import message_tokens
from harness.session.commands import Command
from harness.session.failures import explain, reporting
from harness.session.inbox import Inbox
from harness.session.seams import Callback, Seams


class Turns:
    def __init__(self, journal: Journal, inbox: Inbox, events: EventBus, seams: Seams, play: Callback) -> None:
        """`play` runs one turn's steps."""
        self._journal, self._inbox, self._events, self._seams, self._play = journal, inbox, events, seams, play
        self._task: asyncio.Task[None] | None = None
        self._interrupted = False
        self._due = False  # a turn should follow even with no message in the queue
        self._streamed: list[str] = []
        self.last: TurnEnded | None = None
        self.tally: Tally | None = None  # an `after_turn` seam may leave one for the turn's last entry
        events.subscribers.append(self._follow_stream)

    @property
    def busy(self) -> bool:
        return self._task is not None

    @property
    def _has_news(self) -> bool:
        """A note, or a fresh window that has yet to be answered."""
        items = self._journal.history.branch.items
        return bool(self._inbox.notes or (items and items[-1].source == "user"))

    def prompt(self, text: str, *, after_turn: bool = False) -> None:
        if not text.strip():
            raise UserError("The message is empty.")
        self._journal.append(Prompt(text, after_turn and self.busy))
        if not self.busy or self._interrupted:
            self.wake()

    def wake(self) -> None:
        """Have the model go on from what is in the inbox, now or as soon as the session is free."""
        self._due = True
        if not self.busy:
            self._start(None)

    def occupy(self, command: Command, argument: str) -> None:
        if self.busy:
            raise UserError(f"/{command.name} needs the session to itself. Wait, or interrupt with Esc.")
        self._start(command.run(argument))

    def interrupt(self) -> None:
        self._due = False
        if self._task and not self._interrupted:  # a second cancel would cut the clean-up short
            self._interrupted = True
            self._task.cancel()

    async def wait(self) -> TurnEnded | None:
        while self._task:
            await asyncio.wait([self._task])
        return self.last

    def _start(self, first: Coroutine[Any, Any, None] | None) -> None:
        def finished(task: asyncio.Task[None]) -> None:
            if first:
                first.close()
            self._task, self._interrupted = None, False
            if not task.cancelled() and (error := task.exception()):
                self.last, self._due = TurnEnded("failed", explain(error, self._journal)), False
                self._events.emit(self.last)
            if self._due:
                self._start(None)
            else:
                self._events.emit(Idle())

        self._task = asyncio.create_task(self._drive(first))
        self._task.add_done_callback(finished)
        self._events.emit(TurnBegan())

    async def _drive(self, first: Coroutine[Any, Any, None] | None) -> None:
        if first:
            await reporting(first, self._journal, self._events)
        while not self._interrupted and (self._journal.history.queue or (self._due and self._has_news)):
            self._due = False
            self.last = await self._turn()
            if self.last.outcome != "done":
                break  # a report that came in meanwhile must not start a turn past the limit that stopped this one
        self._due &= self._interrupted

    async def _turn(self) -> TurnEnded:
        try:
            await self._play()
            ended = TurnEnded("done")
        except asyncio.CancelledError:
            ended = TurnEnded("interrupted")
        except TurnStopped as stop:
            ended = TurnEnded(stop.outcome, str(stop))
        except Exception as error:
            ended = TurnEnded("failed", explain(error, self._journal))
        return await self._end(ended)

    async def _end(self, ended: TurnEnded) -> TurnEnded:
        try:
            if (said := "".join(self._streamed)).strip() and ended.outcome == "interrupted":
                message = Message("assistant", (Text(said),))
                self._journal.append(Item("reply", message, message_tokens(message)))
                self._inbox.note("The user interrupted that reply.")
            self._events.emit(ReplyDropped())
            for seam in self._seams.after_turn:
                await reporting(seam(), self._journal, self._events)
        except asyncio.CancelledError:
            pass  # the turn is over either way
        except LogError as error:
            ended = TurnEnded("failed", str(error))
        tally, self.tally = self.tally, None
        try:
            return self._journal.append(replace(ended, tally=tally))
        except LogError as error:
            ended = TurnEnded("failed", str(error))
            self._events.emit(ended)
            return ended

    def _follow_stream(self, event: Event) -> None:
        if isinstance(event, TextDelta):
            self._streamed.append(event.text)
        elif isinstance(event, Item | ReplyDropped):
            self._streamed.clear()
