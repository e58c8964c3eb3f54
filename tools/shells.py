"""Which shell runs commands.

A Mac comes with bash 3.2, which is never used. It cannot parse the usual commit command when the message has an
apostrophe, and its here-documents ignore TMPDIR, so they fail in the sandbox.
"""

import os
import re
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

OLDEST_BASH = 4
_OFF_PATH = ("/opt/homebrew/bin", "/usr/local/bin", "/opt/local/bin", "/bin")  # an editor may start us with a bare PATH
# As ksh, zsh splits and globs as bash does, counts arrays from 0, and has no special names such as `path` and `status`.
# That also turns off what would run code unseen by the judge: glob qualifiers, and subscripts without braces.
_ZSH_OPTIONS = ("--emulate", "ksh", "--no-rcs", "--bsd-echo", "--bash-rematch", "--ignore-close-braces")


class Shell(NamedTuple):
    argv: tuple[str, ...]  # up to its `-c`
    is_zsh: bool = False


def chosen_shell(search_path: str | None = None) -> Shell | None:
    """The first bash that is new enough, or else zsh."""
    folders = os.get_exec_path() if search_path is None else search_path.split(os.pathsep)
    return _choose((*folders, *_OFF_PATH))


def runs_zsh() -> bool:
    return bool((shell := chosen_shell()) and shell.is_zsh)


@lru_cache(4)
def _choose(folders: tuple[str, ...]) -> Shell | None:
    def installed(name: str) -> list[str]:
        paths = (os.path.join(folder, name) for folder in folders if os.path.isabs(folder))
        return [path for path in paths if os.path.isfile(path) and os.access(path, os.X_OK)]

    if bash := next(filter(_is_new_enough, installed("bash")), None):
        return Shell((bash,))
    return next((Shell((zsh, *_ZSH_OPTIONS), is_zsh=True) for zsh in installed("zsh")), None)


def _is_new_enough(bash: str) -> bool:
    """By the version string in its file. It is not run, since a command may have put it on the PATH."""
    with suppress(OSError):
        if version := re.search(rb"@\(#\)Bash version (\d+)", Path(bash).read_bytes()):
            return int(version[1]) >= OLDEST_BASH
    return True
