"""Where a repository keeps the things that make git run programs."""

import os
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from harness.paths import real, within
from harness.policy.places import CONTROL_NAMES
from harness.repo.config import git_config
from harness.repo.folders import git_folders
from harness.repo.git import GitError, git, git_line, names_in, repository_top

HOOKS_PATH = "core.hookspath"
_CONTROLS = ("config", "config.worktree", "hooks", "commondir", "gitdir", "objects/info/alternates")
# Settings that name no program and no other file. A repository that commands made may also say where it came from.
_PLAIN_SETTING = re.compile(r"user\.(?:name|email)|branch\..+\.(?:remote|merge|rebase)|lfs\.repositoryformatversion")
_FIRST_SETTING = re.compile(
    r"core\.(?:repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|precomposeunicode|symlinks|autocrlf)"
    r"|extensions\.(?:objectformat|refstorage)|remote\..+\.(?:url|fetch|tagopt|promisor|partialclonefilter)"
    r"|(?:commit|tag)\.gpgsign|init\.defaultbranch|submodule\.active"
)


def risky_settings(old: bytes, new: bytes, *, is_new: bool) -> list[str]:
    """The names of the differences between two configuration files that could make git run a program."""
    try:
        before, after = (git(Path("/"), "config", "--file", "-", "--list", "-z", given=text) for text in (old, new))
    except GitError:
        return ["what git cannot read"]
    changed = {os.fsdecode(entry).partition("\n")[0] for entry in {*before.split(b"\0")} ^ {*after.split(b"\0")}}
    return sorted(n for n in changed if not (_PLAIN_SETTING.fullmatch(n) or (is_new and _FIRST_SETTING.fullmatch(n))))


def hooks_path_in(config: bytes) -> str:
    """Empty unless this configuration file sets it once."""
    values = names_in(git(Path("/"), "config", "--file", "-", "-z", "--get-all", HOOKS_PATH, given=config, fine=(0, 1)))
    return values[0] if len(values) == 1 else ""


def hook_folders(top: Path) -> list[Path]:
    """The one that git's settings name, if any."""
    with suppress(GitError):
        return [real(top / os.path.expanduser(name)) for name in [git_config(top).settings.get(HOOKS_PATH)] if name]
    return []


def foreign_settings(folder: Path, root: Path) -> list[str]:
    """The risky settings that git would obey in this folder, unless they are those of the workspace's repository.

    A clone can bring a whole git folder with it, under any name.
    """
    top = repository_top(root)
    if folder == top or not (found := git_line(folder, "rev-parse", "--git-common-dir", fine=(0, 128))):
        return []
    own = real(folder / found)
    if top and own in git_folders(top / ".git"):
        return []
    hooks = ["a hook" for hook in _children(own / "hooks") if hook.suffix != ".sample"]
    config = (own / "config").read_bytes() if os.path.isfile(own / "config") else b""
    return risky_settings(b"", config, is_new=True) or hooks


def control_files(folder: Path) -> list[Path]:
    """Those of a git folder, its worktrees and its submodules, whether or not they exist."""
    found = [folder / name for name in _CONTROLS]
    pending = [*_children(folder / "worktrees"), *_children(folder / "modules")]
    while pending:
        inner = pending.pop()
        if os.path.lexists(inner / "HEAD"):
            found += control_files(inner)
        elif not inner.is_symlink():
            pending += _children(inner)
    return found


def linked_controls(top: Path, warn: Callable[[str], None] = lambda text: None) -> list[Path]:
    """What git and Plimsoll obey in this folder under other names: link targets, hook folders and included files."""
    found = [real(top / name) for name in CONTROL_NAMES if os.path.islink(f"{top}/{name}")]
    if folders := git_folders(top / ".git"):
        try:
            settings, files = git_config(top)
        except GitError as error:  # git then runs no hook either
            warn(f"Hooks that git's settings name cannot be guarded, since {error}")
            settings, files = {}, []
        named = [settings.get(name, "") for name in (HOOKS_PATH, "core.fsmonitor")]
        hooks = [top / os.path.expanduser(name) for name in named if name not in ("", "true", "false")]
        found += [*folders, *files]
        for each in (*hooks, *(folder / "hooks" for folder in folders)):
            found += map(real, (each, *_children(each, only_links=True)))
    return [path for path in found if not within(top, path)]


def _children(folder: Path, *, only_links: bool = False) -> list[Path]:
    with suppress(OSError), os.scandir(folder) as entries:
        return [Path(entry.path) for entry in entries if entry.is_symlink() or not only_links]
    return []
