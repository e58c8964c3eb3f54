"""The folders that a command names as the place to install into, as with `--prefix ~/.local`."""

import os
import re
from itertools import pairwise
from pathlib import Path

from harness.paths import real
from harness.policy.actions import Part

_PREFIX = re.compile(r"--prefix|--tree|--destdir|DESTDIR|prefix|PREFIX|-DCMAKE_INSTALL_PREFIX(:PATH)?")
_WHEN_INSTALLING = ("--root", "--target", "--install-dir", "--install-base")  # elsewhere they name what is read


def installs(part: Part) -> bool:
    """If not, as with `./configure`, it may only be noting the place for later."""
    return "install" in part.words[1:] or "--install" in part.words


def destinations(part: Part) -> list[Path]:
    """Those among its mentions."""
    pairs = [*pairwise(part.words), *(word.partition("=")[::2] for word in part.words)]
    values = (value for key, value in pairs if _PREFIX.fullmatch(key) or (key in _WHEN_INSTALLING and installs(part)))
    named = {real(os.path.expanduser(value)) for value in values if value.startswith(("/", "~"))}
    # To npm, a prefix with a package.json is a project to work on.
    return [path for path in part.mentions if path in named and not os.path.exists(path / "package.json")]
