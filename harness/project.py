"""A project owns settings, trust, memory and sessions. A checkout is one working tree of it."""

import hashlib
import os
import re
from pathlib import Path
from typing import NamedTuple

from harness.git import current_branch, repository_top
from harness.paths import data_dir


class Project(NamedTuple):
    root: Path  # where its shared configuration is

    @property
    def folder(self) -> Path:
        """All that Plimsoll stores for it."""
        name = re.sub(r"[^A-Za-z0-9_-]+", "-", self.root.name)[:40]
        return data_dir() / "projects" / f"{name}-{hashlib.sha256(os.fsencode(self.root)).hexdigest()[:10]}"

    @property
    def memory_file(self) -> Path:
        return self.folder / "memory.md"


class Checkout(NamedTuple):
    root: Path  # where the agent's relative paths and commands start
    project: Project

    @classmethod
    def at(cls, folder: Path) -> "Checkout":
        """The one place that decides which project a folder belongs to."""
        root = folder.resolve()
        return cls(root, Project(root))

    @property
    def top(self) -> Path:
        """The top of the working tree, which `root` may be a subfolder of."""
        return repository_top(self.root) or self.root

    @property
    def branch(self) -> str | None:
        return current_branch(self.root)
