"""The TUI as a session sees it. Importing this brings in the harness, so it is done after the first paint."""

import asyncio
import time
from collections.abc import Callable, Sequence

from agent.text import one_line
from harness.assembly.launch import Launch, open_session
from harness.errors import UserError
from harness.events import Answer, Draft, Event, Idle, MetersChanged, Question, Show, TurnBegan, Waiting
from harness.log.entries import Rewind, TurnEnded
from harness.session.interface import Command, SessionHandle
from tui.asking import Asking
from tui.commands import ScreenCommands
from tui.conversation import ConversationScreen
from tui.dialogs.agents import tell_of_background
from tui.dialogs.jobs import may_end_jobs
from tui.farewell import farewell
from tui.keys import Keymap
from tui.login import Login
from tui.meters.dashboard import Dashboard
from tui.meters.tiers import TierChooser
from tui.options import WANTS_DEMO, Options
from tui.overview import Overview
from tui.prompt.completion import Completer
from tui.prompt.history import PromptHistory
from tui.prompt.vim import Vim
from tui.theme import chosen_theme
from tui.transcript.feed import Feed

LONG_TURN_S = 10  # after a shorter turn the user is still looking


class Link:
    interactive = True

    def __init__(
        self,
        screen: ConversationScreen,
        options: Options,
        commands: Sequence[Command],
        done: Callable[["Link", int], None],
    ) -> None:
        """`done` is called with an exit code once the user has left this session."""
        self.screen, self._view, self._options = screen, screen.app, options
        self._commands, self._done = commands, done
        self._launch = Launch(options.root, options.flags, options.resume, options.fork, **options.launch)
        self.session: SessionHandle | None = None
        self.ready = False  # it takes messages
        self.unseen: TurnEnded | None = None  # how the latest turn ended, until the user has been here
        self.warnings: list[str] = []  # of the opening, for a caller who sees no screen
        self.asking, self._login = Asking(screen, self._alert, self.interrupt), Login(screen, self._launch, self)
        self._feed: Feed | None = None
        self._interrupted = False
        self._leaving: asyncio.Task[None] | None = None
        self._followed: Event | None = None
        self._unplaced: list[Event] = []
        self._closing: set[asyncio.Task[None]] = set()
        self._turn_began = 0.0

    # What a session calls.

    def emit(self, event: Event) -> None:
        """The shown session's events come by `_follow`. Of one that is opening or closing, only its words matter."""
        if isinstance(event, Waiting) and not self.session:
            self.screen.awaited = event.reason
            self._view.redraw_soon()
        elif isinstance(event, Show | Draft) and event is not self._followed:
            self._unplaced.append(event)
            asyncio.get_running_loop().call_soon(self._place)

    async def ask(self, question: Question) -> Answer | None:
        if self._options.detach and not self.session:  # there is no session yet to attach to
            self.warnings.append(f"Not asked, since nobody is there: {question.title}\n  {question.reason}")
            return None
        return await self.asking.ask(question)

    def switch(self, session: SessionHandle) -> None:
        if old := self.session:
            old.subscribers.remove(self._follow)
            self.screen.prompt.give_back(self.take_back())
            self._closing.add(task := asyncio.create_task(old.close()))
            task.add_done_callback(self._closing.discard)
        self._attach(session)

    # What the board calls.

    @property
    def id(self) -> str:
        return self.session.id if self.session else f"opening-{id(self)}"

    @property
    def in_sight(self) -> bool:
        return self.screen in self._view.screen_stack

    @property
    def question(self) -> Question | None:
        return self.asking.question

    def answer(self, question: Question, answer: Answer) -> None:
        self.asking.answer(question, answer)

    def stop(self) -> None:
        if self.session:
            self.session.stop()
        self.asking.dismiss()

    def come_into_sight(self) -> None:
        """A key that was meant for the board must not answer a question here."""
        self.unseen, self._view.last_input = None, time.monotonic()
        self.asking.rest()

    def last_words(self) -> str:
        session = self.session
        return f"Closed: {session.title}\n  plimsoll --resume {session.id}" if session and session.on_disk else ""

    # What the screen calls.

    @property
    def busy(self) -> bool:
        return bool(self.session and self.session.busy)

    @property
    def waiting(self) -> bool:
        return bool(self.session and self.session.queue)

    def submit(self, text: str, *, after_turn: bool = False) -> None:
        assert self.session
        self.session.submit(text, after_turn=after_turn)
        self.asking.expect(text.startswith("/"))

    def send(self, text: str, *, after_turn: bool = False) -> None:
        """Submit what the user typed, and remember it."""
        assert self.session
        self.submit(text, after_turn=after_turn)
        self.screen.prompt.sent.add(masked := self.session.masked(text))
        if self._feed:
            self._feed.echo(masked)

    def interrupt(self) -> None:
        if self.session:
            self.session.interrupt()
            self._interrupted = True

    def take_back(self) -> list[str]:
        return self.session.take_back() if self.session else []

    async def start(self) -> None:
        view, options = self._view, self._options
        session = await open_session(self._launch, self)
        self._attach(session)
        if options.detach:
            session.check_model()
        if (connected := await self._login.if_needed(session, offer=not options.pick)) is None:
            return self._done(self, WANTS_DEMO)
        self.ready = True
        early, self.screen.early = self.screen.early, []
        if options.pick:
            self.submit("/resume")
        for number, text in enumerate(early):
            try:
                if options.pick:
                    raise UserError("Your message waits in the prompt.")
                self.send(text)
            except UserError as error:
                if options.detach:
                    raise
                view.flash(str(error), "warn")
                self.screen.prompt.give_back(early[number:])
                break
        if options.director:
            connected.spawn(options.director(connected))
        return None

    async def close(self) -> None:
        self.ready = False  # waiting messages now stay in the log, for the next resume
        if self.session and self.screen.unsent.strip():  # nobody may be there to see it go
            self.screen.prompt.sent.add(self.session.masked(self.screen.unsent))
        try:
            await asyncio.gather(*self._closing, *([self.session.close()] if self.session else []))
        finally:
            if self.session:
                await self.session.disconnect()

    def farewell(self) -> str:
        if not (self.session and self._feed):
            return ""
        return farewell(self.session, self._feed.blocks, self._view.size.width, resumable=not self._options.director)

    def leave(self) -> None:
        """Asked again while it is still at it, it leaves at once."""
        if self.session and not (self._leaving and not self._leaving.done()):
            self._leaving = self._view.spawn(self._leave(self.session))
        else:
            self._done(self, 0)

    async def _leave(self, session: SessionHandle) -> None:
        if not await may_end_jobs(session):
            return
        ready, self.ready = self.ready, False  # waiting messages now stay in the log, for the next resume
        try:
            session.interrupt()
            await session.wait()
            self.asking.expect()
            if await session.before_exit():
                self._done(self, 0)
                ready = False
        finally:
            self.ready = ready

    def tell_what_goes_on(self) -> None:
        if self.session:
            tell_of_background(self._view, self.session)

    async def _exit(self, argument: str) -> None:
        self.leave()

    async def _log_in(self, argument: str) -> None:
        assert self.session
        if self._options.director:
            raise UserError("The demo needs no key. Leave it, and run `plimsoll`.")
        if await self._login.again(self.session) is None:
            self._done(self, WANTS_DEMO)

    def _attach(self, session: SessionHandle) -> None:
        view, screen, first = self._view, self.screen, self.session is None
        self.session, self._feed = session, Feed(session)
        dashboard = Dashboard(session, self._feed)
        screen.show(session, dashboard, self._feed.blocks)
        if not session.pinned:
            screen.invite(Overview(session), TierChooser(session))
        session.subscribers.append(self._follow)
        ScreenCommands(screen, session, self._feed).install(self._log_in, self._exit)
        for command in self._commands:
            session.commands.add(command)
        screen.prompt.sent = PromptHistory(session.checkout.project.folder)
        screen.prompt.complete = Completer(session, screen.prompt.refresh_menu)
        screen.prompt.refresh_menu()
        self._place()
        if first:
            self._apply_settings(session)
        if not session.busy:
            self.screen.prompt.give_back(self.take_back())
        if quote := session.next_message_quote():
            session.emit(Show(quote))
        view.redraw_in(0)
        asyncio.get_running_loop().call_later(0.01, self._preload, session)

    def _preload(self, session: SessionHandle) -> None:
        try:
            session.preload()
        except UserError:
            return  # the first message reports it
        self._refresh_tiers()

    def _refresh_tiers(self) -> None:
        if self.screen.tiers and self.session and not self.session.pinned:
            self._view.spawn(self.screen.tiers.reload())

    def _apply_settings(self, session: SessionHandle) -> None:
        view = self._view
        self.screen.prompt.vim = Vim(self.screen.prompt) if session.settings.vim else None
        view.use_keys(Keymap(session.settings.keys))
        for action in view.keymap.unknown:
            session.emit(Show(f"`keys.{action}` is no action. docs/tui.md lists them.", level="warning"))
        try:
            if (theme := chosen_theme(session.settings.theme)).name != view.colours.name:
                view.use_theme(theme)
        except UserError as error:
            session.emit(Show(str(error), level="warning"))

    def _place(self) -> None:
        while self.session and self._unplaced:
            self._follow(self._unplaced.pop(0))

    def _follow(self, event: Event) -> None:
        assert self._feed and self.screen.dashboard
        self._feed.apply(event)
        self.screen.dashboard.apply(event)
        match event:
            case TurnBegan():
                self._turn_began, self.unseen = time.monotonic(), None
            case TurnEnded():
                self.unseen = None if event.outcome == "interrupted" else event
            case Idle():
                self._on_idle()
            case Rewind():
                self.screen.transcript.to_end()
            case Draft():
                self.screen.prompt.give_back([event.text])
            case Show():
                self.warnings += [event.text] if event.level != "info" and not self.ready else []
                self._refresh_tiers()
                if self.asking.just_commanded and self.screen.transcript.top is None and not self.busy:
                    self.screen.transcript.top = (len(self._feed.blocks) - 1, 0)  # a long answer is read from its top
        self._followed = event
        if isinstance(event, TurnBegan | Idle | MetersChanged) or self.in_sight:  # the badge follows no others
            self._view.redraw_soon()

    def _on_idle(self) -> None:
        if self.ready:  # whatever still waits was left by a turn that stopped short
            try:
                self.screen.prompt.give_back(self.take_back())
            except UserError as error:  # the log cannot be written, so the messages stay in sight, waiting
                self._view.flash(str(error), "bad")
        if self._interrupted:
            self._interrupted = False
            self.tell_what_goes_on()
        self._refresh_tiers()
        if self._view.desktop.focused is False or time.monotonic() - self._turn_began > LONG_TURN_S:
            self._alert("The turn has ended")

    def _alert(self, text: str) -> None:
        if self.session and self.ready:
            self._view.desktop.alert(self.session.settings.notify, f"{text} ({one_line(self.session.title, 40)})")
