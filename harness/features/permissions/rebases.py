"""One approval covers a whole rebase, however often it stops."""

from collections.abc import Sequence
from pathlib import Path

from harness.policy.actions import Part
from harness.repo.folders import git_folders
from harness.repo.git import repository_top
from tools.stamps import stamp_at

_MARKERS = ("rebase-merge/orig-head", "rebase-apply/orig-head")  # git writes one as a rebase begins


class Rebases:
    def __init__(self) -> None:
        self._approved: set[bytes] = set()

    def cover(self, parts: Sequence[Part]) -> bool:
        folders = [folder for part in parts if part.in_rebase for folder in part.lists]
        return bool(folders) and all(_under_way(folder) in self._approved for folder in folders)

    def ran(self, parts: Sequence[Part]) -> None:
        """These were allowed to run, and so was any rebase that they began or took up."""
        for part in parts:
            if any(text.startswith(("git rebase", "git pull")) for text in part.spellings):
                self._approved.update(filter(None, map(_under_way, part.lists)))


def _under_way(folder: Path) -> bytes:
    """What tells the rebase there from any other, or nothing."""
    top = repository_top(folder)
    markers = (own / name for own in (git_folders(top / ".git")[:1] if top else ()) for name in _MARKERS)
    return stamp_at(*filter(Path.exists, markers))
