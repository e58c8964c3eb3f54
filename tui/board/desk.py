"""Ties the open sessions to the board, to other processes and to the terminal."""

import asyncio
import os
import socket
import time
from pathlib import Path

from harness.errors import UserError
from harness.session.interface import Command, open_sessions
from tui import wire
from tui.board import signals
from tui.board.holder import Holder
from tui.board.page import Board
from tui.board.rows import Row, state_of
from tui.board.survey import Survey, reachable
from tui.dialogs.question import confirm
from tui.driver import TerminalDriver
from tui.input import MainScreen
from tui.lines import Line
from tui.options import Options
from tui.parting import Parting, hold_keys
from tui.sessions import OpenSessions
from tui.tether import Tether
from tui.view import View

LOOK_S = 2  # for questions in other processes, and for whether a detached one has anything left to do
ONE_TASKS = ("until", "until_rounds", "ladder")  # flags that a task started from the board does not inherit


class Desk:
    def __init__(self, view: View, options: Options, tether: Tether | None) -> None:
        self._view, self._options, self._tether = view, options, tether
        commands = (
            Command("sessions", "Show the board of sessions, or go to one", self._sessions, ("board",), "[ID]"),
            Command("detach", "Return to the shell, and leave the work running", self._detach),
        )
        self.sessions = OpenSessions(view, commands, outlived=options.board)
        self.sessions.emptied = self.show_board
        self._holder = Holder(view, self.sessions)
        self._survey = Survey(self.sessions, self._holder, options.root)
        self._asking_elsewhere = 0

    async def begin(self, screen: MainScreen) -> None:
        view, options = self._view, self._options
        view.spawn(self._keep_watch())
        if self._tether:
            view.spawn(self._holder.serve(self._attach))
        if options.board:
            return self.show_board()
        link = await self.sessions.begin(screen, options)
        if options.detach and self._tether:
            self._tether.release(Parting(say="\n".join([*link.warnings, self._way_back()])))
        return None

    def show_board(self) -> None:
        async def show() -> None:
            in_sight = next((link.id for link in self.sessions.links if link.in_sight), "")
            await Board(self._survey, self._go_to, self._start, self._clock, in_sight).show()
            if not (self.sessions.links or self._view.current_mode != self._view.DEFAULT_MODE):
                self._view.exit(0)

        if not isinstance(self._view.screen, Board):
            self._view.spawn(show())

    def badge(self, width: int) -> list[Line]:
        others = [link for link in self.sessions.links if not link.in_sight]
        return signals.badge(others, self._asking_elsewhere, self._view.keymap.label("board"), width)

    def announce(self) -> None:
        if isinstance(driver := self._view._driver, TerminalDriver):
            signals.announce(self.sessions.links, driver)

    def outlive_terminal(self) -> bool:
        """Detach, if the terminal that has closed is not the one that they began in, or the user wants that."""
        wishes = (link.session.settings.on_hangup for link in self.sessions.links if link.session)
        if not (self._tether and self._holder.socket):
            return False
        if not (self._tether.adopted or self._options.detach or "detach" in wishes):
            return False
        self._tether.release(Parting())
        return True

    def suspend(self) -> None:
        """An attached terminal's shell can stop only the process that it started, so the work goes on meanwhile."""
        if self._tether and self._tether.adopted and self.sessions.links:
            self._tether.release(Parting(attach=self.sessions.links[0].id, suspend=True))
        else:
            self._view.desktop.suspend()

    async def _sessions(self, name: str) -> None:
        if not name:
            return self.show_board()
        await self._survey.look()
        if len(found := [row for row in self._survey.rows() if name in row.id]) != 1:
            raise UserError(f"{len(found) or 'No'} sessions on the board match {name!r}.")
        return await self._go_to(reachable(found[0]))

    async def _detach(self, argument: str) -> None:
        if not (self._tether and self._holder.socket):
            raise UserError("This run cannot be detached.")
        self._tether.release(Parting(say=self._way_back()))

    def _way_back(self) -> str:
        sessions = (link.session for link in self.sessions.links if link.session and link.session.on_disk)
        return "\n".join(f"Detached: {each.title}\n  plimsoll attach {each.id}" for each in sessions)

    async def _go_to(self, row: Row, command: str = "") -> None:
        if self.sessions.find(row.id):
            self._bring(row.id, command)
        elif row.holder and self._tether:
            why = "That terminal returns to its shell, and all its sessions come here."
            if row.where == "detached" or await confirm("It is open in another terminal", "Bring it here", why):
                self._tether.release(Parting(attach=row.id, command=command))
                self.sessions.close_pages()
        else:
            root = self._survey.checkout.root if row.summary.project == self._survey.project else Path(row.summary.root)
            if not root.is_dir():
                raise UserError(f"{root} is gone. In its repository, run: plimsoll --resume {row.id}")
            await self._add(Options(command, {}, root, row.id))

    def _bring(self, id: str, command: str) -> None:
        if link := self.sessions.find(id):
            self.sessions.show(link)
            if command:
                link.submit(command)

    async def _start(self, in_worktree: bool) -> None:
        flags = {name: value for name, value in self._options.flags.items() if name not in ONE_TASKS}
        await self._add(Options("", flags, self._survey.checkout.root), "" if in_worktree else None)

    async def _add(self, options: Options, worktree: str | None = None) -> None:
        if self._options.director:
            raise UserError("The demo has one session. Leave it, and run `plimsoll`.")
        launch = {**self._options.launch, "worktree": worktree, "beside": True}
        await self.sessions.add(options._replace(launch=launch))

    def _attach(self, line: socket.socket, terminal: int, request: wire.Json) -> None:
        assert self._tether
        if self._view.desktop.editing:
            with line:
                return line.sendall(b"An editor is open in its terminal. Close that first.")
        modes = hold_keys(terminal)
        line.sendall(wire.WELCOME)  # this fails for a caller that has given up, before any terminal is let go
        self._tether.adopt(line, terminal, modes, request["variables"])
        with self._view.reporting():
            self._bring(request["id"], request["command"])
        return None

    def _clock(self) -> float:
        return float(self._options.launch.get("clock", time.time)())

    async def _keep_watch(self) -> None:
        while True:
            await asyncio.sleep(LOOK_S)
            if self._view.desktop.detached:
                if self._is_spent():
                    self._view.exit(0)
                continue
            asking = sum(each.state == "waiting" and each.process != os.getpid() for each in open_sessions())
            if asking != self._asking_elsewhere:
                self._asking_elsewhere = asking
                self._view.redraw_in(0)

    def _is_spent(self) -> bool:
        """Whether a resume from the log would be as good as this process."""
        return all(
            link.session
            and state_of(link) not in ("asks", "running")
            and not link.session.left_running
            and (link.session.meters().cost.expires_at or 0) <= self._clock()
            for link in self.sessions.links
        )
