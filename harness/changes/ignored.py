"""Brings the ignored files that a project needs, such as `.env`, into a new worktree."""

import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from harness.changes.worktree_git import git, names_in
from harness.paths import real
from tools.encoding import decode_text
from tools.threads import perform, stop_if_cancelled

INCLUDE_FILE = ".worktreeinclude"  # Claude Code's name for the same list


async def bring_ignored(source: Path, target: Path, patterns: Sequence[str]) -> None:
    listed = decode_text((source / INCLUDE_FILE).read_bytes()) if os.path.isfile(source / INCLUDE_FILE) else ""
    lines = (line.strip() for line in (*listed.splitlines(), *patterns))
    if not (options := [f"--exclude={line.removeprefix('./')}" for line in lines if line and line[0] != "#"]):
        return
    wanted = await git(source, "ls-files", "-z", "--others", "--ignored", *options)
    names = names_in(await git(source, "check-ignore", "-z", "--stdin", stdin=wanted, ok=(0, 1)))
    await perform(lambda: _copy(source, target, names))


def _copy(source: Path, target: Path, names: list[str]) -> None:
    for name in names:
        stop_if_cancelled()
        old, new = source / name, target / name
        if os.path.lexists(new) or real(new.parent) != new.parent:
            continue
        new.parent.mkdir(parents=True, exist_ok=True)
        if name.endswith("/"):  # a repository of its own
            shutil.copytree(old, new, symlinks=True)
        else:
            shutil.copy2(old, new, follow_symlinks=False)
