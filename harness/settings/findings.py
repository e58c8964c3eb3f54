"""What was taken from each file of the user's set-up, and what was left. Nothing is left in silence."""

import contextlib
import hashlib
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from msgspec import Struct

from agent.figures import counted, first_few
from agent.text import one_line
from harness.paths import write_private
from harness.project import Checkout

FILES_NAMED = 3
COLLECTION = re.compile(r".*?/(?:agents|commands|skills|rules)/")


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
            rows = [("used", ", ".join(finding.taken)), ("not used", ", ".join(finding.left))]
            rows += [("warning", problem) for problem in finding.warnings]
            lines += [finding.file, *(f"  {label:9} {text}" for label, text in rows if text)]
        return lines

    def new_warnings(self) -> list[str]:
        """Those not yet given in this session."""
        every = [(each.file, problem) for each in self.files.values() for problem in each.warnings]
        new = [pair for pair in every if pair not in self._warned]
        self._warned.update(new)
        return [f"{first_few(files, FILES_NAMED)}: {problem}." for problem, files in _files_by_text(new).items()]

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
        return "\n".join(
            ["Plimsoll does not use these. You are told only once; /config lists them again.", *_lines_by_folder(new)]
        )

    def _of(self, path: Path) -> FileReport:
        worktrees = self._checkout.project.worktrees
        if worktrees in path.parents and not path.is_relative_to(self._checkout.top):  # a copy of the same file
            path = self._checkout.top.joinpath(*path.relative_to(worktrees).parts[1:])
        return self.files.setdefault(path, FileReport(self.name(path)))


def _add(texts: list[str], text: str) -> None:
    if (line := one_line(text, 400)) and line not in texts:
        texts.append(line)


def _digest(path: Path, top: Path, what: str) -> str:
    return hashlib.sha256(ascii((str(path).removeprefix(str(top)), what)).encode()).hexdigest()[:16]


def _files_by_text(pairs: Iterable[tuple[str, str]]) -> dict[str, list[str]]:
    files = defaultdict(list)
    for file, text in pairs:
        files[text].append(file)
    return files


def _lines_by_folder(pairs: list[tuple[str, str]]) -> Iterator[str]:
    """Sixty agents with a few odd keys each make one line."""
    folders = defaultdict(list)
    for file, text in pairs:
        folder = COLLECTION.match(file)
        folders[folder[0] if folder else file].append((file[folder.end() :] if folder else "", text))
    for place, members in folders.items():
        notes = {
            text: files[0] if len(files) == 1 else counted(len(files), "file")
            for text, files in _files_by_text(members).items()
        }
        yield f"  {place}: " + ", ".join(f"{text} [{note}]" if note else text for text, note in notes.items())
