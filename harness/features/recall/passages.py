"""Text cut into passages that are small enough to rank and to embed."""

import re
from collections.abc import Iterator
from typing import NamedTuple, get_args

from harness.log.entries import Source

PASSAGE_CHARACTERS = 1_000  # about as much as the embedding model reads
OVERLAP = 100  # between the parts of a long line, so that a cut splits no phrase
RESULTS_HEAD = "[search, "

# The same item is in many archives. Starting afresh at each one cuts it the same way every time.
_HEADING = re.compile(rf"## ({'|'.join(get_args(Source))})( |$)|--- (page|cell) \d+ ---$")


class Passage(NamedTuple):
    line: int
    column: int  # 0 unless it is part of one long line
    text: str
    label: str = ""  # the page or cell that it is on


def passages(text: str) -> Iterator[Passage]:
    held: list[str] = []
    first = size = 0
    label = ""
    for number, line in _without_searches(text.split("\n")):
        heading = _HEADING.match(line)
        if held and (heading or number != first + len(held) or size + len(line) > PASSAGE_CHARACTERS):
            yield Passage(first, 0, "\n".join(held), label)
            held = []
        if heading:
            label = line.strip("- ") if heading[3] else ""
        if len(line) > PASSAGE_CHARACTERS:
            for start in range(0, len(line) - OVERLAP, PASSAGE_CHARACTERS - OVERLAP):
                yield Passage(number, start + 1, line[start : start + PASSAGE_CHARACTERS], label)
        elif held:
            held.append(line)
            size += len(line) + 1
        elif line.strip():
            held, first, size = [line], number, len(line)
    if held:
        yield Passage(first, 0, "\n".join(held), label)


def _without_searches(lines: list[str]) -> Iterator[tuple[int, str]]:
    """An earlier search would match its own query, and its results are copies."""
    in_results = False
    for at, line in enumerate(lines):
        in_results = line.startswith(RESULTS_HEAD) or (in_results and bool(line))
        titles_results = line.startswith("## ") and "".join(lines[at + 1 : at + 2]).startswith(RESULTS_HEAD)
        is_call = line == "[call search]" or (at > 0 and lines[at - 1] == "[call search]")
        if not (in_results or titles_results or is_call):
            yield at + 1, line
