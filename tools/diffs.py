"""What differs between two versions of a text, found in about linear time."""

import difflib
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

_EXACT_LINES = 60  # difflib is quadratic, so longer stretches are first split at a line that both sides share
_HOPELESS_LINES = 1_000  # a stretch this long with no such line counts as replaced
_DIFF_CHARACTERS = 1_000_000  # nobody reviews more
_RANGES_SHOWN = 8


class Difference(NamedTuple):
    text: str
    size: str  # as in "+3 −1"
    lines: tuple[tuple[int, int], ...]  # each changed stretch of the new text; for a deletion, the line after it


def common_ends(old: Sequence[object], new: Sequence[object]) -> tuple[int, int]:
    """The lengths of the shared start, and of the shared end that does not overlap it."""
    shortest = min(len(old), len(new))
    start = _longest(shortest, lambda low, high: old[low:high] == new[low:high])
    end = _longest(
        shortest - start,
        lambda low, high: old[len(old) - high : len(old) - low] == new[len(new) - high : len(new) - low],
    )
    return start, end


def unified_diff(name: str, before: str, after: str) -> Difference:
    old, new = _split(before), _split(after)
    parts, lines, added, removed = [], [], 0, 0
    for group in LineMatcher(old, new).get_grouped_opcodes():
        parts.append(f"@@ -{_span(group[0][1], group[-1][2])} +{_span(group[0][3], group[-1][4])} @@\n")
        for tag, old_start, old_end, new_start, new_end in group:
            if tag == "equal":
                parts += _marked(" ", old[old_start:old_end])
            else:
                parts += _marked("-", old[old_start:old_end]) + _marked("+", new[new_start:new_end])
                added, removed = added + new_end - new_start, removed + old_end - old_start
                first = max(1, min(new_start + 1, len(new)))
                lines.append((first, max(first, new_end)))
    diff = f"--- a/{name}\n+++ b/{name}\n{''.join(parts)}" if parts else ""
    if len(diff) > _DIFF_CHARACTERS:
        diff = diff[:_DIFF_CHARACTERS] + "\n\\ The rest of the diff is left out\n"
    return Difference(diff, f"+{added} −{removed}", tuple(lines))


def show_ranges(lines: Sequence[tuple[int, int]]) -> str:
    """Such as "lines 3, 10-12"."""
    ranges = [str(first) if first == last else f"{first}-{last}" for first, last in lines]
    if len(ranges) > _RANGES_SHOWN + 1:
        ranges[_RANGES_SHOWN:] = [f"and {len(ranges) - _RANGES_SHOWN} more places up to {ranges[-1]}"]
    return f"line{'' if ranges == [str(lines[0][0])] else 's'} {', '.join(ranges)}"


def opcodes(old: list[str], new: list[str]) -> Sequence[tuple[str, int, int, int, int]]:
    """As difflib gives them."""
    return LineMatcher(old, new).get_opcodes()


def line_counts(before: str, after: str) -> tuple[int, int]:
    """Lines added and removed."""
    old, new = _split(before), _split(after)
    shared = sum(block.size for block in _shared(old, new, 0, 0))
    return len(new) - shared, len(old) - shared


class LineMatcher(difflib.SequenceMatcher[str]):
    def __init__(self, old: list[str], new: list[str]) -> None:
        super().__init__()
        self._blocks = [block for block in _shared(old, new, 0, 0) if block.size]
        self._blocks.append(difflib.Match(len(old), len(new), 0))

    def get_matching_blocks(self) -> list[difflib.Match]:
        joined: list[difflib.Match] = []
        for block in self._blocks:
            last = joined[-1] if joined else None
            if last and block.size and (last.a + last.size, last.b + last.size) == (block.a, block.b):
                joined[-1] = last._replace(size=last.size + block.size)
            else:
                joined.append(block)
        return joined


def _shared(old: list[str], new: list[str], old_at: int, new_at: int) -> Iterator[difflib.Match]:
    start, end = common_ends(old, new)
    yield difflib.Match(old_at, new_at, start)
    old, new = old[start : len(old) - end], new[start : len(new) - end]
    old_at, new_at = old_at + start, new_at + start
    longest = max(len(old), len(new))
    if longest > _EXACT_LINES and (anchor := _anchor(old, new)) is not None:
        left, right = old.index(anchor), new.index(anchor)
        yield from _shared(old[:left], new[:right], old_at, new_at)
        yield from _shared(old[left:], new[right:], old_at + left, new_at + right)
    elif old and new and longest < _HOPELESS_LINES:
        for block in difflib.SequenceMatcher(None, old, new).get_matching_blocks():
            yield difflib.Match(old_at + block.a, new_at + block.b, block.size)
    yield difflib.Match(old_at + len(old), new_at + len(new), end)


def _anchor(old: list[str], new: list[str]) -> str | None:
    """The middle one of the lines that each side has once."""
    in_new = Counter(new)
    once = [line for line, count in Counter(old).items() if count == 1 and in_new.get(line) == 1]
    return once[len(once) // 2] if once else None


def _longest(most: int, same: Callable[[int, int], bool]) -> int:
    low, high = 0, most
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if same(low, middle) else (low, middle - 1)
    return low


def _split(text: str) -> list[str]:
    *whole, rest = text.split("\n")
    return [*whole, rest + "\n\\ No newline at end of file"] if rest else whole


def _marked(mark: str, lines: list[str]) -> list[str]:
    return [f"{mark}{line}\n" for line in lines]


def _span(start: int, end: int) -> str:
    return f"{start + (end > start)},{end - start}"
