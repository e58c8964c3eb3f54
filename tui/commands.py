"""The commands that belong to the screen. They join the session's own registry, so there is one menu."""

from collections.abc import Callable, Coroutine
from functools import partial
from typing import Any

from agent.figures import counted
from harness.assembly.setup import save_user_setting
from harness.errors import UserError
from harness.events import Show
from harness.log.entries import Item
from harness.session.interface import SCOPE_USAGE, Command, SessionHandle
from tui.conversation import ConversationScreen
from tui.dialogs.agents import watch
from tui.dialogs.help import help_pager
from tui.dialogs.inspector import inspect
from tui.dialogs.jobs import follow_job
from tui.dialogs.meters import MetersPage
from tui.dialogs.pager import Pager, file_blocks, text_blocks
from tui.dialogs.picker import Picker
from tui.dialogs.resume import resume
from tui.dialogs.search import FindBar
from tui.dialogs.themes import choose_theme
from tui.lending import attend
from tui.prompt.vim import Vim
from tui.review.browser import open_review
from tui.transcript.feed import Feed
from tui.transcript.markdown import code_blocks

Run = Callable[[str], Coroutine[Any, Any, None]]


class ScreenCommands:
    def __init__(self, screen: ConversationScreen, session: SessionHandle, feed: Feed) -> None:
        self._screen, self._view, self._session, self._feed = screen, screen.app, session, feed
        self._plain_jobs = session.commands.parse("/jobs")  # the session's own, which `install` replaces

    def install(self, log_in: Run, leave: Run) -> None:
        view, session = self._view, self._session
        session.attend_commands(partial(attend, self._screen))
        for command in (
            Command("context", "See the window over time; inspect, pin or drop what is in it", self.context),
            Command("diff", "Review changed files: read, revert and comment", self.diff, usage=SCOPE_USAGE),
            Command("jobs", "Follow or stop a background command", self.jobs, usage="[[stop] N]"),
            Command("resume", "Go on with a saved session", lambda id: resume(session, id), usage="[ID]"),
            Command("theme", "Choose the colours", lambda name: choose_theme(view, name), ("themes",), "[NAME]"),
            Command("watch", "Watch or stop a subagent", lambda name: watch(view, session, name), usage="[NAME]"),
            Command("copy", "Copy the last answer, the Nth last, or a code block", self.copy, usage="[N|code]"),
            Command("answer", "Page through the last answer, or the Nth last", self.answer, usage="[N]"),
            Command("open", "Page through a stored output", self.open, usage="[POINTER]"),
            Command("meters", "Show or hide the side panel", self.meters),
            Command("vim", "Turn vim's keys in the prompt on or off", self.vim),
            Command("find", "Search the transcript", self.find, usage="[TEXT]"),
            Command("login", "Store or replace a key, or name a server", log_in),
            Command("help", "List keys and commands", self.help, ("?",)),
            Command("exit", "Close this session; it is saved", leave, ("quit",)),
        ):
            session.commands.add(command)

    async def context(self, argument: str) -> None:
        if (step := await inspect(self._session)) and (block := self._feed.steps.get(step.item)):
            self._screen.transcript.go_to(block)

    async def diff(self, scope: str) -> None:
        """Comments that are not sent wait in the prompt."""
        browser, send = await open_review(self._session, scope), None
        try:
            send = await browser.show()
        finally:
            if not send and browser.message:
                self._screen.prompt.give_back([browser.message])
        if send:
            self._session.send(browser.message)
            self._screen.transcript.to_end()

    async def jobs(self, argument: str) -> None:
        if argument.lower().startswith("stop") and self._plain_jobs:
            await self._plain_jobs[0].run(argument)
        else:
            await follow_job(self._view, self._session, argument)

    async def copy(self, argument: str) -> None:
        if argument.lower() != "code":
            return self._view.copy(self._answer(argument))
        if not (blocks := next(filter(None, map(code_blocks, self._answers())), None)):
            raise UserError("No answer has a code block yet.")
        picker = Picker("Copy code", blocks, lambda code: (code, counted(code.count("\n") + 1, "line")))
        if code := blocks[0] if len(blocks) == 1 else await picker.show():
            self._view.copy(code)
        return None

    async def answer(self, argument: str) -> None:
        await Pager("Answer", text_blocks(self._answer(argument))).show()

    async def open(self, pointer: str) -> None:
        session = self._session
        values = list(session.stored.values())[::-1]
        if pointer:
            if (value := session.stored.get(f"out:{pointer.removeprefix('out:')}")) is None:
                raise UserError(f"There is no stored output {pointer}. /open lists them.")
        else:
            value = await Picker("Stored outputs", values, lambda value: (value.label, value.origin)).show()
        if value:
            await Pager(f"{value.pointer}: {value.origin}", file_blocks(session.stored_file(value.pointer))).show()

    async def meters(self, argument: str) -> None:
        screen = self._screen
        if not (self._session.pinned and screen.dashboard):
            raise UserError("The meters start with the first message.")
        if screen.panel_fits:
            screen.wants_panel = not screen.wants_panel
            self._view.redraw_in(0)
        else:
            await MetersPage(screen.dashboard).show()

    async def vim(self, argument: str) -> None:
        prompt = self._screen.prompt
        prompt.vim = None if prompt.vim else Vim(prompt)
        save_user_setting("vim", bool(prompt.vim))
        self._session.emit(Show(f"Vim's keys are {'on: Esc leaves insert mode' if prompt.vim else 'off'}."))

    async def find(self, text: str) -> None:
        await FindBar(self._screen.transcript, -1, text).show()

    async def help(self, argument: str) -> None:
        await help_pager(self._view.keymap, self._session.commands).show()

    def _answers(self) -> list[str]:
        """Newest first."""
        items = (entry for entry in reversed(self._session.entries) if isinstance(entry, Item))
        return [item.message.text for item in items if item.source == "reply" and item.message.text.strip()]

    def _answer(self, argument: str) -> str:
        texts = self._answers()
        back = int(argument) if argument.isdecimal() else 0 if argument else 1
        if not 0 < back <= len(texts):
            raise UserError(f"Give a number from 1 to {len(texts)}." if texts else "There is no answer yet.")
        return texts[back - 1]
