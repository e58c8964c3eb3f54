"""Finds the lines of a command's output that are the project's source, whichever program printed them."""

import contextlib
import difflib
import glob
import itertools
import os
import re
import stat
from collections.abc import Callable, Iterator
from pathlib import Path

from agent.tool import Page, PrintedSource
from tools.encoding import decode_text, is_binary
from tools.outline import outliner
from tools.syntax import PARSED_BYTES, language_of
from tools.threads import stop_if_cancelled
from tools.workspace import Workspace, content_hash

_MOST_WORDS = 200  # a longer command is a script, and looking up each word would slow it
_MOST_FOLDERS = 4
_MOST_BYTES = 2_000_000  # of all the files that one output is compared with
_SHORTEST_PASSAGE = 3  # lines with text; fewer match by chance, unless they are the whole file
_LOG_SUFFIXES = (".log", ".out")  # stored output, of which the end and the errors matter most
_WORD = re.compile(r"""'([^'\n]*)'|"([^"\n]*)"|((?:\\ |[^\s"';|&<>()])+)""")
_LINE_LABEL = re.compile(r"(?:[^\s:]+?[:-](?=\d+[:-]))?\s*\d+(?:[:-]|\s+\|?|$)")  # `  12  `, `12:` or `a.py:12:`

Named = dict[Path, os.stat_result]


def named_files(workspace: Workspace, command: str, hidden: Callable[[Path], bool]) -> Named:
    """The workspace's files that a command names, as they are before it runs. It may first change to a folder."""
    words = list(itertools.islice(dict.fromkeys(_words(command)), _MOST_WORDS))
    cwd, named, room = str(workspace.cwd), Named(), _MOST_BYTES
    folders = [cwd, *(folder for word in words if os.path.isdir(folder := os.path.join(cwd, word)))]
    for word, folder in itertools.product(words, folders[:_MOST_FOLDERS]):
        for name in _matches(folder, word):
            with contextlib.suppress(OSError):
                status, path = os.stat(name), Path(os.path.realpath(name))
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
    rows = decode_text(body).removesuffix("\n").split("\n")
    unlabelled = [
        row[label.end() :].strip() if (label := _LINE_LABEL.match(row)) else row.strip() and "\n" for row in rows
    ]
    found, passages = set[int](), list[Page]()
    for path, data in _contents(named):
        stop_if_cancelled()
        lines = workspace.mask(decode_text(data)).removesuffix("\n").split("\n")
        for printed, own in ((rows, lines), (unlabelled, [line.strip() for line in lines])):
            known = {line for line in own if line.strip() and len(line) <= workspace.limits.line_characters}
            matching = {at for at, row in enumerate(printed) if row in known}
            if matching and (run := _longest_run(printed, own)):
                shown, outline = rows[run.a : run.a + run.size], outliner(path, len(data))
                if max(map(len, shown)) <= workspace.limits.line_characters:
                    name, digest = workspace.name(path), content_hash(data)
                    passages.append(Page(str(path), name, run.b + 1, shown, len(lines), hash=digest, outline=outline))
                    matching.update(range(run.a, run.a + run.size))
            found |= matching
    if not found:
        return None
    passage = max(passages, key=lambda page: len(page.lines), default=None)
    alone = passage is not None and len(passage.lines) == len(rows)
    return PrintedSource(frozenset(at + 1 for at in found), sum(len(rows[at]) + 1 for at in found), passage, alone)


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
            unchanged = (now.st_size, now.st_mtime_ns) == (before.st_size, before.st_mtime_ns)
            if (unchanged or language_of(path)) and not is_binary(data := path.read_bytes()):
                yield path, data


def _longest_run(rows: list[str], lines: list[str]) -> difflib.Match | None:
    """None if it is too short to trust, or stands twice in the file, so that its line numbers are in doubt."""
    run = difflib.SequenceMatcher(None, rows, lines).find_longest_match()
    shared = lines[run.b : run.b + run.size]
    if run.size < len(lines) and sum(bool(line.strip()) for line in shared) < _SHORTEST_PASSAGE:
        return None
    text, wanted = "\n".join(["", *lines, ""]), "\n".join(["", *shared, ""])
    return run if text.find(wanted) == text.rfind(wanted) else None
