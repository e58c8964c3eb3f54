"""Textual's driver, for a terminal that may go away, stall, or be replaced by another."""

import contextlib
import functools
import io
import os
import re
from base64 import b64encode
from typing import Any, Literal

from rich.color import Color, ColorSystem
from rich.console import Console
from textual.drivers.linux_driver import LinuxDriver

from agent.text import one_line

ProgramState = Literal["idle", "working", "blocked", "done", "error"]  # the words of OSC 7501
SIGNS: dict[ProgramState, str] = {"idle": "", "working": "◐ ", "blocked": "▲ ", "done": "✓ ", "error": "✗ "}
SAVE_TITLE, RESTORE_TITLE, CLEAR_STATE = "\x1b[22;2t", "\x1b[23;2t", "\x1b]7501;state=clear\x1b\\"
STYLE, COLOUR = re.compile(r"\x1b\[[\d;]+m"), re.compile(r"\b([34])8;(?:5;(\d+)|2;(\d+;\d+;\d+))")
DRAIN_S = 2  # a terminal that takes no output for this long is behind a dead connection, and is left as it is


class TerminalDriver(LinuxDriver):
    """While there is no terminal, it draws and reads nothing."""

    _state = ""
    _colours = ColorSystem.TRUECOLOR
    _file: io.TextIOWrapper

    def announce(self, state: ProgramState, title: str, message: str, *, permission: bool) -> None:
        """In the window's title, and by the program status protocol."""
        kind = f":kind={'permission' if permission else 'question'}" if state == "blocked" else ""
        title, message = one_line(title, 60), b64encode(one_line(message or title, 200).encode()).decode()
        window = f"\x1b]2;{SIGNS[state]}{title}{' · ' if title else ''}Plimsoll\x1b\\"
        if (sequence := f"{window}\x1b]7501;state={state}{kind}:app=plimsoll:msg={message}\x1b\\") != self._state:
            self._state = sequence
            self.write(sequence)

    def write(self, data: str) -> None:
        if self._writer_thread:
            self._writer_thread.write(_fitted(data, self._colours))

    def start_application_mode(self) -> None:
        if self._writer_thread or not os.isatty(0):
            return
        self._file = io.TextIOWrapper(io.BufferedWriter(_Output(os.dup(2), "w"), 1 << 16), "utf-8", "replace")
        self.input_tty = True
        self._colours = Console(force_terminal=True)._color_system or ColorSystem.STANDARD
        self._in_band_window_resize = self._mouse_pixels = False  # this terminal is asked anew
        super().start_application_mode()  # type: ignore[no-untyped-call]
        if writer := self._writer_thread:
            writer._queue.maxsize = 0  # or a stalled terminal would hold up the work
        self.write(SAVE_TITLE + self._state)

    def stop_application_mode(self) -> None:
        if self._writer_thread:
            self.write(CLEAR_STATE + "\x1b]2;\x1b\\" + RESTORE_TITLE)  # blank, where the title cannot be restored
            super().stop_application_mode()

    def close(self) -> None:
        writer, self._writer_thread = self._writer_thread, None
        if writer:
            writer._queue.put(None)
            writer.join(DRAIN_S)
            if not writer.is_alive():
                self._file.close()  # or ssh would wait for it

    def run_input_thread(self) -> None:
        with contextlib.suppress(OSError):  # the hang-up comes as a signal too
            super().run_input_thread()


def _fitted(output: str, colours: ColorSystem) -> str:
    """With the nearest colours that the terminal has."""
    if colours == ColorSystem.TRUECOLOR:
        return output
    return STYLE.sub(lambda style: _fitted_style(style[0], colours), output)


@functools.lru_cache(4096)
def _fitted_style(style: str, colours: ColorSystem) -> str:
    def nearest(found: re.Match[str]) -> str:
        layer, number, rgb = found.groups()
        colour = Color.from_rgb(*map(int, rgb.split(";"))) if rgb else Color.from_ansi(int(number))
        return ";".join(colour.downgrade(colours).get_ansi_codes(foreground=layer == "3"))

    return COLOUR.sub(nearest, style)


class _Output(io.FileIO):
    """It stays with the terminal that it began on, and takes text in silence once that has gone."""

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError:
            return len(data)
