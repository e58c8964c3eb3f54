"""The way in and out of the TUI. Nothing slow is imported before the first paint."""

from __future__ import annotations

import contextlib
import os
import sys
import termios
from collections.abc import Iterator
from typing import Any

from tui.options import Options

TEXTUAL_SETTINGS = {
    "ESCDELAY": "40",  # ms in which a lone Esc may still become a longer key; Textual's 100 makes an interrupt lag
    "TEXTUAL_FPS": "250",  # a key waits for the next frame, and a stream asks for only 20 a second anyway
}
SWITCH_S = 0.0005  # a key takes the interpreter from a loading thread a dozen times, and Python's 5 ms adds up


def run_tui(options: Options) -> int:
    """The exit code, or WANTS_DEMO. A failure is raised once the terminal is restored and the session closed."""
    with _keys_kept() as shell_modes:
        with _textual_environment():
            from agent.text import plain
            from tui.app import PlimsollApp
            from tui.theme import DEFAULT, early_settings

        sys.setswitchinterval(SWITCH_S)
        settings = early_settings()
        app = PlimsollApp(options, str(settings.get("theme", DEFAULT)))
        app.desktop.shell_modes = shell_modes
        code = app.run(mouse=settings.get("mouse") is not False)
    unsent = plain("\n\n".join(filter(None, [*app.main.early, app.main.prompt.message])))
    parts = (app.link.farewell() if app.link else "", unsent and f"Not sent:\n{unsent}")
    if last_words := "\n\n".join(filter(None, parts)):
        with contextlib.suppress(OSError):  # after a hang-up there is no terminal
            print(last_words, flush=True)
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
    """Textual reads these as it is imported. The commands that we run must not inherit them."""
    ours = {name: value for name, value in TEXTUAL_SETTINGS.items() if name not in os.environ}
    os.environ.update(ours)
    try:
        yield
    finally:
        for name in ours:
            del os.environ[name]
