"""One conversation in the editor: the frontend of its session."""

import asyncio
import contextlib
import itertools
from collections import deque
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from acp import Client, RequestError, schema

from agent.events import CallOutput, TextDelta, ThinkingDelta
from agent.text import plain
from harness.assembly.launch import Launch, open_session
from harness.events import Answer, Event, Question, Show
from harness.log.entries import TurnEnded
from harness.session.interface import SessionHandle
from plimsoll.acp import updates
from plimsoll.acp.content import read_prompt
from plimsoll.acp.questions import ask_with_checklist, options_of, subject_of
from plimsoll.acp.updates import Transcript, Update

BATCH_S = 0.02  # about one frame; a flood of command output becomes one update in each


class Thread:
    session: SessionHandle

    def __init__(self, client: Client, root: Path) -> None:
        self.id = ""  # the editor's name for it, which outlasts a switch of sessions
        self.interactive = False  # the editor can show no question until it has that name
        self._client = client
        self._transcript = Transcript(root)
        self._outbox: deque[Update] = deque()
        self._state: dict[str, Update] = {"plan": schema.AgentPlanUpdate(session_update="plan", entries=[])}
        self._stale, self._cancelled = True, False
        self._waiting, self._sending = asyncio.Event(), asyncio.Lock()
        self._pump: asyncio.Task[None] | None = None
        self._retired: list[SessionHandle] = []
        self._askers: list[asyncio.Task[Any]] = []
        self._questions = itertools.count(1)

    async def open(self, launch: Launch) -> None:
        self._adopt(await open_session(launch, self))
        self.id, self.interactive = self.session.id, True

    def replay(self) -> None:
        past = [update for entry in self.session.entries for update in self._transcript.replay(entry)]
        self._outbox.extendleft(reversed([*past, *self._transcript.abandon()]))

    def begin_sending(self) -> None:
        self._pump = self._pump or asyncio.create_task(self._keep_sending())

    async def prompt(self, blocks: Sequence[Any]) -> TurnEnded | None:
        session, self._cancelled = self.session, False
        text, attachments = await asyncio.to_thread(read_prompt, blocks, session.checkout.root)
        session.attach(*attachments)
        try:
            ended = None if self._cancelled else await session.run(text)
            ended = await self._sequel() or ended
        except asyncio.CancelledError:
            self.cancel()
            raise
        finally:
            if self._cancelled:
                session.take_back()
            if not session.queue:  # the attachments of a message that was refused go with it
                session.detach(*attachments)
        while self._retired:
            await self._retired.pop().close()
        await self.flush()
        return TurnEnded("interrupted") if self._cancelled else ended

    def cancel(self) -> None:
        self._cancelled = True
        self.session.interrupt()

    async def flush(self) -> None:
        async with self._sending:
            self._waiting.clear()
            if self._stale:
                self._stale, known = False, self._state
                self._state = {update.session_update: update for update in updates.state(self.session)}
                self._outbox += (update for kind, update in self._state.items() if update != known.get(kind))
            with contextlib.suppress(ConnectionError):  # the editor has gone, and we are about to
                while self._outbox:
                    await self._client.session_update(session_id=self.id, update=self._outbox.popleft())

    async def close(self) -> None:
        if self._pump:
            self._pump.cancel()
        for session in (*self._retired, self.session):
            await session.close()
        await self.session.disconnect()

    # The Frontend.

    def emit(self, event: Event) -> None:
        for update in self._transcript.updates(event):
            if isinstance(event, CallOutput) and self._outbox and _is_output_of(self._outbox[-1], event.call_id):
                self._outbox.pop()
            self._outbox.append(update)
        self._stale |= not isinstance(event, TextDelta | ThinkingDelta | CallOutput)
        self._waiting.set()

    async def ask(self, question: Question) -> Answer | None:
        return await (ask_with_checklist(question, self._ask) if question.checklist else self._ask(question))

    async def _ask(self, question: Question) -> Answer | None:
        if question.editable or not question.options:
            self.emit(Show(question.body, f"{question.title} (to edit it, resume this session in a terminal)"))
            return None
        if not question.call_id and not question.agent and (asker := asyncio.current_task()):
            self._askers.append(asker)
        call = None if question.agent else self._transcript.open_calls.get(question.call_id or "")
        call_id = call.tool_call_id if call else f"question-{id(self):x}-{next(self._questions)}"
        subject, key = subject_of(question, call_id, call), None
        if call is None:
            self._outbox.append(
                schema.ToolCallStart(session_update="tool_call", tool_call_id=call_id, title=subject.title or "")
            )
        await self.flush()
        try:
            reply = await self._client.request_permission(
                session_id=self.id, tool_call=subject, options=options_of(question)
            )
            key = getattr(reply.outcome, "option_id", None)
        except (RequestError, ConnectionError, ValueError) as error:
            self.emit(Show(f"The editor gave no answer: {plain(str(error))}", level="warning"))
        finally:
            if call:  # the dialog has replaced its title and content
                self._outbox.append(updates.progress(call_id, status="in_progress", title=call.title, content=[]))
            else:
                self._outbox.append(updates.progress(call_id, status="completed"))
            self._waiting.set()
        return next((Answer(option.key) for option in question.options if option.key == key), None)

    def switch(self, session: SessionHandle) -> None:
        self._retired.append(self.session)
        self._adopt(session)
        self.emit(Show(f"This thread is now session {session.id}. To come back to it later, load that session."))

    async def _sequel(self) -> TurnEnded | None:
        """A turn may end in a question, such as whether to run its plan. What follows belongs to the same prompt."""
        ended = None
        while True:
            await asyncio.sleep(0)  # lets a task that the turn's end has started ask
            if askers := [task for task in self._askers if not task.done()]:
                await asyncio.wait(askers)
            elif self.session.busy:
                ended = await self.session.wait()
            else:
                self._askers.clear()
                return ended

    def _adopt(self, session: SessionHandle) -> None:
        self.session = session
        self._outbox.append(updates.commands(session))
        self._waiting.set()

    async def _keep_sending(self) -> None:
        while await self._waiting.wait():
            await self.flush()
            await asyncio.sleep(BATCH_S)


def _is_output_of(update: Update, call_id: str) -> bool:
    return isinstance(update, schema.ToolCallProgress) and update.tool_call_id == call_id and update.status is None
