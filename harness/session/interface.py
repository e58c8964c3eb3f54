"""All that the TUI, print mode and an editor may do with a session: verbs in; events, questions and views out."""

import asyncio
from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from pathlib import Path
from typing import Protocol

from agent.serialize import encodable
from harness.changes.diffs import (
    AGENTS_SCOPES,
    SCOPE_USAGE,
    SCOPES,
    ChangeScope,
    FileDiff,
    counts_of,
    first_with_changes,
    scope_named,
)
from harness.cost.quotes import RewriteQuote
from harness.cost.timeline import TimelineStep, timeline
from harness.cost.track_record import TRACK_COLUMNS, TrackRecord
from harness.errors import UserError
from harness.events import Listener
from harness.importing.finding import ForeignSession, foreign_sessions
from harness.log.entries import Entry, Item, Prompt, Rewrite, Stored
from harness.project import Checkout
from harness.repo.presence import open_sessions
from harness.requests.tiers import Offer, current_model, offers, select_model
from harness.secrets.masker import without_keys
from harness.session.commands import Command
from harness.session.failures import explain
from harness.session.inbox import Pending
from harness.session.listing import follow_files
from harness.session.meters import JobRow, Meters, read_meters
from harness.session.saved import SavedSession, SavedSessions, describe, list_sessions, open_and_latest, title_of
from harness.session.seams import Loaded
from harness.session.session import Launcher, Session
from harness.session.takeover import offer_import
from harness.settings.schema import MODES, Mode, Settings
from harness.window.inspector import WindowRow, quote_drop, toggle_pin, window_rows
from harness.window.transcript import item_text, last_answer
from tools.own_shell import Attendant

__all__ = [
    "AGENTS_SCOPES",
    "MODES",
    "SCOPES",
    "SCOPE_USAGE",
    "TRACK_COLUMNS",
    "ChangeScope",
    "Checkout",
    "Command",
    "FileDiff",
    "ForeignSession",
    "Frontend",
    "JobRow",
    "Loaded",
    "Offer",
    "Pending",
    "SavedSession",
    "SessionHandle",
    "TimelineStep",
    "TrackRecord",
    "WindowRow",
    "counts_of",
    "first_with_changes",
    "item_text",
    "last_answer",
    "list_sessions",
    "open_and_latest",
    "open_sessions",
    "scope_named",
]  # fmt: skip


class Frontend(Listener, Protocol):
    def switch(self, session: "SessionHandle") -> None:
        """Show this session from now on, and close the present one in a task of your own."""


class SessionHandle:
    def __init__(self, session: Session, launcher: Launcher) -> None:
        self._session, self._launcher, self._history = session, launcher, session.history
        self.id, self.checkout, self.clock = session.id, session.checkout, session.clock
        self.commands = session.commands  # a front end may add its own
        self.subscribers = session.events.subscribers  # they get this session's events, and no other's
        self.saved = SavedSessions(session.project, session.journal)

        self.submit, self.run, self.interrupt = session.submit, session.run, session.interrupt
        self.send = session.turns.prompt  # a message, even if it begins with / or !
        self.wait, self.take_back = session.turns.wait, session.inbox.take_back
        self.emit, self.notice, self.spawn = session.emit, session.notice, session.spawn
        self.new_spool, self.stored_file = session.store.new_spool, session.store.file
        self.job_output, self.stop_job = session.jobs.output, session.jobs.stop_for_user
        self.send_to_background = session.jobs.send_to_background
        self.close = session.close
        self.disconnect = session.connections.close  # the next request connects again, with the keys as they are then

    # Verbs.

    def attach(self, *attachments: Pending) -> None:
        """They go in ahead of the next message."""
        self._session.inbox.notes += attachments

    def detach(self, *attachments: Pending) -> None:
        notes = self._session.inbox.notes
        notes[:] = [note for note in notes if note not in attachments]

    def attend_commands(self, attendant: Attendant) -> None:
        self._session.seams.attend = attendant

    def check_model(self) -> str:
        """The pinned model, or the one that the first message will pin. Raises UserError if there is none."""
        return current_model(self.settings, self._history.pin)[0]

    def preload(self) -> None:
        """Start loading what the first request needs."""
        self._session.connections.connect(self.check_model())

    def select_model(self, tier_or_model: str) -> None:
        select_model(self._session.choices, tier_or_model)

    def toggle_pin(self, item: int) -> None:
        toggle_pin(self._session.journal, item)

    def drop(self, items: Collection[int]) -> Rewrite:
        if self.busy:
            raise UserError("Items can be dropped between turns. Wait, or interrupt with Esc.")
        return self._session.rewriter.drop(items)

    async def revert(self, change: FileDiff, text: str | None = None) -> None:
        """Take back a file's changes, or as many of them as leave `text`."""
        if self.busy or not self._session.changes:
            raise UserError("Changes can be reverted between turns. Wait, or interrupt with Esc.")
        await self._session.changes.revert(change, text)

    async def resume(self, id: str, *, fork: bool = False) -> None:
        if self.busy:
            raise UserError("A turn is running. Wait, or interrupt it, before you leave this session.")
        self._launcher.switch(await self._launcher.open({}, resume=id, fork=fork))

    def stop(self) -> None:
        """Interrupt the turn, and the subagents in the background too."""
        for each in (self._session, *self._session.subagents.values()):
            each.interrupt()

    def explain(self, error: BaseException) -> str:
        """A fault as one line, with its traceback kept beside the log."""
        return explain(error, self._session.journal)

    async def before_exit(self) -> bool:
        """Settle what leaving would leave open, such as a worktree. False if the user would rather stay."""
        for seam in self._session.seams.before_exit:
            if not await seam():
                return False
        return True

    async def take_over(self, path: Path) -> None:
        """Import another agent's log, show its cost in a question, and go on in it if the user agrees."""
        if id := await offer_import(self._session, path):
            await self.resume(id)

    # Views.

    def loaded(self) -> list[Loaded]:
        return [part for seam in self._session.seams.loaded for part in seam()]

    @property
    def busy(self) -> bool:
        return self._session.turns.busy

    @property
    def working(self) -> bool:
        """Busy, or with a subagent that is."""
        return self.busy or self._session.subagents_busy

    @property
    def title(self) -> str:
        return title_of(self._history)

    def summary(self) -> SavedSession:
        return describe(self._session.folder, self._history)

    @property
    def left_running(self) -> bool:
        """Whether a job, or a daemon that a command started, is still there."""
        return self._session.jobs.any_left()

    @property
    def pinned(self) -> bool:
        return self._history.pin is not None

    @property
    def on_disk(self) -> bool:
        return self._session.journal.saved

    @property
    def settings(self) -> Settings:
        return self._session.settings

    @property
    def modes(self) -> Sequence[Mode]:
        return self._session.modes

    @property
    def queue(self) -> Sequence[Prompt]:
        return self._session.inbox.queue

    @property
    def entries(self) -> Sequence[Entry]:
        """The conversation as it stands, without what a rewind took out."""
        return self._history.branch.entries

    @property
    def stored(self) -> Mapping[str, Stored]:
        return self._session.store.values

    @property
    def scale(self) -> float:
        """Multiply an item's `tokens` or `saved` by this."""
        return self._history.scale

    def as_typed(self, message: Item) -> str:
        prompt = self._history.prompts.get(message.prompt)
        return prompt.text if prompt else message.message.text

    def masked(self, text: str) -> str:
        return without_keys(encodable(text).encode(), self._session.journal.secrets()).decode()

    def meters(self) -> Meters:
        return read_meters(self._session)

    def subagent(self, name: str) -> "SessionHandle":
        return SessionHandle(self._session.subagents[name], self._launcher)

    def next_message_quote(self) -> str:
        return self._session.sender.quotes.next_message() if self._history.branch.items and self.pinned else ""

    def drop_quote(self, items: Collection[int]) -> RewriteQuote:
        return quote_drop(self._session.window, self._session.sender.quotes, items)

    async def window_rows(self) -> list[WindowRow]:
        return await window_rows(self._session.window, self._session.sender.model.price) if self.pinned else []

    async def timeline(self) -> list[TimelineStep]:
        return await asyncio.to_thread(timeline, list(self._history.entries))

    async def changes(self, scope: ChangeScope) -> list[FileDiff]:
        return await self._session.changes.files(scope) if self._session.changes else []

    async def describe_changes(self, scope: ChangeScope) -> str:
        return await self._session.changes.describe(scope) if self._session.changes else ""

    def follow_files(self) -> AsyncIterator[bytes]:
        return follow_files(self.checkout)

    async def foreign_sessions(self) -> list[ForeignSession]:
        return await asyncio.to_thread(foreign_sessions, self.checkout)

    async def offers(self) -> list[Offer]:
        return await offers(self.settings, self._history.pin, self._session.connections)
