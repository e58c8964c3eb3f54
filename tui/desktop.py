"""What lies outside the screen: the clipboard, the user's editor, the shell and the bell."""

import asyncio
import contextlib
import fcntl
import os
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import termios
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from textual.app import App

from agent.figures import counted
from agent.text import one_line
from harness.errors import UserError
from harness.paths import cache_dir, private_dir

# Each with the variable that shows that it has something to talk to.
COPIERS = (
    ("WAYLAND_DISPLAY", ("wl-copy",)),
    ("DISPLAY", ("xclip", "-selection", "clipboard")),
    ("DISPLAY", ("xsel", "--clipboard", "--input")),
    ("HOME", ("pbcopy",)),
    ("WSL_DISTRO_NAME", ("clip.exe",)),
    ("TMUX", ("tmux", "load-buffer", "-w", "-")),
)
NOTIFIERS = (
    ("notify-send",),
    ("osascript", "-e", "on run argv", "-e", "display notification (item 1 of argv)", "-e", "end run"),
)
COPY_S = 3
# Editors that do not take a line as vi, emacs, nano and most others do.
LINE_FORMS = {
    **dict.fromkeys(("code", "codium", "cursor"), "--goto {file}:{line}"),
    **dict.fromkeys(("subl", "zed", "hx"), "{file}:{line}"),
}


class Desktop:
    def __init__(self, app: App[Any]) -> None:
        self._app = app
        self.shell_modes: list[Any] | None = None  # the terminal's, as they were before the launch
        self.focused: bool | None = None  # None where the terminal does not say
        self.detached = self.editing = False
        self.loan = contextlib.ExitStack()  # closing it takes the terminal back from a command of the user's
        self._last_terminal: tuple[str, int] | None = None  # its name, and when it was made

    def leave(self) -> None:
        """The terminal is about to go back to its shell."""
        self.detached, self.focused, self._last_terminal = True, False, None
        with contextlib.suppress(OSError, termios.error):
            self._last_terminal = os.ttyname(1), os.fstat(1).st_ctime_ns
            if self.shell_modes:
                termios.tcsetattr(0, termios.TCSANOW, self.shell_modes)

    def arrive(self, shell_modes: list[Any]) -> None:
        self.detached, self.focused, self.shell_modes = False, None, shell_modes

    async def copy(self, text: str) -> str:
        """Returns what happened. A terminal never confirms OSC 52, so that alone is not called a copy."""
        self._app.copy_to_clipboard(text)
        size = counted(len(text), "character")
        if tool := await asyncio.to_thread(_copy_natively, text):
            return f"Copied {size} with {tool}."
        return f"Asked the terminal to copy {size}. That works only if it supports OSC 52."

    async def save_clipboard_image(self) -> Path:
        return await asyncio.to_thread(_save_clipboard_image)

    async def edit(self, text: str) -> str:
        from tools.encoding import decode_text

        with tempfile.TemporaryDirectory(prefix="plimsoll-") as folder:
            file = Path(folder, "message.md")
            file.write_text(text, encoding="utf-8")
            await self.open_in_editor(file)
            return decode_text(file.read_bytes()).removesuffix("\n")

    async def open_in_editor(self, file: Path, line: int | None = None) -> None:
        """The sessions go on meanwhile."""
        command = os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi"
        form = LINE_FORMS.get(Path(command.split()[0]).name, "+{line} {file}") if line else "{file}"
        place = form.format(file=shlex.quote(str(file)), line=line)
        with self.handed_over():
            self.editing = True
            try:
                code = await asyncio.to_thread(subprocess.call, f"{command} {place}", shell=True)
            finally:
                self.editing = False
        if code:
            raise UserError(f"{command} ended with exit code {code}.")

    def suspend(self) -> None:
        """Stop the whole job, as the terminal would: a launcher such as `uv run` must stop too."""
        with self.handed_over():
            handler = signal.signal(signal.SIGTSTP, signal.SIG_DFL)
            os.killpg(0, signal.SIGTSTP)
            signal.signal(signal.SIGTSTP, handler)

    @contextlib.contextmanager
    def handed_over(self) -> Iterator[None]:
        if self.shell_modes is None or self.detached:
            raise UserError("There is no terminal to hand over.")
        with self._app.batch_update(), contextlib.ExitStack() as stack:
            suspension = self._app.suspend()
            suspension.__enter__()
            stack.callback(suspension.__exit__, None, None, None)  # Textual's would not resume after an exception
            termios.tcsetattr(0, termios.TCSANOW, self.shell_modes)
            with contextlib.suppress(OSError):  # an attached terminal becomes our /dev/tty; any other is that already
                fcntl.ioctl(0, termios.TIOCSCTTY, 0)
            # A Ctrl+C meant for the editor reaches us too. A handler, unlike SIG_IGN, is not inherited.
            stack.callback(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, lambda *ignored: None))
            yield

    def alert(self, how: str, text: str) -> None:
        """Call the user back, unless they are known to be looking."""
        if how == "off" or self.focused:
            return
        text = one_line(text, 200)
        sequence = "\x07" if how == "bell" else f"\x1b]9;Plimsoll: {text}\x07"
        if self.detached:
            threading.Thread(target=_notify, args=(text, self._last_terminal, sequence), daemon=True).start()
        elif how == "bell":
            self._app.bell()
        elif self._app._driver:  # Textual has no public way to write a sequence of one's own
            self._app._driver.write(sequence)


def _notify(text: str, terminal: tuple[str, int] | None, sequence: str) -> None:
    """Through the terminal that was left, unless its name has gone to another, and on the desktop."""
    with contextlib.suppress(OSError):
        if terminal and os.stat(terminal[0]).st_ctime_ns == terminal[1]:
            with open(os.open(terminal[0], os.O_WRONLY | os.O_NOCTTY | os.O_NONBLOCK), "wb", 0) as file:
                file.write(sequence.encode())
    for command in NOTIFIERS:
        with contextlib.suppress(OSError, subprocess.SubprocessError):
            subprocess.run([*command, f"Plimsoll: {text}"], capture_output=True, timeout=COPY_S)


def _copy_natively(text: str) -> str | None:
    for variable, command in COPIERS:
        if os.environ.get(variable) and shutil.which(command[0]):
            data = text.encode("utf-16" if command[0] == "clip.exe" else "utf-8", "replace")
            quiet = subprocess.DEVNULL
            try:
                subprocess.run(command, input=data, stdout=quiet, stderr=quiet, timeout=COPY_S, check=True)
            except (OSError, subprocess.SubprocessError):
                continue
            return command[0]
    return None


def _save_clipboard_image() -> Path:
    from PIL import Image, ImageGrab

    try:
        image = ImageGrab.grabclipboard()
    except (NotImplementedError, OSError) as error:
        needs = " It needs wl-paste or xclip." if sys.platform == "linux" else ""
        raise UserError(f"Cannot read the clipboard.{needs}") from error
    if not isinstance(image, Image.Image):
        raise UserError("There is no image in the clipboard.")
    folder = private_dir(cache_dir() / "pasted")
    with tempfile.NamedTemporaryFile(dir=folder, prefix="", suffix=".png", delete=False) as file:
        image.save(file, "PNG")
    return Path(file.name)
