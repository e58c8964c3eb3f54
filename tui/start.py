"""The way in and out of the TUI. Nothing slow is imported before the first paint."""

from __future__ import annotations

import contextlib
import os
import sys
import termios
import time
from collections.abc import Callable, Coroutine, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tui.options import WANTS_DEMO, Options

if TYPE_CHECKING:
    from harness.routing.connections import Connections
    from harness.session.session import Session

__all__ = ["WANTS_DEMO", "run_tui"]

ESCAPE_MS = "40"  # how long a lone Esc may still become a longer key; Textual's 100 makes an interrupt lag
SWITCH_S = 0.0005  # a key takes the interpreter from a loading thread a dozen times, and Python's 5 ms adds up


def run_tui(
    prompt: str,
    flags: dict[str, Any],
    *,
    resume: str | None = None,
    fork: bool = False,
    pick: bool = False,
    root: Path | None = None,
    connections: Connections | None = None,
    banner: str = "",
    director: Callable[[Session], Coroutine[Any, Any, None]] | None = None,
    clock: Callable[[], float] = time.time,
) -> int:
    """The exit code, or WANTS_DEMO. A failure is raised once the terminal is restored and the session closed."""
    options = Options(
        prompt, flags, (root or Path.cwd()).resolve(), resume, fork, pick, connections, banner, director, clock
    )
    with _keys_kept() as shell_modes:
        with _textual_environment():
            from agent.text import plain
            from tui.app import PlimsollApp
            from tui.theme import DEFAULT, early_settings

        sys.setswitchinterval(SWITCH_S)
        settings = early_settings()
        app = PlimsollApp(options, str(settings.get("theme", DEFAULT)))
        app.view.desktop.shell_modes = shell_modes
        code = app.run(mouse=settings.get("mouse") is not False)
    view = app.view
    unsent = "\n\n".join(filter(None, [*view.early, view.prompt.text]))
    parts = (view.link.farewell() if view.link else "", unsent and f"Not sent:\n{unsent}")
    if last_words := "\n\n".join(filter(None, parts)):
        with contextlib.suppress(OSError):  # after a hang-up there is no terminal
            print(plain(last_words), flush=True)
    if app.failure:
        raise app.failure
    return (app.return_code or 0) if code is None else code


@contextlib.contextmanager
def _keys_kept() -> Iterator[list[Any]]:
    """Keys typed during the launch wait unechoed and unaltered. Whatever happens, the terminal's modes come back."""
    terminal = sys.stdin.fileno()
    before, waiting = termios.tcgetattr(terminal), termios.tcgetattr(terminal)
    waiting[0] &= ~termios.ICRNL
    waiting[3] &= ~(termios.ECHO | termios.ICANON)
    termios.tcsetattr(terminal, termios.TCSANOW, waiting)
    try:
        yield before
    finally:
        with contextlib.suppress(termios.error):
            termios.tcsetattr(terminal, termios.TCSANOW, before)


@contextlib.contextmanager
def _textual_environment() -> Iterator[None]:
    """Textual reads this as it is imported. The commands that we run must not inherit it."""
    ours = "ESCDELAY" not in os.environ
    os.environ.setdefault("ESCDELAY", ESCAPE_MS)
    try:
        yield
    finally:
        if ours:
            del os.environ["ESCDELAY"]
