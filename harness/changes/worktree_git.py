"""Runs git outside the sandbox, and so without the hooks and helpers that an agent could have written."""

import os
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path

from agent.text import one_line
from harness.errors import UserError
from harness.paths import real, within
from harness.project import Checkout
from harness.repo.git import INERT_OPTIONS, GitError
from tools import processes

# A Plimsoll that a git hook started inherits these, and they would lead git to the user's own checkout.
PLACE_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX")


async def git(
    folder: Path, *arguments: str, stdin: bytes = b"", env: Mapping[str, str] | None = None, ok: tuple[int, ...] = (0,)
) -> bytes:
    """Its output, if its exit code is among `ok`."""
    argv = [_program(folder), *INERT_OPTIONS, *arguments]
    with tempfile.TemporaryFile() as given:
        given.write(stdin)
        given.seek(0)
        group = await processes.start(argv, cwd=folder, env=processes.environment(PLACE_VARIABLES, env), stdin=given)
    try:
        output, complaint = await group.process.communicate()
    except BaseException:
        await group.stop()
        raise
    group.release()
    if group.process.returncode not in ok:
        raise GitError(f"git failed: {one_line((complaint or output).decode(errors='replace'), 400)}")
    return output


async def git_line(folder: Path, *arguments: str) -> str:
    return os.fsdecode(await git(folder, *arguments)).strip()


async def head_of(top: Path) -> str:
    if not os.path.exists(top / ".git") or within(Path.home().resolve(), top):
        raise UserError(f"A worktree needs a git repository, and {top} is not in one of its own.")
    if not (head := await git(top, "rev-parse", "--verify", "--quiet", "HEAD", ok=(0, 1))):
        raise UserError("A worktree needs a commit to start from, and this repository has none yet.")
    return head.decode().strip()


async def status_of(top: Path, *options: str) -> list[str]:
    """Rows as `git status --short` gives them. Nobody is asked first, and a filter may be a script in the worktree."""
    keys = names_in(await git(top, "config", "-z", "--name-only", "--get-regexp", r"^filter\.", ok=(0, 1)))
    off = [word for key in keys if not key.startswith("filter.lfs.") for word in ("-c", f"{key}=")]
    return names_in(await git(top, *off, "status", "--porcelain", "-z", "--no-renames", "-uall", *options))


def names_in(output: bytes) -> list[str]:
    """From the output of a command that was given -z."""
    return [os.fsdecode(name) for name in output.split(b"\0") if name]


def _program(folder: Path) -> str:
    project = Checkout.at(folder).project
    writable = (project.root, project.worktrees)
    safe = [each for each in os.get_exec_path() if os.path.isabs(each) and not within(real(each), *writable)]
    if not (program := shutil.which("git", path=os.pathsep.join(safe))):
        raise UserError("A worktree needs git, which is not installed.")
    return program
