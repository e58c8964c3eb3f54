"""The commands that belong to the screen. They join the session's own registry, so there is one menu."""

from __future__ import annotations

from collections.abc import Callable, Coroutine
from typing import TYPE_CHECKING, Any

from harness.errors import UserError
from harness.session.interface import Command, SessionHandle
from tui.dialogs.agents import watch
from tui.dialogs.help import help_pager
from tui.dialogs.inspector import inspect
from tui.dialogs.meters import MetersPage
from tui.dialogs.pager import Pager, file_blocks
from tui.dialogs.picker import Picker
from tui.dialogs.resume import resume
from tui.dialogs.search import FindBar
from tui.dialogs.themes import choose_theme
from tui.farewell import answers

if TYPE_CHECKING:
    from tui.view import View


class ScreenCommands:
    def __init__(self, view: View, session: SessionHandle, leave: Callable[[], None]) -> None:
        self._view, self._session, self._leave = view, session, leave

    async def copy(self, argument: str) -> None:
        texts = answers(self._session)
        back = int(argument) if argument.isdecimal() else 0 if argument else 1
        if not 0 < back <= len(texts):
            raise UserError(f"Give a number from 1 to {len(texts)}." if texts else "There is no answer to copy yet.")
        self._view.flash(await self._view.desktop.copy(texts[back - 1]))

    async def open(self, pointer: str) -> None:
        view, session = self._view, self._session
        values = list(session.stored.values())[::-1]
        if pointer:
            if (value := session.stored.get(f"out:{pointer.removeprefix('out:')}")) is None:
                raise UserError(f"There is no stored output {pointer}. /open lists them.")
        else:
            value = await view.show(Picker("Stored outputs", values, lambda value: (value.label, value.origin)))
        if value:
            await view.show(
                Pager(view, f"{value.pointer}: {value.origin}", file_blocks(session.stored_file(value.pointer)))
            )

    async def meters(self, argument: str) -> None:
        view = self._view
        if not self._session.pinned:
            raise UserError("The meters start with the first message.")
        if view.panel_fits:
            view.wants_panel = not view.wants_panel
            view.redraw_in(0)
        else:
            await view.show(MetersPage(view))

    async def find(self, text: str) -> None:
        await self._view.show(FindBar(self._view, self._view.transcript, -1, text))

    async def help(self, argument: str) -> None:
        await self._view.show(help_pager(self._view, self._session.commands))

    async def exit(self, argument: str) -> None:
        self._leave()


def install(
    view: View, session: SessionHandle, leave: Callable[[], None], log_in: Callable[[str], Coroutine[Any, Any, None]]
) -> None:
    own = ScreenCommands(view, session, leave)
    for command in (
        Command("context", "Inspect, pin or drop what is in the window", lambda _: inspect(view, session)),
        Command("resume", "Go on with a saved session", lambda id: resume(view, session, id), ("sessions",), "[ID]"),
        Command("theme", "Choose the colours", lambda name: choose_theme(view, name), ("themes",), "[NAME]"),
        Command("watch", "Watch or stop a subagent", lambda name: watch(view, session, name), usage="[NAME]"),
        Command("copy", "Copy the last answer, or the Nth last, as Markdown", own.copy, usage="[N]"),
        Command("open", "Page through a stored output", own.open, usage="[POINTER]"),
        Command("meters", "Show or hide the side panel", own.meters),
        Command("find", "Search the transcript", own.find, usage="[TEXT]"),
        Command("login", "Store or replace a key, or name a server", log_in),
        Command("help", "List keys and commands", own.help, ("?",)),
        Command("exit", "Leave; the session is saved", own.exit, ("quit",)),
    ):
        session.commands.add(command)
