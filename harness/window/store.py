"""Values that are too big for the window, kept whole beside the log and named by short pointers."""

import os
import re
import secrets
from pathlib import Path

from agent.tool import Pointer, ToolError
from harness.errors import UserError
from harness.log.entries import Stored
from harness.log.journal import Journal
from harness.log.sessions import link_values
from harness.paths import private_dir, private_opener
from harness.secrets.masker import Masker
from harness.settings.schema import Budgets
from harness.window.describe import describe
from tools.spool import Spool
from tools.workspace import content_hash

POINTER = re.compile(r"\bout:\d+\b")


class Store:
    """One for a session and its subagents, so that a pointer means the same to all of them."""

    def __init__(self, journal: Journal, budgets: Budgets, masker: Masker) -> None:
        self.folder, self.masker = journal.path.parent / "store", masker
        self._journal, self._budgets = journal, budgets
        self._by_content: dict[str, Stored] = {}

    @property
    def values(self) -> dict[str, Stored]:
        return self._journal.history.stored

    def file(self, pointer: str) -> Path:
        return self.folder / pointer.removeprefix("out:")

    def resolve(self, pointer: str) -> Pointer:
        if pointer not in self.values or not self.file(pointer).exists():
            known = ", ".join(list(self.values)[-5:]) or "none"
            raise ToolError(f"There is no stored value {pointer}. The latest are: {known}.")
        resolved = Pointer(pointer)
        resolved.file = self.file(pointer)
        return resolved

    def new_spool(self) -> Spool:
        free = self._budgets.store_bytes - sum(value.size for value in self.values.values())
        # Past the session's cap, output that fits the window must still get through.
        cap = min(self._budgets.value_bytes, max(free, self._budgets.result_characters))
        return Spool(lambda: private_dir(self.folder), cap, self.masker)

    def as_spool(self, pointer: str) -> Path:
        """A stored value as the body of an `Output`, which the gate may take over."""
        spool = self.folder / f"spool-{secrets.token_hex(8)}"
        os.link(self.file(pointer), spool)
        return spool

    def put(self, value: str | bytes | Path, origin: str, tool: str = "") -> Stored:
        """Keep a value. A Path is a spool file, which moves into the store."""
        data = value.encode(errors="replace") if isinstance(value, str) else value
        key = content_hash(data) if isinstance(data, bytes) else None
        if key in self._by_content:
            return self._by_content[key]
        number = len(self.values) + 1
        while (self.folder / str(number)).exists():  # left by a crash before its entry was logged
            number += 1
        pointer = f"out:{number}"
        try:
            size = self._write(data, self.file(pointer))
        except OSError as error:
            raise UserError(f"Cannot store output in {self.folder}: {error.strerror}.") from error
        kind, description = describe(self.file(pointer))
        stored = self._journal.append(Stored(pointer, kind, size, description, origin, tool))
        if key:
            self._by_content[key] = stored
        return stored

    def inherit(self, earlier: "Store") -> None:
        """Take over another session's values, under the same pointers."""
        link_values(earlier.folder, private_dir(self.folder.parent) / self.folder.name)
        for value in earlier.values.values():
            self._journal.append(value)

    def _write(self, data: bytes | Path, file: Path) -> int:
        private_dir(self.folder)
        if isinstance(data, Path):
            os.replace(data, file)
        else:
            with open(file, "wb", opener=private_opener) as opened:
                opened.write(self.masker.part(data, 0, len(data)))
        return file.stat().st_size
