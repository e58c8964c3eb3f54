"""The tie between this process and a terminal. It can be cut, and made again with another terminal."""

import asyncio
import contextlib
import os
import signal
import socket
from collections.abc import Callable, Mapping
from typing import Any

from tui.driver import TerminalDriver
from tui.parting import Parting, let_go, take_streams
from tui.view import View


class Tether:
    def __init__(self, view: View, line: socket.socket, hung_up: Callable[[], None]) -> None:
        """At the other end of the line is the process that the shell waits for."""
        self._view, self._hung_up = view, hung_up
        self._line: socket.socket | None = line
        self._adopted = False
        asyncio.get_running_loop().add_reader(line, self._hear, line)

    def release(self, parting: Parting) -> None:
        """The terminal goes back to its shell, and the work goes on."""
        if not (line := self._line):
            return
        loop, desktop, self._line = asyncio.get_running_loop(), self._view.desktop, None
        loop.remove_reader(line)
        desktop.loan.close()
        for number in (signal.SIGHUP, signal.SIGTSTP):  # from here on only the line speaks for a terminal
            loop.add_signal_handler(number, lambda: None)
        self._driver.suspend_application_mode()
        desktop.leave()
        let_go(line, parting)

    def adopt(self, line: socket.socket, terminal: int, modes: list[Any], variables: Mapping[str, str | None]) -> None:
        view = self._view
        self.release(Parting(say="Its sessions have moved to another terminal."))
        for name, value in variables.items():
            os.environ.pop(name, None) if value is None else os.environ.update({name: value})
        take_streams(terminal)
        self._line, self._adopted = line, True
        asyncio.get_running_loop().add_reader(line, self._hear, line)
        view.desktop.arrive(modes)
        self._driver.resume_application_mode()
        view.screen.refresh(layout=True)
        view.redraw_in(0)

    @property
    def adopted(self) -> bool:
        """Whether the terminal is one that `plimsoll attach` lends."""
        return self._adopted and self._line is not None

    def end(self, code: int) -> None:
        """The line stays open until the process ends, so that its last words are shown."""
        if self._line and self._adopted:  # the first is the keeper's
            Parting(code).send(self._line)
            self._line.detach()

    @property
    def _driver(self) -> TerminalDriver:
        assert isinstance(self._view._driver, TerminalDriver)
        return self._view._driver

    def _hear(self, line: socket.socket) -> None:
        with contextlib.suppress(OSError):
            if line.recv(1024):
                return signal.raise_signal(signal.SIGWINCH)
        asyncio.get_running_loop().remove_reader(line)
        return self._hung_up()
