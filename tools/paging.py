"""A page of lines from a text file of any size, in bounded memory."""

import itertools
import sys
from collections.abc import Iterator
from pathlib import Path

from agent.tool import Page, ToolError
from tools.encoding import Form, decode_chunks
from tools.files import HASHED_BYTES, chunks_of, file_hash
from tools.outline import outliner
from tools.workspace import Limits, Mask, content_hash

LINE_CHARACTERS = 2_000  # a longer line is data or minified code
WHOLE_FILE_BYTES = 256_000  # a larger file is never loaded whole to be read
_LINES_IN_A_PART = 5  # a part of a long line is as long as this many clipped lines: enough to see round a match
MARKER_CHARACTERS = 120  # a rest this short is shown past the budget, since saying how to get it would take as much


def text_page(
    path: Path,
    name: str,
    limits: Limits,
    offset: int,
    limit: int | None,
    column: int | None,
    mask: Mask = str,
) -> Page:
    size = path.stat().st_size
    digest, total, forms = None, None, [Form()]
    if size <= WHOLE_FILE_BYTES:
        data = path.read_bytes()
        text = "".join(decode_chunks(iter([data]), forms.append))
        digest, total, chunks = content_hash(data), _count_lines(iter([text])), iter([text])
    else:
        if size <= HASHED_BYTES:
            digest, total = file_hash(path), _count_lines(decode_chunks(chunks_of(path)))
        chunks = decode_chunks(chunks_of(path), forms.append)

    passed, chunks = _skip_lines(chunks, offset - 1)
    chunks = map(mask, chunks)
    if column is None:
        source = _clipped(chunks, 0, LINE_CHARACTERS)
    else:
        source = _clipped(chunks, column - 1, min(LINE_CHARACTERS * _LINES_IN_A_PART, limits.read_bytes))
        limit = 1
    lines, lengths, ended = _take(source, limit, limits, MARKER_CHARACTERS + len(name))

    if not lines and offset > 1:
        raise ToolError(f"{name} ends at line {passed}, before offset {offset}.")
    if column is not None and lines and column > max(lengths[0], 1):
        raise ToolError(f"Line {offset} of {name} ends at column {lengths[0]}.")
    skipped = (column or 1) - 1
    return Page(
        path=str(path),
        name=name,
        first=offset,
        lines=lines,
        total=offset - 1 + len(lines) if ended else total,
        more=not ended and len(lines) != limit,
        wanted_last=offset + limit - 1 if limit else None,
        hash=digest,
        clipped={offset + n: length for n, length in enumerate(lengths) if length > skipped + len(lines[n])},
        column=column if lines else None,
        outline=outliner(path, size),
        guess=forms[-1].guess,
    )


def _count_lines(chunks: Iterator[str]) -> int:
    return _skip_lines(chunks, sys.maxsize)[0]


def _skip_lines(chunks: Iterator[str], count: int) -> tuple[int, Iterator[str]]:
    """How many lines there were to skip, up to `count`, and the text after them."""
    if not count:
        return 0, chunks
    passed, last = 0, "\n"
    for chunk in filter(None, chunks):
        here = chunk.count("\n")
        if passed + here >= count:
            return count, itertools.chain([chunk.split("\n", count - passed)[-1]], chunks)
        passed, last = passed + here, chunk[-1]
    return passed + (last != "\n"), chunks


def _clipped(chunks: Iterator[str], start: int, width: int) -> Iterator[tuple[str, int]]:
    for line, length in _lines(chunks, start, width + MARKER_CHARACTERS):
        yield line if start + len(line) >= length else line[:width], length


def _lines(chunks: Iterator[str], start: int, width: int) -> Iterator[tuple[str, int]]:
    """At most `width` characters of each line from `start`, with the line's full length."""
    kept, length, end = "", 0, start + width
    for chunk in chunks:
        *whole, rest = chunk.split("\n")
        for piece in whole:
            if length:
                yield kept + piece[max(0, start - length) : max(0, end - length)], length + len(piece)
                kept, length = "", 0
            else:
                yield piece[start:end], len(piece)
        kept += rest[max(0, start - length) : max(0, end - length)]
        length += len(rest)
    if length:
        yield kept, length


def _take(
    source: Iterator[tuple[str, int]], limit: int | None, limits: Limits, slack: int
) -> tuple[list[str], list[int], bool]:
    """The lines that fit, their full lengths, and whether the file ends there. A rest within `slack` comes too."""
    lines: list[str] = []
    lengths: list[int] = []
    room, fitting = limits.read_bytes, 0
    for line, length in source:
        if len(lines) == limit:
            return lines, lengths, False
        room -= (len(line) if line.isascii() else len(line.encode())) + 1
        if not lines or (room >= 0 and len(lines) < limits.read_lines):
            fitting += 1
        elif (slack := slack - len(line) - 1) < 0:
            return lines[:fitting], lengths[:fitting], False
        lines.append(line)
        lengths.append(length)
    return lines, lengths, True
