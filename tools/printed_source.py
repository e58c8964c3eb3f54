"""Finds the lines of a command's output that are the project's source, whichever program printed them."""

import contextlib
import glob
import itertools
import os
import re
import stat
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path

from agent.tool import Page, PrintedSource
from tools.encoding import decode_text, is_binary
from tools.letter_case import real
from tools.outline import outliner
from tools.paging import LINE_CHARACTERS
from tools.stamps import stamp_of
from tools.syntax import PARSED_BYTES, language_of
from tools.threads import stop_if_cancelled
from tools.workspace import Workspace, content_hash

_MOST_WORDS = 200  # a longer command is a script, and looking up each word would slow it
_MOST_FOLDERS = 4
_MOST_BYTES = 2_000_000  # of all the files that one output is compared with
_SHORTEST_PASSAGE = 3  # lines with text; fewer match by chance, unless they are the whole file
_LOG_SUFFIXES = (".log", ".out")  # stored output, of which the end and the errors matter most
_WORD = re.compile(r"""'([^'\n]*)'|"([^"\n]*)"|((?:\\ |[^\s"';|&<>()])+)""")
_LINE_LABEL = re.compile(r"(?:[^\s:]{1,300}?[:-](?=\d+[:-]))?\s*\d+(?:[:-]|\s+\|?|$)")  # `  12  `, `12:` or `a.py:12:`

Named = dict[Path, os.stat_result]


def named_files(workspace: Workspace, command: str, hidden: Callable[[Path], bool]) -> Named:
    """The workspace's files that a command names, as they are before it runs. It may first change to a folder."""
    words = list(itertools.islice(dict.fromkeys(_words(command)), _MOST_WORDS))
    cwd, named, room = str(workspace.cwd), Named(), _MOST_BYTES
    folders = [cwd, *(folder for word in words if os.path.isdir(folder := os.path.join(cwd, word)))]
    for word, folder in itertools.product(words, folders[:_MOST_FOLDERS]):
        for name in _matches(folder, word):
            with contextlib.suppress(OSError):
                status, path = os.stat(name), real(name)
                fits = stat.S_ISREG(status.st_mode) and status.st_size <= min(room, PARSED_BYTES)
                if fits and path not in named and _may_be_source(workspace, path) and not hidden(path):
                    named[path], room = status, room - status.st_size
    return named


def printed_source(workspace: Workspace, body: bytes | Path, named: Named) -> PrintedSource | None:
    """The files only say where the printed lines stand. No line comes from them that the command did not print."""
    if isinstance(body, Path):
        with body.open("rb") as file:
            body = file.read(PARSED_BYTES + 1)
    if len(body) > PARSED_BYTES or is_binary(body):
        return None
    rows = _lines(decode_text(body))
    verbatim, unlabelled = _Reading(rows), _Reading([_unlabelled(row) for row in rows])
    found, passages = set[int](), list[Page]()
    for path, data in _contents(named):
        stop_if_cancelled()
        text = decode_text(data)
        if verbatim.places.keys().isdisjoint(lines := _lines(text)) and not unlabelled.places:
            continue
        lines = _lines(masked) if (masked := workspace.mask(text)) != text else lines
        for reading, own in ((verbatim, lines), (unlabelled, [line.strip() for line in lines])):
            found.update(at for line in reading.places.keys() & own for at in reading.places[line])
            run, first = reading.longest_run(own)
            if (shown := rows[run.start : run.stop]) and max(map(len, shown)) <= LINE_CHARACTERS:
                name, digest, outline = workspace.name(path), content_hash(data), outliner(path, len(data))
                passages.append(Page(str(path), name, first, shown, len(lines), hash=digest, outline=outline))
                found.update(run)
    if not found:
        return None
    passage = max(passages, key=lambda page: len(page.lines), default=None)
    alone = passage is not None and len(passage.lines) == len(rows)
    return PrintedSource(frozenset(at + 1 for at in found), sum(len(rows[at]) + 1 for at in found), passage, alone)


class _Reading:
    """The rows of an output, in a form in which they may equal a file's lines."""

    def __init__(self, rows: list[str]) -> None:
        self._rows = rows
        self.places = defaultdict[str, list[int]](list)
        for at, row in enumerate(rows):
            if row.strip() and len(row) <= LINE_CHARACTERS:
                self.places[row].append(at)

    def longest_run(self, lines: list[str]) -> tuple[range, int]:
        """Rows that are consecutive lines, and the number of the first line.

        A run grows from a line that the file holds only once, so its numbers are certain and the search is linear.
        """
        rows, counts = self._rows, Counter(lines)
        single = ((index, line) for index, line in enumerate(lines) if counts[line] == 1 and line in self.places)
        best, first, stop = range(0), 0, 0
        for at, shift in sorted((at, index - at) for index, line in single for at in self.places[line]):
            if at < stop:
                continue
            start, stop = at, at
            while min(start, start + shift) > 0 and rows[start - 1] == lines[start + shift - 1]:
                start -= 1
            while stop < min(len(rows), len(lines) - shift) and rows[stop] == lines[stop + shift]:
                stop += 1
            if stop - start > len(best):
                best, first = range(start, stop), start + shift + 1
        trusted = len(best) == len(lines) or sum(bool(rows[at].strip()) for at in best) >= _SHORTEST_PASSAGE
        return (best, first) if trusted else (range(0), 0)


def _lines(text: str) -> list[str]:
    return text.removesuffix("\n").split("\n")


def _unlabelled(row: str) -> str:
    """The row without its line number and indentation. One with text but no number gets what no line can equal."""
    if label := _LINE_LABEL.match(row):
        return row[label.end() :].strip()
    return "\n" if row.strip() else ""


def _words(command: str) -> Iterator[str]:
    """Loosely, since the content decides. Quoted text may be one name or a script, and `HEAD:a.py` names a file."""
    for single, double, bare in _WORD.findall(command):
        if word := single or double or bare.replace("\\ ", " "):
            yield from filter(None, (word, *re.split(r"""[\s"':=;|()]""", word)))


def _matches(folder: str, word: str) -> list[str]:
    parent, name = os.path.split(os.path.join(folder, word))
    if "*" not in name or os.path.lexists(os.path.join(parent, name)):
        return [os.path.join(parent, name)]
    return [os.path.join(parent, each) for each in itertools.islice(glob.iglob(name, root_dir=parent), _MOST_WORDS)]


def _may_be_source(workspace: Workspace, path: Path) -> bool:
    private = any(path.is_relative_to(folder) for folder in workspace.private)
    return path.is_relative_to(workspace.root) and not private and path.suffix.lower() not in _LOG_SUFFIXES


def _contents(named: Named) -> Iterator[tuple[Path, bytes]]:
    """A file that the command wrote, as `tee` does, holds its output, unless it is in a programming language."""
    for path, before in named.items():
        with contextlib.suppress(OSError):
            now = path.stat()
            if not stat.S_ISREG(now.st_mode) or now.st_size > PARSED_BYTES or os.path.realpath(path) != str(path):
                continue
            unchanged = stamp_of(now) == stamp_of(before)
            if (unchanged or language_of(path)) and not is_binary(data := path.read_bytes()):
                yield path, data
