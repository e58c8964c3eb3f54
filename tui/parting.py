"""How a process takes a terminal, and lets go of it and of the process that the shell is waiting for."""

import contextlib
import json
import os
import socket
import sys
import termios
from typing import Any, NamedTuple


class Parting(NamedTuple):
    """The last word to the process that the shell waits for."""

    code: int = 0
    say: str = ""
    attach: str = ""  # a session to go on to
    command: str = ""  # to run in it
    suspend: bool = False  # first

    def send(self, line: socket.socket) -> None:
        """The code comes first, for a reader that needs no more."""
        more = f" {json.dumps(self)}" if self.say or self.attach else ""
        with contextlib.suppress(OSError):
            line.sendall(f"{self.code}{more}\n".encode())


def parting_in(said: str) -> Parting | None:
    code, _, more = said.strip().partition(" ")
    return Parting(*json.loads(more)) if more else Parting(int(code)) if code else None


def let_go(line: socket.socket, parting: Parting) -> None:
    with contextlib.suppress(PermissionError):  # it has done so before
        os.setsid()
    with contextlib.suppress(OSError):
        sys.stderr.flush()
    with open(os.devnull, "r+b") as nothing:
        take_streams(nothing.fileno())
    with line:
        parting.send(line)


def take_streams(file: int) -> None:
    for stream in (0, 1, 2):
        os.dup2(file, stream)


def hold_keys(terminal: int) -> list[Any]:
    """Keys wait unechoed and unaltered until the driver reads them. Returns the modes as they were."""
    before, waiting = termios.tcgetattr(terminal), termios.tcgetattr(terminal)
    waiting[0] &= ~termios.ICRNL
    waiting[3] &= ~(termios.ECHO | termios.ICANON)
    termios.tcsetattr(terminal, termios.TCSANOW, waiting)
    return before
