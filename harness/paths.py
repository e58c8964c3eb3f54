"""Where Plimsoll keeps things, private to the user and outside their repositories; and path helpers."""

import fcntl
import os
import stat
from contextlib import suppress
from pathlib import Path

import platformdirs

from tools.letter_case import caseless, ignores_case
from tools.letter_case import real as real

PROJECT_FOLDER = ".plimsoll"


def config_dir() -> Path:
    return platformdirs.user_config_path("plimsoll")


def data_dir() -> Path:
    return platformdirs.user_data_path("plimsoll")


def cache_dir() -> Path:
    return platformdirs.user_cache_path("plimsoll")


def worktrees_dir() -> Path:
    """Beside Plimsoll's data, which commands and searches may not enter.

    On a Mac that is under "Application Support", and a space breaks many builds. Worktrees that are there stay there.
    """
    beside = data_dir().with_name("plimsoll-worktrees")
    return real(Path.home() / ".plimsoll-worktrees" if " " in str(beside) and not beside.exists() else beside)


def private_dir(path: Path) -> Path:
    """Create the folder and its missing parents for the user alone, which `mkdir(parents=True)` does not."""
    if not path.is_dir():
        private_dir(path.parent)
        path.mkdir(mode=0o700, exist_ok=True)
    return path


def write_private(path: Path, text: str) -> None:
    """Replace a small file of our own, so that a crash leaves the old text or the new."""
    from tools.saving import staged  # not before the first paint

    path = path.resolve()
    with staged(private_dir(path.parent) / path.name, [text.encode()], 0o600) as draft:
        draft.replace(path)


def private_opener(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


def start_of(file: Path, size: int) -> bytes:
    """Nothing for what cannot be read, or is no plain file: a pipe would never answer."""
    with suppress(OSError):
        if file.is_file():
            with file.open("rb") as opened:
                return opened.read(size)
    return b""


def children(folder: Path) -> list[Path]:
    """Nothing for what cannot be listed."""
    with suppress(OSError):
        return [folder / name for name in sorted(os.listdir(folder))]
    return []


def within(path: Path | str, *folders: Path | str) -> bool:
    """As `is_relative_to`, which is too slow for each file of a search."""
    text = f"{path}/"
    return any(text.startswith(f"{folder}/") or str(folder) == "/" for folder in folders)


def falls_under(path: Path | str, *folders: Path | str) -> bool:
    """As `within`, for folders that may not exist yet, and so have no spelling of their own."""
    alike = within(caseless(str(path)), *(caseless(str(folder)) for folder in folders))
    return alike and (within(path, *folders) or ignores_case(path))


def is_socket(path: Path | str) -> bool:
    with suppress(OSError):
        return stat.S_ISSOCK(os.stat(path).st_mode)
    return False


def is_locked(path: Path) -> bool:
    """Whether a process holds `flock` on it, as it does until it ends."""
    with suppress(FileNotFoundError), path.open("rb") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False
