"""A place for output of any size that takes bounded memory. Nothing leaves it, even for the disk, unmasked."""

import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Protocol

IN_MEMORY_BYTES = 256_000  # nearly all output is smaller, and never touches the disk
TAIL_BYTES = 4_000  # a screenful
RECENT_BYTES = 32_000  # what a person can look back over in a job


class Masking(Protocol):
    reach: int  # how far to either side it may look to recognise a secret

    def text(self, text: str) -> str: ...

    def part(self, data: bytes, start: int, end: int) -> bytes: ...

    def unfinished(self, data: bytes) -> int: ...


class Spool:
    def __init__(self, folder: Callable[[], Path], cap: int, masking: Masking) -> None:
        self.size = 0
        self.full = False  # the cap or the disk's end was reached; the writer should stop its source and say so
        self.path: Path | None = None
        self._folder, self._cap, self._masking = folder, cap, masking
        self._held = bytearray()  # the newest output, as it came
        self._spilled = 0  # how much of that is in the file already
        self._file_size = 0
        self._discarded = False

    def write(self, data: bytes) -> None:
        if self.full or self._discarded:
            return
        self.full = self.size + len(data) > self._cap
        data = data[: self._cap - self.size]
        self.size += len(data)
        self._held += data
        if len(self._held) > IN_MEMORY_BYTES:
            self._spill(len(self._held) - self._masking.reach)

    def tail(self, size: int = TAIL_BYTES) -> str:
        """The newest output."""
        return self._shown(size, 0)

    def since(self, position: int) -> tuple[str, int]:
        """Up to a screenful of what has come after `position`, and the position to go on from."""
        waiting = self._masking.unfinished(bytes(self._held[-self._masking.reach :]))
        return self._shown(min(self.size - position, TAIL_BYTES), waiting), max(position, self.size - waiting)

    def finish(self) -> bytes | Path:
        """The whole output, as the body of an `Output`."""
        if self.path is None:
            return self._masking.part(bytes(self._held), 0, len(self._held))
        self._spill(len(self._held))
        return self.path

    def discard(self) -> None:
        """Whatever still comes is dropped too."""
        self._discarded = True
        if self.path is not None:
            self.path.unlink(missing_ok=True)

    def _shown(self, size: int, but_last: int) -> str:
        data = bytes(self._held[-size - self._masking.reach :])
        return self._masking.part(data, max(0, len(data) - size), len(data) - but_last).decode(errors="replace")

    def _spill(self, end: int) -> None:
        masked = self._masking.part(bytes(self._held), self._spilled, end)
        try:
            if self.path is None:
                descriptor, name = tempfile.mkstemp(dir=self._folder(), prefix="spool-")
                os.close(descriptor)
                self.path = Path(name)
            with self.path.open("r+b") as file:
                file.seek(self._file_size)  # over whatever a failed attempt left
                file.write(masked)
        except OSError:
            self.full = True
            return
        self._file_size += len(masked)
        dropped = max(0, min(end - self._masking.reach, len(self._held) - RECENT_BYTES))
        del self._held[:dropped]
        self._spilled = end - dropped
