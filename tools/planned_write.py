"""A change to one text file, worked out in full before anything is written. `edit` and `write` share it."""

import os
import stat
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from agent.figures import show_bytes
from agent.tool import Change, Effects, Output, Pointer, ToolError
from tools.diffs import Difference, unified_diff
from tools.encoding import decode_text
from tools.files import HASHED_BYTES, status_of
from tools.saving import save
from tools.syntax import syntax_warning
from tools.workspace import Workspace, content_hash

QUICK_BYTES = 64_000  # a change to a smaller file is over before a person could notice the wait
_RANGES_LOGGED = 50  # more is a renaming, with no one place to come back to


@dataclass(frozen=True)
class Target:
    path: Path
    name: str
    status: os.stat_result | None  # None when there is no such file yet

    @classmethod
    def of(cls, workspace: Workspace, argument: str) -> "Target":
        (path,) = write_effects(workspace, argument).writes
        name = workspace.name(path)
        status = status_of(path, name)
        if argument.endswith("/") or (status and stat.S_ISDIR(status.st_mode)):
            raise ToolError(f"{name} is a folder. Give the path of a file.")
        if status and status.st_size > HASHED_BYTES:
            raise ToolError(f"{name} is over {show_bytes(HASHED_BYTES)}. Change it with a command.")
        return cls(path, name, status)

    @property
    def size(self) -> int:
        return self.status.st_size if self.status else 0


@dataclass(frozen=True)
class PlannedWrite:
    target: Target
    before: bytes
    after: bytes
    guess: str = ""  # of its encoding

    @cached_property
    def _texts(self) -> tuple[str, str]:
        return decode_text(self.before), decode_text(self.after)

    @cached_property
    def difference(self) -> Difference:
        return unified_diff(self.target.name, *self._texts)

    def apply(self, report: str, *, whole: bool = False, known: bool = True) -> Output:
        diff, summary, lines = self.difference
        warning = syntax_warning(self.target.path, *self._texts)
        if self.after != self.before or self.target.status is None:
            save(self.target.path, [self.after], self.target.status)
        change = Change(str(self.target.path), content_hash(self.after), whole, known, lines[:_RANGES_LOGGED])
        report += f" The file is {self.guess}." if self.guess else ""
        saved = self.before if self.target.status else None, self.after
        return Output(head=report, foot=warning, changes=(change,), summary=summary, diff=diff, saved=saved)


def write_effects(workspace: Workspace, argument: str) -> Effects:
    if isinstance(argument, Pointer):
        raise ToolError(f"{argument} is a stored value and cannot be changed. Write it to a file first.")
    path = workspace.resolve(argument)
    return Effects(workspace.name(path), writes=(path,))
