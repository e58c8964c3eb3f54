"""How the TUI was asked to start."""

from __future__ import annotations

from collections.abc import Callable, Coroutine, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    import socket

    from harness.session.interface import SessionHandle

WANTS_DEMO = -1  # in place of an exit code: the user chose the demo on the first screen


class Options(NamedTuple):
    prompt: str
    flags: dict[str, Any]
    root: Path
    resume: str | None = None  # an id, or "" for this workspace's latest session
    fork: bool = False
    pick: bool = False  # open the resume picker
    board: bool = False  # open the board, and no session
    detach: bool = False  # send the prompt, and return to the shell
    line: socket.socket | None = None  # to the process that the shell waits for; without one there is no detaching
    banner: str = ""
    director: Callable[[SessionHandle], Coroutine[Any, Any, None]] | None = None  # started once the session is open
    launch: Mapping[str, Any] = {}  # more fields of `Launch`, whose module loads only after the first paint
