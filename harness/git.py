"""What is known of a repository without running git, which would run whatever its configuration names."""

import hashlib
import os
import re
from contextlib import suppress
from pathlib import Path

from harness.errors import UserError
from harness.paths import real

# For when git has to run outside the sandbox: it then starts none of the hooks and helpers that an agent could write.
_INERT = (
    "core.hooksPath=/dev/null",
    "core.fsmonitor=",
    "log.showSignature=false",
    "gc.auto=0",
    "maintenance.auto=false",
)
INERT_OPTIONS = tuple(word for setting in _INERT for word in ("-c", setting))


class GitError(UserError):
    pass


def repository_top(folder: Path) -> Path | None:
    return next((parent for parent in (folder, *folder.parents) if os.path.exists(parent / ".git")), None)


def current_branch(folder: Path) -> str | None:
    """The short id when HEAD is detached; None outside a repository."""
    top = repository_top(folder)
    if not (folders := git_folders(top / ".git") if top else []):
        return None
    head = git_file(folders[0] / "HEAD").strip()
    return head.removeprefix("ref: refs/heads/") if head.startswith("ref:") else head[:8]


def main_checkout(top: Path) -> Path:
    """The working tree that a worktree was added to, or the bare repository. Both must name each other."""
    folders = git_folders(top / ".git")
    if len(folders) < 2 or real(folders[0] / git_file(folders[0] / "gitdir").strip()) != top / ".git":
        return top
    if submodule := re.search(r"(?m)^\s*worktree = (.+)$", git_file(folders[1] / "config")):
        return real(folders[1] / submodule[1])
    return folders[1].parent if folders[1].name == ".git" else folders[1]


def git_folders(marker: Path) -> list[Path]:
    """The folder that a `.git` is or points to and, for a worktree, the one that it shares."""
    pointer = git_file(marker).strip().removeprefix("gitdir:").strip()
    own = real(marker.parent / pointer if pointer else marker)
    shared = git_file(own / "commondir").strip()
    folders = [own, real(own / shared)] if shared else [own]
    return [folder for folder in folders if os.path.lexists(folder / "HEAD")]


def git_file(path: Path) -> str:
    with suppress(OSError):
        if path.is_file():
            return os.fsdecode(path.read_bytes()).replace("\0", "")
    return ""


def blob_id(data: bytes) -> str:
    digest = hashlib.sha1(b"blob %d\0" % len(data), usedforsecurity=False)
    digest.update(data)
    return digest.hexdigest()
