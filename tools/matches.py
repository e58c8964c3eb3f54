"""Ripgrep's lines, as the model sees them."""

import functools
import os
import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from tools.encoding import Form, shown
from tools.files import CHUNK_BYTES, chunks_of
from tools.stamps import stamp_of
from tools.threads import stop_if_cancelled

LINE_BYTES = 300  # wider than code that people write; of a longer line, a window this wide is shown
_BEFORE_MATCH = 100

OPTIONS = (
    *("--with-filename", "--no-heading", "--line-number", "--column", "--byte-offset", "--no-context-separator"),
    *(f"--max-columns={LINE_BYTES}", "--max-columns-preview"),
)
_LINE = re.compile(rb"([^\0]+)\0(\d+)(?::(\d+):|-)(\d+)[:-]([^\n]*)\n")
_CUT = re.compile(rb" \[\.\.\. (?:\d+ more match(?:es)?|omitted end of long line)\]$")


class Line(NamedTuple):
    number: int
    column: int  # of the first match, in bytes from 1; 0 for a line of context
    offset: int  # of the line in its file, after any byte order mark
    text: bytes


def by_file(outputs: Iterable[bytes]) -> dict[str, list[Line]]:
    """Where several outputs have a file, the last one counts."""
    return {name: lines for output in outputs for name, lines in _parsed(output).items()}


def _parsed(output: bytes) -> dict[str, list[Line]]:
    files: dict[bytes, list[Line]] = defaultdict(list)
    for name, number, column, offset, text in _LINE.findall(output):
        # A notice about a binary file has no NUL, and so runs into the next name.
        name = name.rpartition(b")\n")[2]
        files[name].append(Line(int(number), int(column or 0), int(offset), text.rstrip(b"\r")))
    return {os.fsdecode(name).removeprefix("./"): lines for name, lines in files.items()}


def render(line: Line, path: Path) -> str:
    text, cut = _CUT.subn(b"", line.text)
    if cut and line.column and (window := _window(line, path)):
        return window
    return f"{line.number}{':' if line.column else '-'}{_decoded(text, path)}{'…' if cut else ''}"


def _window(line: Line, path: Path) -> str:
    """The text round a match in a long line, with its column in characters, as `read` counts it."""
    try:
        with path.open("rb") as file:
            form = Form.of(file.read(CHUNK_BYTES))
            if form.mark and form.codec != "utf-8":  # ripgrep's offsets are those of its own conversion
                return ""
            file.seek(len(form.mark) + line.offset)
            decoder, left, column, before = form.decoder(), line.column - 1, 1, ""
            while left and (chunk := file.read(min(left, CHUNK_BYTES))):
                stop_if_cancelled()
                text = decoder.decode(chunk)
                left, column, before = left - len(chunk), column + len(text), (before + text)[-_BEFORE_MATCH:]
            after, ended, _ = decoder.decode(file.read(LINE_BYTES - len(before))).partition("\n")
    except OSError:
        return ""
    start = "…" if column - 1 > len(before) else ""
    return f"{line.number}:[column {column}] {start}{shown(before + after).rstrip(chr(13))}{'' if ended else '…'}"


def _decoded(data: bytes, path: Path) -> str:
    try:
        return data.decode()
    except UnicodeDecodeError:
        return shown(_form_of(path, stamp_of(path.stat())).decoder().decode(data, final=True))


@functools.lru_cache(maxsize=1)  # a file's matches come together
def _form_of(path: Path, stamp: bytes) -> Form:
    form = Form.of(next(chunks_of(path), b""))
    return Form() if form.mark else form  # ripgrep has converted those
