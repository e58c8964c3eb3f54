"""Questions that only git can answer."""

import os
import tempfile
from collections.abc import Iterable
from pathlib import Path

from harness.paths import within
from harness.repo.git import GitError, git, repository_top


def without_filters(top: Path) -> list[bytes]:
    """Options for a command that reads working files. A filter may be a script in the workspace."""
    keys = git(top, "config", "-z", "--name-only", "--get-regexp", r"^filter\.", fine=(0, 1)).split(b"\0")[:-1]
    return [word for key in keys for word in (b"-c", key + b"=")]


def tracks_any(folder: bytes) -> bool:
    """True also when git cannot say."""
    top = repository_top(Path(os.fsdecode(folder)))
    try:
        return top is not None and bool(git(top, "--literal-pathspecs", "ls-files", "-z", "--", folder))
    except GitError:
        return True


def ignored_folders(top: Path, folders: Iterable[bytes]) -> set[bytes]:
    """Those that git ignores, and in which it tracks nothing."""
    given = b"".join(folder + b"/\0" for folder in folders if within(os.fsdecode(folder), top))
    try:
        found = git(top, "check-ignore", "-z", "--stdin", given=given, fine=(0, 1)) if given else b""
    except GitError:
        return set()
    return {folder for folder in found.split(b"/\0")[:-1] if not tracks_any(folder)}


def merged(ours: bytes, base: bytes, theirs: bytes) -> bytes | None:
    """`ours` with the change from `base` to `theirs`. None if the changes overlap, or the data is not text."""
    with tempfile.TemporaryDirectory() as folder:
        for name, data in (("ours", ours), ("base", base), ("theirs", theirs)):
            Path(folder, name).write_bytes(data)
        try:
            return git(Path(folder), "merge-file", "--stdout", "ours", "base", "theirs")
        except GitError:
            return None
