"""Which of the project's files mention a withheld variable."""

import os
from collections.abc import Sequence
from pathlib import Path

from agent.tool import ToolError
from tools import ripgrep

_MOST_BYTES = 1_000_000
# Prose, examples and the settings of other machines mention variables that no command here reads.
_ELSEWHERE = ("*.md", "*.rst", "*.txt", ".github", ".gitlab-ci.yml", ".circleci", ".env*", "*.example")


async def variable_users(names: Sequence[str], root: Path) -> dict[str, Path]:
    """The shallowest file for each."""
    options = [*ripgrep.walk_options(root), *(f"--glob=!{pattern}" for pattern in _ELSEWHERE), "--max-filesize=1M"]
    options += ["--fixed-strings", "--word-regexp", "--only-matching", *(f"--regexp={name}" for name in names), "."]
    try:
        rows = os.fsdecode(await ripgrep.run(options, root, _MOST_BYTES)).splitlines()
    except (ToolError, OSError):
        return {}
    found = sorted((row.partition("\0") for row in rows), key=lambda row: (row[0].count("/"), row), reverse=True)
    return {name: root / file for file, _, name in found}
