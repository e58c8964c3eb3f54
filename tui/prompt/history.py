"""What was sent in this workspace before, one JSON string a line."""

import contextlib
import json
import os
from functools import cached_property
from pathlib import Path

from harness.paths import private_dir, private_opener

LOADED_BYTES = 4_000_000  # many thousands of messages, and still read within a keystroke or two


class PromptHistory:
    def __init__(self, project_folder: Path | None) -> None:
        """It is empty until a session has opened, and has named its project."""
        self._path = project_folder / "prompts.jsonl" if project_folder else Path(os.devnull)

    @cached_property
    def entries(self) -> list[str]:
        """Newest first, each text once."""
        texts = []
        with contextlib.suppress(OSError), self._path.open("rb") as file:
            file.seek(max(0, self._path.stat().st_size - LOADED_BYTES))
            for line in file:
                with contextlib.suppress(ValueError):
                    texts.append(json.loads(line))
        return list(dict.fromkeys(text for text in reversed(texts) if isinstance(text, str)))

    def add(self, text: str) -> None:
        if "entries" in vars(self):
            self.entries = [text, *(entry for entry in self.entries if entry != text)]
        with contextlib.suppress(OSError):  # the session's log has the message, and reports a full disk
            private_dir(self._path.parent)
            with open(self._path, "a", opener=private_opener) as file:
                file.write(json.dumps(text) + "\n")
