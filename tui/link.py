"""The TUI as a session sees it. Importing this brings in the harness, so it is done after the first paint."""

import asyncio
import gc
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Literal

from harness.cost.quotes import resume_quote
from harness.errors import UserError
from harness.events import Answer, Draft, Event, Idle, Question, Show, TurnBegan
from harness.log.entries import Rewind
from harness.routing.endpoints import NoProvider, choose
from harness.session.launch import Launch, open_session
from harness.session.session import Session
from tools.spool import mask
from tui import commands
from tui.dialogs.question import QuestionDialog
from tui.dialogs.setup import set_up
from tui.farewell import farewell
from tui.keys import Keymap
from tui.lines import Line
from tui.meters.dashboard import Dashboard
from tui.meters.tiers import TierChooser
from tui.options import WANTS_DEMO, Options
from tui.prompt.completion import Completer
from tui.theme import chosen_theme
from tui.transcript.feed import Feed
from tui.view import View

PROMPT_ANSWER_S = 2  # a question this soon after a command is that command's
LONG_TURN_S = 10  # after a shorter turn the user is still looking


class Link:
    interactive = True

    def __init__(self, view: View, options: Options, leave: Callable[[int], None]) -> None:
        self._view, self._options, self._leave = view, options, leave
        self._launch = Launch(options.root, options.flags, options.resume, options.fork, options.clock)
        self.session: Session | None = None
        self.dashboard: Dashboard | None = None
        self.ready = False  # it takes messages
        self._feed: Feed | None = None
        self._tiers: TierChooser | None = None
        self._followed: Event | None = None
        self._unplaced: list[Event] = []
        self._closing: set[asyncio.Task[None]] = set()
        self._commanded_at = self._turn_began = 0.0

    # What a session calls.

    def emit(self, event: Event) -> None:
        """The shown session's events come by `_follow`. Of one that is opening or closing, only its words matter."""
        if isinstance(event, Show | Draft) and event is not self._followed:
            self._unplaced.append(event)
            asyncio.get_running_loop().call_soon(self._place)

    async def ask(self, question: Question) -> Answer | None:
        view = self._view
        expected = self._just_commanded and not (question.call_id or question.agent or view.dialogs)
        if not expected:
            self._alert(question.title)
        answer = await view.show(QuestionDialog(question, view, expected=expected))
        self._commanded_at = time.monotonic() if expected else 0.0  # a command may have a second question
        return answer

    def switch(self, session: Session) -> None:
        if old := self.session:
            old.seams.listeners.remove(self._follow)
            self._view.prompt.give_back(self.take_back())
            self._closing.add(task := asyncio.create_task(old.close()))
            task.add_done_callback(self._closing.discard)
        self._attach(session)

    # What the screen calls.

    @property
    def busy(self) -> bool:
        return bool(self.session and self.session.turns.busy)

    @property
    def waiting(self) -> bool:
        return bool(self.session and self.session.inbox.queue)

    def submit(self, text: str, *, after_turn: bool = False) -> None:
        assert self.session
        self.session.submit(text, after_turn=after_turn)
        self._commanded_at = time.monotonic() if text.startswith("/") else 0.0

    def send(self, text: str, *, after_turn: bool = False) -> None:
        """Submit what the user typed, and remember it."""
        assert self.session
        self.submit(text, after_turn=after_turn)
        self._view.prompt.history.add(mask(text.encode(errors="replace"), self.session.journal.secrets()).decode())

    def interrupt(self) -> None:
        if self.session:
            self.session.interrupt()

    def take_back(self) -> list[str]:
        return self.session.inbox.take_back() if self.session else []

    def next_tier(self) -> None:
        if self._tiers and self.session and not self.session.history.pin:
            self._tiers.select_next()

    def choice_lines(self, width: int) -> list[Line]:
        if not (self._tiers and self.session) or self.session.history.pin or self.busy:
            return []
        return self._tiers.draw(self._view.keys, width, self._view.prompt.editor.text)

    async def start(self) -> None:
        view, options = self._view, self._options
        session = await open_session(self._launch, self, options.connections)
        self._attach(session)
        while problem := _missing_provider(session):
            if options.pick or (outcome := await set_up(view, session.settings)) is None:
                session.emit(Show(f"{problem} /login offers the choices again.", level="warning"))
                break
            if outcome == "demo":
                return self._leave(WANTS_DEMO)
            session = await self._reconnect(session, outcome)
        self.ready = True
        early, view.early = view.early, []
        if options.pick:
            self.submit("/resume")
        for number, text in enumerate(early):
            try:
                if options.pick:
                    raise UserError("Your message waits in the prompt.")
                self.send(text)
            except UserError as error:
                view.flash(str(error), "warn")
                view.prompt.give_back(early[number:])
                break
        if options.director:
            session.spawn(options.director(session))
        return None

    async def close(self) -> None:
        self.ready = False  # waiting messages now stay in the log, for the next resume
        try:
            await asyncio.gather(*self._closing, *([self.session.close()] if self.session else []))
        finally:
            if self.session:
                await self.session.connections.close()

    def farewell(self) -> str:
        return farewell(self.session, resumable=not self._options.director) if self.session else ""

    @property
    def _just_commanded(self) -> bool:
        return self._commanded_at > max(self._view.last_input, time.monotonic() - PROMPT_ANSWER_S)

    async def _log_in(self, argument: str) -> None:
        assert self.session
        if self._options.director:
            raise UserError("The demo needs no key. Leave it, and run `plimsoll`.")
        if self.busy:
            raise UserError("A turn is running. Wait, or interrupt it, before you change a key.")
        outcome = await set_up(self._view, self.session.settings, asked_for=True)
        if outcome == "demo":
            self._leave(WANTS_DEMO)
        elif outcome:
            await self._reconnect(self.session, outcome)

    async def _reconnect(self, session: Session, stored: Literal["key", "server"]) -> Session:
        """A new key serves the session as it is. A new server is another model, and so another session."""
        if stored == "key" and session.history.pin:
            await session.connections.close()
            return session
        flags = self._launch.flags
        kept = flags if stored == "key" else {name: flags[name] for name in flags.keys() - {"model", "tier"}}
        fresh = await open_session(replace(self._launch, flags=kept, resume=None), self)
        await session.connections.close()
        self.switch(fresh)
        return fresh

    def _attach(self, session: Session) -> None:
        view, first = self._view, self.session is None
        self.session, self._feed = session, Feed(session.history)
        self.dashboard, self._tiers = Dashboard(session, self._feed), TierChooser(session)
        session.seams.listeners.append(self._follow)
        commands.install(view, session, lambda: self._leave(0), self._log_in)
        view.transcript.blocks, view.transcript.top = self._feed.blocks, None
        view.prompt.complete = Completer(session, self._files_listed)
        view.prompt.refresh_menu()
        self._place()
        if first:
            self._apply_settings(session)
        if not session.turns.busy:
            view.prompt.give_back(self.take_back())
        if session.history.pin and (quote := resume_quote(session)):
            session.emit(Show(quote))
        gc.freeze()  # what exists now lasts, and looking through it would be felt as a pause
        gc.enable()
        view.redraw_in(0)
        asyncio.get_running_loop().call_later(0.01, self._preload, session)

    def _preload(self, session: Session) -> None:
        try:
            pin = session.history.pin
            session.connections.preload(pin.model.ref if pin else choose(session.settings)[0])
        except UserError:
            return  # the first message reports it
        self._refresh_tiers()

    def _refresh_tiers(self) -> None:
        if self._tiers and self.session and not self.session.history.pin:
            self._view.spawn(self._tiers.refresh())

    def _apply_settings(self, session: Session) -> None:
        view = self._view
        view.keys = Keymap(session.settings.keys)
        for action in view.keys.unknown:
            session.emit(Show(f"`keys.{action}` is no action. docs/tui.md lists them.", level="warning"))
        try:
            if (theme := chosen_theme(session.settings.theme)).name != view.theme.name:
                view.theme = theme
        except UserError as error:
            session.emit(Show(str(error), level="warning"))

    def _files_listed(self) -> None:
        self._view.prompt.refresh_menu()
        self._view.redraw_in(0)

    def _place(self) -> None:
        while self.session and self._unplaced:
            self._follow(self._unplaced.pop(0))

    def _follow(self, event: Event) -> None:
        assert self._feed and self.dashboard
        view = self._view
        self._feed.apply(event)
        self.dashboard.apply(event)
        match event:
            case TurnBegan():
                self._turn_began = time.monotonic()
            case Idle():
                self._on_idle()
            case Rewind():
                view.transcript.to_end()
            case Draft():
                view.prompt.give_back([event.text])
            case Show():
                self._refresh_tiers()
                if self._just_commanded and view.transcript.top is None and not self.busy:
                    view.transcript.top = (len(self._feed.blocks) - 1, 0)  # a long answer is read from its start
        self._followed = event
        view.redraw_soon()

    def _on_idle(self) -> None:
        if self.ready:  # whatever still waits was left by a turn that stopped short
            try:
                self._view.prompt.give_back(self.take_back())
            except UserError as error:  # the log cannot be written, so the messages stay in sight, waiting
                self._view.flash(str(error), "bad")
        self._refresh_tiers()
        if self._view.desktop.focused is False or time.monotonic() - self._turn_began > LONG_TURN_S:
            self._alert("The turn has ended")

    def _alert(self, text: str) -> None:
        if self.session and self.ready:
            self._view.desktop.alert(self.session.settings.notify, text)


def _missing_provider(session: Session) -> str | None:
    try:
        if not session.history.pin:
            choose(session.settings)
    except NoProvider as error:
        return str(error)
    except UserError as error:
        session.emit(Show(str(error), level="error"))
    return None
