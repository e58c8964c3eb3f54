"""Where Plimsoll keeps things. All of it is private to the user and outside their repositories."""

import hashlib
import os
import re
from pathlib import Path

import platformdirs

PROJECT_FOLDER = ".plimsoll"


def config_dir() -> Path:
    return platformdirs.user_config_path("plimsoll")


def data_dir() -> Path:
    return platformdirs.user_data_path("plimsoll")


def cache_dir() -> Path:
    return platformdirs.user_cache_path("plimsoll")


def project_dir(root: Path) -> Path:
    """Sessions, memory and snapshots of one workspace."""
    name = re.sub(r"[^A-Za-z0-9_-]+", "-", root.name)[:40]
    return data_dir() / "projects" / f"{name}-{hashlib.sha256(os.fsencode(root)).hexdigest()[:10]}"


def private_dir(path: Path) -> Path:
    """Create the folder and its missing parents for the user alone, which `mkdir(parents=True)` does not."""
    if not path.is_dir():
        private_dir(path.parent)
        path.mkdir(mode=0o700, exist_ok=True)
    return path


def write_private(path: Path, text: str) -> None:
    """Replace a small file of our own, so that a crash leaves the old text or the new."""
    path = path.resolve()
    draft = private_dir(path.parent) / f".{path.name}.{os.getpid()}"
    with open(draft, "w", encoding="utf-8", opener=private_opener) as file:
        file.write(text)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)


def private_opener(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)
