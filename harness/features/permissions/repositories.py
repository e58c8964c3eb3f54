"""Where a repository keeps the things that make git run programs. Read from its files, since git would run them."""

import os
import re
from contextlib import suppress
from pathlib import Path

from harness.features.permissions.places import CONTROL_NAMES
from harness.git import git_file, git_folders
from harness.paths import real

_CONTROLS = ("config", "config.worktree", "hooks", "commondir", "gitdir")
_PATH_SETTING = re.compile(r'^\s*(hookspath|path)\s*=\s*"?([^"\n#;]*[^"\s#;])', re.IGNORECASE | re.MULTILINE)
# All that `git init` and `git clone` write.
_PLAIN_LINE = re.compile(
    r"""\s*(?: \[(?:core|user|extensions|(?:remote|branch)\ "[\w./-]+")\]
    | (?:repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|precomposeunicode|symlinks|objectformat
        |refstorage|name|email|url|fetch|remote|merge)\s*=[^\\]* )?\s*""",
    re.VERBOSE | re.IGNORECASE,
)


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


def runs_programs(folder: Path) -> bool:
    """Whether a git folder holds more than a fresh repository does."""
    if any(hook.suffix != ".sample" for hook in _children(folder / "hooks")):
        return True
    return not all(map(_PLAIN_LINE.fullmatch, git_file(folder / "config").split("\n")))


def _children(folder: Path) -> list[Path]:
    with suppress(OSError):
        return list(folder.iterdir())
    return []
