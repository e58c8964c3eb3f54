"""What can run programs or allow commands does nothing until the user has trusted exactly these bytes."""

import contextlib
import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from harness.events import Option, Question
from harness.paths import PROJECT_FOLDER, write_private
from tools.encoding import decode_text

PROJECT_SETTINGS = f"{PROJECT_FOLDER}/settings.toml"
PROJECT_MCP = ".mcp.json"
HOOK_SCRIPTS = f"{PROJECT_FOLDER}/hooks"
RECORD = "trusted"  # a fingerprint a line, so that worktrees on different branches do not unseat each other
DECLINED = "declined:"


class Bundle(NamedTuple):
    """Files that are trusted together. They are read once, so that what is used is what was trusted."""

    folder: Path  # where their names start
    files: dict[str, bytes]
    storage: tuple[Path, ...]  # the folders whose records count; the first takes new ones

    @property
    def trusted(self) -> bool:
        return self._fingerprint in self.records

    @property
    def declined(self) -> bool:
        return DECLINED + self._fingerprint in self.records

    @property
    def records(self) -> list[str]:
        lines = []
        for folder in self.storage:
            with contextlib.suppress(OSError, ValueError):
                lines += (folder / RECORD).read_text().split()
        return lines

    def trust(self) -> None:
        self._record(self._fingerprint)

    def decline(self) -> None:
        self._record(DECLINED + self._fingerprint)

    def _record(self, line: str) -> None:
        write_private(self.storage[0] / RECORD, "\n".join(dict.fromkeys([*self.records, line])))

    @property
    def _fingerprint(self) -> str:
        return hashlib.sha256(repr(sorted(self.files.items())).encode()).hexdigest()


def trust_question(bundles: Sequence[Bundle], names: dict[Path, str]) -> Question:
    changed = any(bundle.records for bundle in bundles)
    files = {names[bundle.folder / name]: data for bundle in bundles for name, data in bundle.files.items()}
    return Question(
        "This configuration is new or has changed. Trust it?" if changed else "Trust this configuration?",
        (
            Option("no", "Go on without it", kind="no"),
            Option("yes", "Trust it", "asks again if it changes"),
            Option("never", "Never use it", "asks again if it changes", kind="no"),
        ),
        reason="It can run programs on this machine, as hooks or MCP servers, and allow commands.",
        body="\n\n".join(f"# {name}\n{decode_text(data)}" for name, data in files.items()),
    )
