"""Where a repository keeps its data, and which working trees it has. Git is asked once for each state of a file."""

import contextlib
import functools
import hashlib
import os
from pathlib import Path

from harness.paths import cache_dir, real, write_private
from harness.repo.git import GitError, git_line, repository_top
from tools.stamps import stamp_at


def git_folders(marker: Path) -> list[Path]:
    """The folder that a `.git` is or points to and, for a worktree, the one that it shares."""
    if os.path.isfile(marker) or os.path.lexists(marker / "commondir"):
        return _pointed_to(marker, stamp_at(marker, marker / "commondir"))
    return [real(marker)] if os.path.lexists(marker / "HEAD") else []


def main_checkout(top: Path) -> Path:
    """The working tree that a worktree was added to, or the bare repository. Both must name each other."""
    folders = git_folders(top / ".git")
    return _main_checkout(top, folders[1]) if len(folders) == 2 else top


def submodule_top(folder: Path) -> Path | None:
    """The working tree that a git folder names, as a submodule's does."""
    named = git_line(Path("/"), "config", "--file", f"{folder}/config", "core.worktree", fine=(0, 1))
    return real(folder / named) if named else None


def worktrees(top: Path) -> dict[Path, dict[str, str]]:
    """All of the repository's, each with its `HEAD` and `branch` if it has them."""
    listing = git_line(top, "--git-dir=.git", "worktree", "list", "--porcelain")
    rows = [dict(line.partition(" ")[::2] for line in block.split("\n")) for block in listing.split("\n\n")]
    return {real(row["worktree"]): row for row in rows if "worktree" in row}


def borrowed_objects(top: Path) -> list[Path]:
    """The object folders of other repositories that this one reads, as after `git clone --shared` or `--reference`."""
    if not any((folder / "objects/info/alternates").is_file() for folder in git_folders(top / ".git")):
        return []
    rows = git_line(top, "-c", "core.quotePath=false", "count-objects", "-v").split("\n")
    named = (Path(row.removeprefix("alternate: ")) for row in rows if row.startswith("alternate: /"))
    return [folder for folder in named if folder.name == "objects" and (folder.parent / "HEAD").is_file()]


def current_branch(folder: Path) -> str | None:
    """The short id when HEAD is detached; None outside a repository."""
    top = repository_top(folder)
    if not (folders := git_folders(top / ".git") if top else []):
        return None
    return _branch(folders[0], stamp_at(folders[0] / "HEAD", folders[0] / "reftable", settled=True).hex())


@functools.lru_cache
def _branch(folder: Path, stamp: str) -> str:
    """The answer is kept on disk too, so that a launch seldom waits for GitPython's import."""
    kept = cache_dir() / "branches" / hashlib.sha256(os.fsencode(folder)).hexdigest()[:16]
    with contextlib.suppress(OSError, ValueError):
        if (text := kept.read_text("utf-8")).startswith(f"{stamp} "):
            return text.partition(" ")[2]
    ask = functools.partial(git_line, folder, "--git-dir=.")
    try:
        branch = ask("branch", "--show-current") or ask("rev-parse", "HEAD")[:8]
    except GitError as error:
        return f"unknown ({error})"
    with contextlib.suppress(OSError, ValueError):
        write_private(kept, f"{stamp} {branch}")
    return branch


@functools.lru_cache(1024)
def _pointed_to(marker: Path, stamp: bytes) -> list[Path]:
    try:
        named = git_line(marker.parent, f"--git-dir={marker.name}", "rev-parse", "--git-dir", "--git-common-dir")
    except GitError:  # what git does not take for a repository is none
        return []
    return list(dict.fromkeys(real(marker.parent / name) for name in named.split("\n")))


@functools.lru_cache(1024)
def _main_checkout(top: Path, shared: Path) -> Path:
    if not shared.is_dir() or not top.is_dir() or top not in worktrees(top):
        return top
    return submodule_top(shared) or (shared.parent if shared.name == ".git" else shared)
