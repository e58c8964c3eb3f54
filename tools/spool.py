"""A place for output of any size that takes bounded memory."""

import os
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

IN_MEMORY_BYTES = 64_000  # nearly all output is smaller, and never touches the disk
TAIL_BYTES = 4_000  # a screenful
RECENT_BYTES = 32_000  # what can still be shown of a command that is running
SECRET_MASK = b"[provider key removed]"


class Spool:
    def __init__(self, folder: Callable[[], Path], cap: int, secrets: Sequence[bytes] = ()) -> None:
        self.size = 0
        self.full = False  # the cap or the disk's end was reached; the writer should stop its source and say so
        self.path: Path | None = None
        self._folder, self._cap, self._secrets = folder, cap, secrets
        self._overlap = max(map(len, secrets), default=0)  # a key may straddle two writes
        self._held = bytearray()
        self._stored = 0
        self._discarded = False

    def write(self, data: bytes) -> None:
        if self.full or self._discarded:
            return
        self.full = self.size + len(data) > self._cap
        data = data[: self._cap - self.size]
        self.size += len(data)
        joint = max(0, len(self._held) - self._overlap)
        self._held[joint:] = mask(bytes(self._held[joint:]) + data, self._secrets)
        if len(self._held) > IN_MEMORY_BYTES:
            self._spill(keep=max(self._overlap, RECENT_BYTES))

    def tail(self, size: int = TAIL_BYTES) -> str:
        """The newest output, until `finish` is called."""
        return self._held[-min(size, TAIL_BYTES) :].decode(errors="replace") if size else ""

    def recent(self) -> str:
        return self._held[-RECENT_BYTES:].decode(errors="replace")

    def finish(self) -> bytes | Path:
        """The whole output, as the body of an `Output`."""
        if self.path is None:
            return bytes(self._held)
        recent = self._held
        self._spill(keep=0)
        self._held = recent
        return self.path

    def discard(self) -> None:
        self._discarded = True
        if self.path is not None:
            self.path.unlink(missing_ok=True)

    def _spill(self, keep: int) -> None:
        cut = max(0, len(self._held) - keep)
        try:
            if self.path is None:
                descriptor, name = tempfile.mkstemp(dir=self._folder(), prefix="spool-")
                os.close(descriptor)
                self.path = Path(name)
            with self.path.open("r+b") as file:
                file.seek(self._stored)  # over whatever a failed attempt left
                file.write(memoryview(self._held)[:cut])
        except OSError:
            self.full = True
            return
        self._stored += cut
        self._held = self._held[cut:]


def mask(data: bytes, secrets: Sequence[bytes]) -> bytes:
    for secret in secrets:
        data = data.replace(secret, SECRET_MASK)
    return data
