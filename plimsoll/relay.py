"""Lends this terminal to the process that holds a session.

The holder gets a pseudo-terminal, and this process copies the bytes each way. So the holder's editors and commands have
a terminal of their own, and nothing of the user's terminal stays with it afterwards.
"""

import contextlib
import fcntl
import os
import select
import signal
import socket
import sys
import termios
import tty
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from agent.figures import counted
from agent.text import plain
from harness.errors import UserError
from tui import wire
from tui.parting import Parting, parting_in

CHUNK = 1 << 16
KILLED = 128 + signal.SIGKILL
# They say what the terminal can do, and where the user's clipboard and keys now are.
VARIABLES = (
    "TERM", "COLORTERM", "TERM_PROGRAM", "TMUX", "TMUX_PANE",
    "DISPLAY", "XAUTHORITY", "WAYLAND_DISPLAY", "SSH_AUTH_SOCK",
)  # fmt: skip
# Turns off the keyboard protocol, the mouse, focus and size reports, bracketed paste and the alternate screen.
RESET = "\x1b[<u\x1b[?1000;1003;1004;1006;1015;1016;2004;2048;1049l\x1b[?7;25h"


def follow(parting: Parting) -> int:
    """Go from holder to holder, until one has no next. Returns the exit code."""
    with contextlib.suppress(OSError):  # after a hang-up there is no terminal
        try:
            while parting.attach:
                if parting.suspend:
                    os.killpg(0, signal.SIGTSTP)
                parting = _visit(parting)
        except UserError as error:
            parting = Parting(1, f"plimsoll: {error}")
        if said := parting.say or _reminder():
            print(plain(said), flush=True)
    return parting.code


def held_sessions() -> dict[str, tuple[Path, wire.Json]]:
    """Each one's holder and row of the board, by id."""

    def rows_of(holder: Path) -> list[wire.Json]:
        with contextlib.suppress(UserError):
            return list(wire.call(holder, {"verb": "rows"})["rows"])
        return []

    with ThreadPoolExecutor() as threads:
        found = zip(holders := wire.holders(), threads.map(rows_of, holders), strict=True)
        return {row["summary"]["id"]: (holder, row) for holder, rows in found for row in rows}


def _reminder() -> str:
    """Going from one process's session to another's leaves the first detached."""
    count = sum(row["where"] == "detached" for _, row in held_sessions().values())
    return f"{counted(count, 'session')} still detached: plimsoll board" if count else ""


def _visit(wish: Parting) -> Parting:
    if not (held := held_sessions().get(wish.attach)):  # it went idle and cold meanwhile
        raise UserError(f"Session {wish.attach} is no longer running. To go on: plimsoll attach {wish.attach}")
    ours, theirs = os.openpty()
    with open(ours, "r+b", buffering=0) as terminal:
        termios.tcsetattr(theirs, termios.TCSANOW, termios.tcgetattr(0))
        _copy_size(ours)
        variables = {name: os.environ.get(name) for name in VARIABLES}
        request = {"verb": "attach", "id": wish.attach, "command": wish.command, "variables": variables}
        with open(theirs, "rb"):
            line = wire.connect(held[0], request, theirs)
        line.settimeout(None)
        if (reply := _read(line.fileno(), 1)) != wire.WELCOME:
            why = (reply + _read(line.fileno())).decode() or "It has just ended."
            raise UserError(f"{why} To go on: plimsoll attach {wish.attach}")
        with line, _raw(line, ours), ThreadPoolExecutor(1) as screen:
            parting = parting_in(_copy(line, ours, screen).decode())
            terminal.close()  # now, though the screen may be stalled: the holder's next terminal takes its place
    if parting is None:
        sys.stdout.write(RESET)
    return parting or Parting(KILLED, f"Its process was killed. To go on from the log: plimsoll attach {wish.attach}")


def _copy(line: socket.socket, terminal: int, screen: ThreadPoolExecutor) -> bytes:
    """Returns the holder's last word. Output queues here, so that a stalled connection never holds the work up."""
    os.set_blocking(terminal, False)
    sources, keys, said = [0, terminal, line.fileno()], b"", b""
    while line.fileno() in sources:
        readable, writable, _ = select.select(sources, [terminal] if keys else [], [])
        if writable:
            with contextlib.suppress(OSError):
                keys = keys[os.write(terminal, keys) :]
        for source in readable:
            if not (data := _read(source)):
                sources.remove(source)
                _hang_up(line) if source == 0 else None
            elif source == terminal:
                screen.submit(_show, data)
            elif source == 0:
                keys += data
            else:
                said += data
    while data := _read(terminal):
        screen.submit(_show, data)
    return said


@contextlib.contextmanager
def _raw(line: socket.socket, terminal: int) -> Iterator[None]:
    def resized(*ignored: object) -> None:
        with contextlib.suppress(OSError):
            _copy_size(terminal)
            line.send(b".")

    modes = termios.tcgetattr(0)
    tty.setraw(0, termios.TCSANOW)
    handlers = {signal.SIGWINCH: signal.signal(signal.SIGWINCH, resized)}
    for number in (signal.SIGHUP, signal.SIGTERM):
        handlers[number] = signal.signal(number, lambda *ignored: _hang_up(line))
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        with contextlib.suppress(termios.error):
            termios.tcsetattr(0, termios.TCSANOW, modes)


def _hang_up(line: socket.socket) -> None:
    with contextlib.suppress(OSError):
        line.shutdown(socket.SHUT_WR)


def _copy_size(terminal: int) -> None:
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, fcntl.ioctl(0, termios.TIOCGWINSZ, bytes(8)))


def _read(source: int, most: int = CHUNK) -> bytes:
    try:
        return os.read(source, most)
    except OSError:
        return b""


def _show(data: bytes) -> None:
    while data:
        data = data[os.write(1, data) :]
