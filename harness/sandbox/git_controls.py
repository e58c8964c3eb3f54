"""Where a repository keeps the things that make git run programs."""

import os
import re
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from harness.paths import real
from harness.policy.places import CONTROL_NAMES
from harness.repo.git import GitError, git_file, git_folders, git_program, repository_top

_CONTROLS = ("config", "config.worktree", "hooks", "commondir", "gitdir")
_PATH_SETTING = re.compile(r'^\s*(hookspath|path)\s*=\s*"?([^"\n#;]*[^"\s#;])', re.IGNORECASE | re.MULTILINE)
_GIT_S = 10  # these read one small file
# Settings that name no program and no other file. A repository that commands made may also say where it came from.
_PLAIN_SETTING = re.compile(r"user\.(?:name|email)|branch\..+\.(?:remote|merge|rebase)|lfs\.repositoryformatversion")
_FIRST_SETTING = re.compile(
    r"core\.(?:repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|precomposeunicode|symlinks|autocrlf)"
    r"|extensions\.(?:objectformat|refstorage)|remote\..+\.(?:url|fetch|tagopt|promisor|partialclonefilter)"
    r"|(?:commit|tag)\.gpgsign|init\.defaultbranch|submodule\.active"
)


def ask_git(arguments: Sequence[str], folder: Path, given: bytes = b"") -> bytes | None:
    """For questions that run none of a repository's programs. None if it fails."""
    with suppress(OSError, subprocess.SubprocessError, GitError):
        argv = [git_program(folder), "--literal-pathspecs", "-c", "core.fsmonitor=", *arguments]
        return subprocess.run(argv, cwd=folder, input=given, capture_output=True, check=True, timeout=_GIT_S).stdout
    return None


def git_settings(folder: Path) -> tuple[dict[str, str], list[Path]]:
    """Those in force there, and the files that they come from."""
    words = os.fsdecode(ask_git(["config", "--list", "--show-origin", "-z"], folder) or b"").split("\0")
    files = {folder / origin[5:] for origin in words[:-1:2] if origin.startswith("file:")}
    return dict(entry.partition("\n")[::2] for entry in words[1::2]), sorted(files)


def risky_settings(old: bytes, new: bytes, *, is_new: bool) -> list[str]:
    """The names of the differences between two configuration files that could make git run a program."""
    before, after = (ask_git(["config", "--file", "-", "--list", "-z"], Path("/"), text) for text in (old, new))
    if before is None or after is None:
        return ["what git cannot read"]
    changed = {os.fsdecode(entry).partition("\n")[0] for entry in {*before.split(b"\0")} ^ {*after.split(b"\0")}}
    return sorted(n for n in changed if not (_PLAIN_SETTING.fullmatch(n) or (is_new and _FIRST_SETTING.fullmatch(n))))


def foreign_settings(folder: Path, root: Path) -> list[str]:
    """The risky settings that git would obey in this folder, unless they are those of the workspace's repository.

    A clone can bring a whole git folder with it, under any name.
    """
    top = repository_top(root)
    if folder == top or not (found := ask_git(["rev-parse", "--git-common-dir"], folder)):
        return []
    own = real(folder / os.fsdecode(found).rstrip("\n"))
    if top and own in git_folders(top / ".git"):
        return []
    hooks = ["a hook" for hook in _children(own / "hooks") if hook.suffix != ".sample"]
    return risky_settings(b"", os.fsencode(git_file(own / "config")), is_new=True) or hooks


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


def linked_controls(top: Path) -> list[Path]:
    """What git and Plimsoll obey in this folder under other names: link targets, hook folders and included files."""
    found = [real(top / name) for name in CONTROL_NAMES if os.path.islink(top / name)]
    for folder in git_folders(top / ".git"):
        found.append(folder)
        hooks = [folder / "hooks"]
        for key, value in _PATH_SETTING.findall(git_file(folder / "config")):
            named = (top if key.lower() == "hookspath" else folder) / os.path.expanduser(value)
            (hooks if key.lower() == "hookspath" else found).append(real(named))
        for each in hooks:
            found += [real(each), *(real(hook) for hook in _children(each) if hook.is_symlink())]
    return [path for path in found if not top.is_relative_to(path)]


def _children(folder: Path) -> list[Path]:
    with suppress(OSError):
        return list(folder.iterdir())
    return []
