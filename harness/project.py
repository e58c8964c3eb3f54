"""A project is a repository: it owns settings, trust, memory and sessions. A checkout is one working tree of it."""

import hashlib
import os
import re
from pathlib import Path
from typing import NamedTuple

from harness.paths import data_dir, real, worktrees_dir
from harness.repo.folders import current_branch, main_checkout
from harness.repo.git import repository_top


class Project(NamedTuple):
    root: Path  # the top of its main checkout

    @property
    def folder(self) -> Path:
        """All that Plimsoll stores for it."""
        name = re.sub(r"[^A-Za-z0-9_-]+", "-", self.root.name)[:40]
        return data_dir() / "projects" / f"{name}-{hashlib.sha256(os.fsencode(self.root)).hexdigest()[:10]}"

    @property
    def memory_file(self) -> Path:
        return self.folder / "memory.md"

    @property
    def worktrees(self) -> Path:
        return worktrees_dir() / self.folder.name


class Checkout(NamedTuple):
    root: Path  # where the agent's relative paths and commands start
    top: Path  # of the working tree, which `root` may be a subfolder of
    project: Project

    @classmethod
    def at(cls, folder: Path) -> "Checkout":
        """The one place that decides which project a folder belongs to."""
        root = real(folder)
        top = repository_top(root)
        if top is None or real(Path.home()).is_relative_to(top):  # dotfiles do not make one project of a home
            return cls(root, root, Project(root))
        return cls(root, top, Project(main_checkout(top)))

    @property
    def branch(self) -> str | None:
        return current_branch(self.root)

    @property
    def folders(self) -> list[Path]:
        """From the top down to the root. Each may hold configuration, and the deeper one wins."""
        return [folder for folder in (*reversed(self.root.parents), self.root) if folder.is_relative_to(self.top)]

    def versions(self, path: Path) -> list[Path]:
        """The path here and, for a worktree, in the main checkout, which alone has the files that git ignores."""
        return list(dict.fromkeys([path, self.project.root / path.relative_to(self.top)]))

    def locate(self, path: Path) -> Path:
        return next(filter(os.path.lexists, self.versions(path)), path)

    def counterpart(self, folder: Path) -> Path:
        """What a folder of any of the project's checkouts is in this one."""
        other = Checkout.at(folder)
        return self.top / other.root.relative_to(other.top) if other.project == self.project else folder

    @property
    def format_1_folder(self) -> Path:
        """Format 1 took each folder for a project of its own, and what it stored for this one is here."""
        return Project(self.root).folder
