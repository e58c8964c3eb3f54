"""The head, the tail and the error lines of a stored text, in bounded memory."""

import codecs
import subprocess
from collections.abc import Set
from pathlib import Path
from typing import BinaryIO

from agent.text import settled
from harness.log.entries import Stored
from harness.log.tokens import text_tokens
from harness.window.markers import not_shown
from tools.ripgrep import executable

HEAD, TAIL, ERRORS = 0.40, 0.48, 0.12  # shares of the room; a failure is mostly told at the end
ERROR_LINE = r"\b(error|failed|failure|fatal|panic(ked)?|traceback)\b|\w(?-i:Error|Exception)\b|(?-i:\bFAIL\b)"
# A test runner's line for a test that passed, whatever the test's name says: pytest, unittest, cargo, Go, TAP and Jest.
PASSED_LINE = r"\b(PASSED|XFAIL|SKIPPED)\b|\.\.\. ok\s*$|^\d+:\s*(--- PASS|=== RUN|PASS\b|ok\b|✓|✔)"
ERROR_LINES = 12
ERROR_WIDTH = 200
CHUNK_BYTES = 1 << 20
CONTINUATION_BYTES = bytes(range(0x80, 0xC0))
MOST_BYTES_A_TOKEN = 6  # a first guess at the room, which then shrinks until the text fits


def excerpt(
    value: Stored, file: Path, characters: int, tokens: int, *, with_errors: bool, source_rows: Set[int] = frozenset()
) -> str:
    """`source_rows` are the numbers of lines that are source code, and so report no error whatever they say."""
    with file.open("rb", buffering=0) as opened:
        total = sum(chunk.count(b"\n") for chunk in iter(lambda: opened.read(CHUNK_BYTES), b""))
        room = min(characters, tokens * MOST_BYTES_A_TOKEN, value.size - 1)
        while True:
            text = _cut(value, opened, total, max(room, 0), with_errors, source_rows)
            excess = max(text_tokens(text) / max(tokens, 1), len(text) / characters)
            if excess <= 1 or room <= 0:
                return text
            room = int(room / excess * 0.97) - 20


def _cut(value: Stored, opened: BinaryIO, newlines: int, room: int, with_errors: bool, source_rows: Set[int]) -> str:
    opened.seek(0)
    head = opened.read(int(room * (HEAD if with_errors else HEAD + ERRORS)))
    if (end := head.rfind(b"\n")) >= len(head) // 2:
        head = head[: end + 1]
    head = head[: codecs.utf_8_decode(head, "replace", False)[1]]  # neither cut may fall inside a character
    opened.seek(value.size - int(room * TAIL))
    tail = opened.read().lstrip(CONTINUATION_BYTES)
    if 0 <= (start := tail.find(b"\n")) < len(tail) // 2:
        tail = tail[start + 1 :]
    first = head.count(b"\n") + 1
    last = max(first, newlines - tail.count(b"\n"))
    column = len(head.rpartition(b"\n")[2].decode(errors="ignore"))
    where = f"offset={first}, " + (f"column={column + 1}" if column else f"limit={last - first + 1}")
    gap = not_shown(
        f"lines {first}-{last}, {value.size - len(head) - len(tail):,} bytes. All of it is in {value.label}: "
        f'grep it, or read(path="{value.pointer}", {where})'
    )
    errors = _error_lines(opened, len(head), first, last, int(room * ERRORS) * with_errors, source_rows)
    middle = ["[error lines in that part:]", *errors, "[the end:]"] if errors else []
    return "\n".join(filter(None, [_text(head), gap, *middle, _text(tail)]))


def _error_lines(opened: BinaryIO, start: int, first: int, last: int, room: int, source_rows: Set[int]) -> list[str]:
    if room < ERROR_WIDTH // 2:
        return []
    opened.seek(start)
    search = [executable(), "--no-config", "--text"]
    limits = [f"--max-count={ERROR_LINES + len(source_rows)}", f"--max-columns={ERROR_WIDTH}", "--max-columns-preview"]
    with subprocess.Popen(
        [*search, "--no-unicode", "-in", ERROR_LINE, "-"], stdin=opened, stdout=subprocess.PIPE
    ) as errors:
        found = subprocess.run([*search, *limits, "-v", PASSED_LINE, "-"], stdin=errors.stdout, capture_output=True)
        errors.kill()
    lines = []
    for match in found.stdout.split(b"\n")[:-1]:
        number, _, text = match.partition(b":")
        if first + int(number) - 1 in source_rows:
            continue
        line = f"{first + int(number) - 1}: {_text(text)}"
        room -= len(line)
        if room < 0 or first + int(number) - 1 > last:
            break
        lines.append(line)
    return lines[:ERROR_LINES]


def _text(data: bytes) -> str:
    return settled(data.decode(errors="replace")).removesuffix("\n")
