"""The secrets in versions of secret files that git keeps, which may no longer be on disk."""

import os
from collections.abc import Iterable
from pathlib import Path

from harness.repo.git import GitError, git, load_blobs
from harness.secrets.known import MOST_FILES, secrets_of
from harness.secrets.names import SECRET_NAME
from harness.secrets.values import Secret

MOST_COMMITS = 2_000  # the newest, of all branches and the stash; a command waits while they are searched


def in_history(top: Path) -> list[Secret]:
    options = ("--objects", "--all", "--reflog", "--indexed-objects", "--missing=allow-any")
    try:
        listed = os.fsdecode(git(top, "rev-list", *options, f"--max-count={MOST_COMMITS}"))
    except GitError:
        return []
    return in_versions(top, (line.partition(" ")[::2] for line in listed.splitlines()))


def in_versions(folder: Path, versions: Iterable[tuple[str, str]]) -> list[Secret]:
    """Each is git's name for it, such as `v1:.env`, and its path. Only those of secret files are read."""
    names = [version for version, path in versions if SECRET_NAME.fullmatch(path.rpartition("/")[2])]
    try:
        blobs = load_blobs(folder, names[:MOST_FILES]) if names else {}
    except GitError:
        return []
    return [secret for data in blobs.values() for secret in secrets_of(data, all_secret=True)]
