"""How the TUI was asked to start."""

from __future__ import annotations

import time
from collections.abc import Callable, Coroutine
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from harness.routing.connections import Connections
    from harness.session.session import Session

WANTS_DEMO = -1  # in place of an exit code: the user chose the demo on the first screen


class Options(NamedTuple):
    prompt: str
    flags: dict[str, Any]
    root: Path
    resume: str | None = None  # an id, or "" for this workspace's latest session
    fork: bool = False
    pick: bool = False  # open the resume picker
    connections: Connections | None = None
    banner: str = ""
    director: Callable[[Session], Coroutine[Any, Any, None]] | None = None  # started once the session is open
    clock: Callable[[], float] = time.time
