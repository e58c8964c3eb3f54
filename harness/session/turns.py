"""Runs one turn after another, and ends each with a valid history however it stops."""

from __future__ import annotations

import asyncio
from collections.abc import Coroutine
from typing import TYPE_CHECKING, Any

from agent.events import TextDelta
from agent.loop import run_turn
from agent.messages import Message, Text
from agent.text import encodable
from harness.context.gate import make_item
from harness.context.prefix import make_pin
from harness.context.rewrite import NO_RESULT, is_sound, rewrite
from harness.errors import TurnStopped, UserError
from harness.events import Event, Idle, ReplyDropped, TurnBegan
from harness.log.entries import Item, Prompt, TurnEnded
from harness.log.file import LogError
from harness.log.tokens import message_tokens
from harness.routing.endpoints import choose
from harness.session.commands import Command
from harness.session.failures import explain

if TYPE_CHECKING:
    from harness.session.session import Session


class Turns:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._task: asyncio.Task[None] | None = None
        self._interrupted = False
        self._due = False  # a turn should follow even with no message in the queue
        self._streamed: list[str] = []
        self.last: TurnEnded | None = None
        session.seams.listeners.append(self._follow_stream)

    @property
    def busy(self) -> bool:
        return self._task is not None

    def prompt(self, text: str, *, after_turn: bool = False) -> None:
        if not text.strip():
            raise UserError("The message is empty.")
        self._session.append(Prompt(text, after_turn and self.busy))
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

    async def make_ready(self) -> None:
        """Pin the model if that is still to do, and close whatever a crash left open."""
        session = self._session
        if session.history.pin is None:
            ref, tier = choose(session.settings)
            model = (await session.connections.open(ref)).model
            if session.history.pin:  # a command that runs beside the turn was quicker, and has done all this
                return
            session.append(make_pin(session, model, tier))
        for call in list(session.history.branch.unanswered.values()):
            session.append(make_item("output", NO_RESULT, call.id, is_error=True))
        damage = session.journal.damaged_lines
        is_new = damage and session.history.latest("damage", list[int]) != damage
        if is_new or not is_sound(session.history):  # a fork or a rewind brings back the holes that damage left
            rewrite(session, "repair", session.history.branch.items, detail="the log has damaged lines")
            session.record("damage", damage)

    def _start(self, first: Coroutine[Any, Any, None] | None) -> None:
        def finished(task: asyncio.Task[None]) -> None:
            if first:
                first.close()
            self._task, self._interrupted = None, False
            if not task.cancelled() and (error := task.exception()):
                self.last, self._due = TurnEnded("failed", explain(error, self._session.journal)), False
                self._session.emit(self.last)
            if self._due:
                self._start(None)
            else:
                self._session.emit(Idle())

        self._task = asyncio.create_task(self._drive(first))
        self._task.add_done_callback(finished)
        self._session.emit(TurnBegan())

    async def _drive(self, first: Coroutine[Any, Any, None] | None) -> None:
        session = self._session
        if first:
            await session.reporting(first)
        while not self._interrupted and (session.history.queue or (self._due and session.inbox.notes)):
            self._due = False
            self.last = await self._turn()
            if self.last.outcome != "done":
                break  # a report that came in meanwhile must not start a turn past the limit that stopped this one
        self._due &= self._interrupted

    async def _turn(self) -> TurnEnded:
        session = self._session
        try:
            await self.make_ready()
            session.conversation.begin_turn()
            session.inbox.begin_turn()
            for seam in session.seams.before_turn:
                await seam()
            await run_turn(session.conversation, session.sender, session.executor, session.emit)
            ended = TurnEnded("done")
        except asyncio.CancelledError:
            ended = TurnEnded("interrupted")
        except TurnStopped as stop:
            ended = TurnEnded(stop.outcome, encodable(str(stop)))
        except Exception as error:
            ended = TurnEnded("failed", explain(error, session.journal))
        return await self._end(ended)

    async def _end(self, ended: TurnEnded) -> TurnEnded:
        session = self._session
        try:
            if (said := "".join(self._streamed)).strip() and ended.outcome == "interrupted":
                message = Message("assistant", (Text(encodable(said)),))
                session.append(Item("reply", message, message_tokens(message)))
                session.note("The user interrupted that reply.")
            session.emit(ReplyDropped())
            for seam in session.seams.after_turn:
                await session.reporting(seam())
        except asyncio.CancelledError:
            pass  # the turn is over either way
        except LogError as error:
            ended = TurnEnded("failed", str(error))
        try:
            return session.append(ended)
        except LogError as error:
            ended = TurnEnded("failed", str(error))
            session.emit(ended)
            return ended

    def _follow_stream(self, event: Event) -> None:
        if isinstance(event, TextDelta):
            self._streamed.append(event.text)
        elif isinstance(event, Item | ReplyDropped):
            self._streamed.clear()
