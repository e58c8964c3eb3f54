"""Git's settings, from every scope and include, and which of them name programs. It blocks."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from harness.paths import real
from harness.repo.folders import git_folders
from harness.repo.git import git, names_in
from tools.stamps import stamp_at

_INCLUDE = re.compile(r"include(?:if\..*)?\.path")
_DRIVER = re.compile(r"filter\..*\.(?:clean|smudge|process)|merge\..*\.driver")
# These run nothing from a working tree. Any other driver may be a script there, or load one.
_SELF_CONTAINED = re.compile(r'"?git[- ](?:lfs|crypt)"? [\w -]+(?:%f)?|true|cat|')


class GitConfig(NamedTuple):
    settings: dict[str, str]
    files: list[Path]  # that they come from, or would if the file were there or its condition held


_known: dict[tuple[object, ...], tuple[bytes, GitConfig]] = {}


def git_config(top: Path) -> GitConfig:
    """What holds in a working tree or, if it is none, anywhere. Git is asked again when a file has changed."""
    folders, environ = git_folders(top / ".git"), os.environ
    usual = [Path.home() / ".gitconfig", Path(environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "git/config")]
    usual += [folder / name for folder in folders for name in ("config", "config.worktree")]
    heads = [folder / name for folder in folders[:1] for name in ("HEAD", "reftable")]  # an include may name a branch
    key = top, *usual, environ.get("GIT_CONFIG_GLOBAL"), environ.get("GIT_CONFIG_COUNT")
    stamp, config = _known.get(key, (b"", GitConfig({}, [])))
    if stamp != (now := stamp_at(*usual, *heads, *config.files, settled=True)):
        place = [f"--git-dir={folder}" for folder in folders[:1]]
        words = os.fsdecode(git(top, *place, "config", "--list", "--show-origin", "-z")).split("\0")
        config = GitConfig({}, [])
        for origin, (name, _, value) in zip(words[:-1:2], (word.partition("\n") for word in words[1::2]), strict=True):
            file = top / origin.removeprefix("file:")
            included = [file.parent / os.path.expanduser(value)] if _INCLUDE.fullmatch(name) else []
            named = map(real, [file, *included] if origin.startswith("file:") else included)
            config.files.extend(path for path in named if path not in config.files)
            if origin.startswith("file:") or value not in ("", os.devnull):  # those two are the gateway's own
                config.settings[name] = value
        _known[key] = now, config
    return config


def drivers(top: Path) -> dict[str, str]:
    """The settings that name filters and merge drivers which a command could have rewritten."""
    settings = git_config(top).settings.items()
    return {name: value for name, value in settings if _DRIVER.fullmatch(name) and not _SELF_CONTAINED.fullmatch(value)}


def drivers_in_use(top: Path, *paths: str) -> list[str]:
    """The commands of those that a checkout of these paths would run or, with none, a merge of any file."""
    if not (named := drivers(top)):
        return []
    given = os.fsencode("\0".join(paths)) or git(top, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
    words = names_in(git(top, "check-attr", "-z", "--stdin", "filter", "merge", given=given))
    used = {f"{kind}.{value}" for kind, value in zip(words[1::3], words[2::3], strict=False)}
    idle = (".clean", ".driver") if paths else ()
    return sorted(
        {value for name, value in named.items() if name.rpartition(".")[0] in used and not name.endswith(idle)}
    )


def without_drivers(top: Path) -> list[str]:
    """Options for any git command that reads or writes working files."""
    names = [each for name in drivers(top) for each in (name, f"{name.rpartition('.')[0]}.required")]
    return [word for name in names for word in ("-c", f"{name}=")]
