"""What was taken from each file of the user's set-up, and what was left. Nothing is left in silence."""

import contextlib
import hashlib
import os
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from msgspec import Struct

from agent.text import one_line
from harness.paths import write_private
from harness.project import Checkout

FILES_NAMED = 3


class FileReport(Struct):
    file: str
    taken: list[str] = []
    left: list[str] = []  # told once, since the user is none the worse for it
    warnings: list[str] = []  # told at every start, as when a restriction does not hold


class Findings:
    def __init__(self, checkout: Checkout) -> None:
        self._checkout = checkout
        self.files: dict[Path, FileReport] = {}
        self._warned: set[tuple[str, str]] = set()

    def take(self, path: Path, what: str) -> None:
        _add(self._of(path).taken, what)

    def leave(self, path: Path, what: str) -> None:
        _add(self._of(path).left, what)

    def warn(self, path: Path, problem: str) -> None:
        _add(self._of(path).warnings, problem)

    def name(self, path: Path) -> str:
        if path.is_relative_to(self._checkout.top):
            return os.path.relpath(path, self._checkout.root)
        return f"~/{path.relative_to(Path.home())}" if path.is_relative_to(Path.home()) else str(path)

    def report(self) -> list[str]:
        lines = []
        for finding in self.files.values():
            rows = [("taken", ", ".join(finding.taken)), ("left", ", ".join(finding.left))]
            rows += [("warning", problem) for problem in finding.warnings]
            lines += [finding.file, *(f"  {label:8} {text}" for label, text in rows if text)]
        return lines

    def new_warnings(self) -> list[str]:
        """Those not yet given in this session."""
        every = [(each.file, problem) for each in self.files.values() for problem in each.warnings]
        new = [pair for pair in every if pair not in self._warned]
        self._warned.update(new)
        return [f"{files}: {problem}." for files, problems in _grouped(new).items() for problem in problems]

    def newly_left(self) -> str:
        """What no session of this project has named yet."""
        record, told = self._checkout.project.folder / "named", set()
        with contextlib.suppress(OSError, ValueError):
            told = set(record.read_text().split())
        every = {
            _digest(path, self._checkout.top, what): (each.file, what)
            for path, each in self.files.items()
            for what in each.left
        }
        if not (new := [pair for digest, pair in every.items() if digest not in told]):
            return ""
        with contextlib.suppress(OSError):
            write_private(record, "\n".join(sorted(told | every.keys())))
        lines = [f"  {files}: {', '.join(left)}" for files, left in _grouped(new).items()]
        return "\n".join(["Plimsoll does not use these. It says so once; /config keeps the list.", *lines])

    def _of(self, path: Path) -> FileReport:
        worktrees = self._checkout.project.worktrees
        if worktrees in path.parents and not path.is_relative_to(self._checkout.top):  # a copy of the same file
            path = self._checkout.top.joinpath(*path.relative_to(worktrees).parts[1:])
        return self.files.setdefault(path, FileReport(self.name(path)))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _add(texts: list[str], text: str) -> None:
    if (line := one_line(text, 400)) and line not in texts:
        texts.append(line)


def _digest(path: Path, top: Path, what: str) -> str:
    return hashlib.sha256(ascii((str(path).removeprefix(str(top)), what)).encode()).hexdigest()[:16]


def _grouped(pairs: Iterable[tuple[str, str]]) -> dict[str, list[str]]:
    """Texts by the files that share them, so that twenty agents with one odd key make one line."""
    files, grouped = defaultdict(list), defaultdict(list)
    for file, text in pairs:
        files[text].append(file)
    for text, names in files.items():
        more = f" and {len(names) - FILES_NAMED} more" * (len(names) > FILES_NAMED)
        grouped[", ".join(names[:FILES_NAMED]) + more].append(text)
    return grouped
