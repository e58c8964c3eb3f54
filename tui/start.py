"""The way in and out of the TUI. Nothing slow is imported before the first paint."""

from __future__ import annotations

import contextlib
import os
import sys
import termios
from collections.abc import Iterator
from typing import Any

from tui.options import Options
from tui.parting import hold_keys

TEXTUAL_SETTINGS = {
    "ESCDELAY": "40",  # ms in which a lone Esc may still become a longer key; Textual's 100 makes an interrupt lag
    "TEXTUAL_COLOR_SYSTEM": "truecolor",  # Textual keeps what it has drawn, so the driver fits that to each terminal
    "TEXTUAL_FPS": "250",  # a key waits for the next frame, and a stream asks for only 20 a second anyway
}
SWITCH_S = 0.0005  # a key takes the interpreter from a loading thread a dozen times, and Python's 5 ms adds up


def run_tui(options: Options) -> int:
    """The exit code, or WANTS_DEMO. A failure is raised once the terminal is restored and the session closed."""
    with _keys_kept(options.detach) as shell_modes:
        with _textual_environment():
            from tui.app import PlimsollApp
            from tui.theme import DEFAULT, early_settings

        sys.setswitchinterval(SWITCH_S)
        settings = early_settings()
        app = PlimsollApp(options, str(settings.get("theme", DEFAULT)))
        app.desktop.shell_modes = shell_modes
        code = app.run(mouse=settings.get("mouse") is not False)
    code = (app.return_code or 0) if code is None else code
    if app.tether:
        app.tether.end(max(code, 0))
    if last_words := app.last_words():
        with contextlib.suppress(OSError):  # after a hang-up there is no terminal
            print(last_words, flush=True)
    if app.failure:
        raise app.failure
    return code


@contextlib.contextmanager
def _keys_kept(detach: bool) -> Iterator[list[Any] | None]:
    """Keys typed during the launch wait for it. Whatever happens, the terminal's modes come back."""
    if detach:  # they are the shell's
        with open(os.devnull) as nothing:
            os.dup2(nothing.fileno(), 0)
        yield None
        return
    before = hold_keys(0)
    try:
        yield before
    finally:
        with contextlib.suppress(termios.error):
            termios.tcsetattr(0, termios.TCSANOW, before)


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
