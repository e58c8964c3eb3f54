"""Runs a program in a pseudo-terminal, answers its capability queries, and times what it shows."""

from __future__ import annotations

import contextlib
import fcntl
import os
import re
import signal
import struct
import subprocess
import termios
import threading
import time
from pathlib import Path

ANSWERS = {
    rb"\x1b\[0?c": b"\x1b[?62;22c",
    rb"\x1b\[6n": b"\x1b[1;1R",
    rb"\x1b\]10;\?": b"\x1b]10;rgb:ffff/ffff/ffff\x1b\\",
    rb"\x1b\]11;\?": b"\x1b]11;rgb:0000/0000/0000\x1b\\",
}
QUERY = re.compile(b"|".join(b"(%s)" % query for query in ANSWERS))


class Terminal:
    def __init__(self, argv: list[str], env: dict[str, str], cwd: Path) -> None:
        self._fd, child = os.openpty()
        fcntl.ioctl(child, termios.TIOCSWINSZ, struct.pack("HHHH", 40, 120, 0, 0))
        mode = termios.tcgetattr(child)
        mode[3] &= ~termios.ECHO  # only the program may show what is typed
        termios.tcsetattr(child, termios.TCSANOW, mode)
        self.output = bytearray()
        self._changed = threading.Condition()
        self.started = time.monotonic()
        self.process = subprocess.Popen(
            ["setsid", "--ctty", *argv], stdin=child, stdout=child, stderr=child, env=env, cwd=cwd
        )
        os.close(child)
        threading.Thread(target=self._pump, daemon=True).start()

    def _pump(self) -> None:
        with contextlib.suppress(OSError):
            while chunk := os.read(self._fd, 1 << 16):
                for query in QUERY.finditer(chunk):
                    os.write(self._fd, list(ANSWERS.values())[(query.lastindex or 1) - 1])
                with self._changed:
                    self.output += chunk
                    self._changed.notify_all()

    def type(self, text: str) -> None:
        os.write(self._fd, text.encode())

    def echo_s(self, key: str, patience_s: float, text: str = "") -> float | None:
        """Press a key; the seconds until the program shows it or that text, or None."""
        seen, pressed = len(self.output), time.monotonic()
        self.type(key)
        with self._changed:
            shown = self._changed.wait_for(lambda: self.output.find((text or key).encode(), seen) >= 0, patience_s)
        return time.monotonic() - pressed if shown else None

    def ready_s(self) -> float:
        """Seconds from launch until the program shows a typed key; the keys are then erased."""
        for presses in range(1, 3000):
            if self.echo_s("þ", 0.02) is not None or "þ".encode() in self.output:
                ready = time.monotonic() - self.started
                time.sleep(1.5)
                for _ in range(presses + 2):
                    self.type("\x7f")
                    time.sleep(0.003)
                return ready
        raise TimeoutError("never showed a typed key")

    def submit(self, text: str) -> None:
        self.type(f"\x1b[200~{text}\x1b[201~")
        time.sleep(0.25)
        self.type("\r")

    def family(self) -> list[int]:
        family = [self.process.pid]
        for pid in family:
            for children in Path(f"/proc/{pid}/task").glob("*/children"):
                with contextlib.suppress(OSError):
                    family += map(int, children.read_text().split())
        return family

    def usage(self) -> tuple[float, float]:
        """Resident megabytes and CPU seconds of the program and its children."""
        pages = ticks = 0
        for pid in self.family():
            with contextlib.suppress(OSError):
                fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
                pages, ticks = pages + int(fields[21]), ticks + sum(map(int, fields[11:15]))
        return pages * os.sysconf("SC_PAGESIZE") / 1e6, ticks / os.sysconf("SC_CLK_TCK")

    def close(self) -> None:
        kill_all(self.family())
        self.process.wait()
        os.close(self._fd)


def kill_all(pids: list[int]) -> None:
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
