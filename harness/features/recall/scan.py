"""Searching what is not indexed, with ripgrep."""

import asyncio
import re
from collections.abc import Sequence
from pathlib import Path

from agent.text import settled
from harness.features.recall.index import Hit, Searchable
from harness.features.recall.passages import PASSAGE_CHARACTERS, RESULTS_HEAD, Passage
from harness.features.recall.query import Query
from tools import ripgrep

LINES_A_SOURCE = 8
SOURCES_A_RUN = 200  # keeps the command line short
OUTPUT_BYTES = 4_000_000
COUNTED_BYTES = 20_000_000  # further into one line, a byte is taken for a character
_MATCH = re.compile(rb"([^\0\n]+)\0(\d+):(\d+):(\d+):[^\n]*\n")


async def scan(sources: Sequence[Searchable], query: Query) -> list[Hit]:
    """Lines that hold the whole text or, failing that, its most telling word."""
    telling = max(query.identifiers or query.words, key=len, default=query.text)
    for needle in dict.fromkeys((query.text.lower(), telling.lower())):
        found = []
        for start in range(0, len(sources), SOURCES_A_RUN):
            found += await _lines_with(needle, sources[start : start + SOURCES_A_RUN])
        if found:
            return sorted(found, key=lambda hit: -query.fit(hit.passage.text))
    return []


async def _lines_with(needle: str, sources: Sequence[Searchable]) -> list[Hit]:
    options = ["--text", "--encoding=none", "--fixed-strings", "--ignore-case", "--with-filename", "--no-heading"]
    options += ["--line-number", "--column", "--byte-offset", "--max-columns=1", f"--max-count={LINES_A_SOURCE}"]
    files = {bytes(source.file): source for source in sources}
    arguments = [*options, f"--regexp={needle}", "--", *(str(source.file) for source in sources)]
    output = await ripgrep.run(arguments, Path("/"), OUTPUT_BYTES)
    order = {file: place for place, file in enumerate(files)}
    matches = sorted((m for m in _MATCH.findall(output) if m[0] in files), key=lambda match: order[match[0]])
    hits = await asyncio.to_thread(lambda: [_hit(files[match[0]], *map(int, match[1:])) for match in matches])
    return [hit for hit in hits if not hit.passage.text.startswith((RESULTS_HEAD, "query: "))]


def _hit(source: Searchable, line: int, column: int, line_start: int) -> Hit:
    skipped = max(0, column - 1 - PASSAGE_CHARACTERS // 2)
    with source.file.open("rb") as file:
        file.seek(line_start)
        before = len(file.read(skipped).decode(errors="ignore")) if skipped <= COUNTED_BYTES else skipped
        file.seek(line_start + skipped)
        text = file.read(PASSAGE_CHARACTERS).decode(errors="ignore")
    lines = text.split("\n")[: 1 if skipped else 3]
    return Hit(source.name, Passage(line, before + 1 if skipped else 0, "\n".join(map(settled, lines))))
