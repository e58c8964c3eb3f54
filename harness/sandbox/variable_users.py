"""Which of the project's files mention a withheld variable, or need a hidden `.env`."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from agent.tool import ToolError
from harness.paths import start_of
from tools import ripgrep
from tools.encoding import decode_text

_MOST_BYTES = 1_000_000
_MOST_DEPTH = 5  # below a `.env`. Settings lie near the top, and the first command waits for this search
_ASSIGNED = re.compile(r"^(?:export +)?([A-Z][A-Z\d]*_\w+) *=", re.MULTILINE)
# Prose, examples and the settings of other machines mention variables that no command here reads.
_ELSEWHERE = ("*.md", "*.rst", "*.txt", ".github", ".gitlab-ci.yml", ".circleci", ".env*", "*.example", ".*ignore")


class Loaders:
    """A refused read leaves no trace, and many a program then takes its defaults. So the project's code is evidence."""

    def __init__(self) -> None:
        self._found: dict[Path, Path | None] = {}

    async def of(self, files: Sequence[Path]) -> dict[Path, Path]:
        """By each `.env`, a file beside or below it that names it, `dotenv` or one of its variables."""
        for file in files:
            if file not in self._found:
                users = await variable_users([file.name, "dotenv", *set_only_by(file)], file.parent, _MOST_DEPTH)
                self._found[file] = min(users.values(), key=lambda path: (len(path.parts), path), default=None)
        return {file: user for file in files if (user := self._found[file])}


def set_only_by(file: Path) -> list[str]:
    """The variables in a `.env` that our own environment lacks."""
    return [name for name in _ASSIGNED.findall(decode_text(start_of(file, _MOST_BYTES))) if name not in os.environ]


async def variable_users(names: Sequence[str], root: Path, depth: int | None = None) -> dict[str, Path]:
    """The shallowest file for each."""
    options = [*ripgrep.walk_options(root), *(f"--glob=!{pattern}" for pattern in _ELSEWHERE), "--max-filesize=1M"]
    options += [f"--max-depth={depth}"] if depth else []
    options += ["--fixed-strings", "--word-regexp", "--only-matching", *(f"--regexp={name}" for name in names), "."]
    try:
        rows = os.fsdecode(await ripgrep.run(options, root, _MOST_BYTES)).splitlines()
    except (ToolError, OSError):
        return {}
    found = sorted((row.partition("\0") for row in rows), key=lambda row: (row[0].count("/"), row), reverse=True)
    return {name: root / file for file, _, name in found}
