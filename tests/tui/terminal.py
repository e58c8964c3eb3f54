"""A program in a pseudo-terminal, timed by when its bytes arrive."""

import contextlib
import fcntl
import os
import select
import signal
import struct
import subprocess
import termios
import threading
import time
from pathlib import Path

PATIENCE_S = 120


class Terminal:
    def __init__(self, argv: list[str], env: dict[str, str], cwd: Path, size: tuple[int, int] = (120, 40)) -> None:
        self.fd, child = os.openpty()
        self.resize(*size)
        self.output = bytearray()
        self._arrived = threading.Condition()
        self.started = time.monotonic()
        self.process = subprocess.Popen(
            argv, stdin=child, stdout=child, stderr=child, env=env, cwd=cwd, start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )  # fmt: skip
        os.close(child)
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def __enter__(self) -> "Terminal":
        return self

    def __exit__(self, *error: object) -> None:
        if self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGKILL)
        self.wait()
        os.close(self.fd)

    def resize(self, width: int, height: int) -> None:
        fcntl.ioctl(self.fd, termios.TIOCSWINSZ, struct.pack("HHHH", height, width, 0, 0))

    def hang_up(self) -> None:
        """As closing its window does."""
        with open(os.devnull) as nothing:
            os.dup2(nothing.fileno(), self.fd)

    def type(self, text: str) -> None:
        os.write(self.fd, text.encode())

    def shows(self, text: str, since: int = 0) -> float:
        """Wait for the text, and return the seconds since the launch."""
        with self._arrived:
            if not self._arrived.wait_for(lambda: self.output.find(text.encode(), since) >= 0, PATIENCE_S):
                raise TimeoutError(f"never showed {text!r}; it ended with {bytes(self.output[-2000:])!r}")
        return time.monotonic() - self.started

    def echo_s(self, keys: str, shown: str) -> float:
        since, pressed = len(self.output), time.monotonic() - self.started
        self.type(keys)
        return self.shows(shown, since) - pressed

    def cpu_s(self) -> float:
        """On Linux, of the process and its children."""
        pid = self.process.pid
        family = [pid, *Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]
        threads = (thread for each in family for thread in Path(f"/proc/{each}/task").glob("*/schedstat"))
        return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e9

    @property
    def is_held(self) -> bool:
        """After `wait`: whether some process still has the terminal open."""
        return self._reader.is_alive()

    def wait(self) -> int:
        code = self.process.wait(PATIENCE_S)
        self._reader.join(5)
        return code

    def _read(self) -> None:
        with contextlib.suppress(OSError):
            while True:
                if not select.select([self.fd], [], [], 0.1)[0]:  # a read that waited would hold the terminal open
                    continue
                if not (chunk := os.read(self.fd, 1 << 16)):
                    break
                with self._arrived:
                    self.output += chunk
                    self._arrived.notify_all()
