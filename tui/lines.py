"""Styled lines, which are all that the screen is made of. There is no markup, so outside text cannot become any."""

import re
from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise

from rich.cells import cell_len, chop_cells

from agent.text import one_line, plain

Span = tuple[str, str]  # text, and the theme's roles for it, such as "accent bold"
Line = list[Span]

# Tags stand among the roles. These say what a click does, and the rest of the tag is a key or a command's name.
PRESS, RUN, COPY = "@press:", "@run:", "@copy"
# And these say what a copy takes: a row from its last START to its END, or to its WRAP and on into the next row.
START: Span = ("", "@start")
END: Span = ("", "@end")
WRAP = "@wrap:"  # with the number of spaces that the break swallowed
WAS_TAB = "@tab"

TAB = 4
_WORD = re.compile(r" *[^ ]+ *| +")


def cells(text: str) -> int:
    return len(text) if text.isascii() else cell_len(text)


def width_of(line: Line) -> int:
    return sum([cells(text) for text, _ in line])


def text_of(line: Line) -> str:
    return "".join([text for text, _ in line])


def clean(text: str) -> str:
    """Outside text, ready to be split at newlines and measured."""
    return plain(text).expandtabs(TAB)


def headline(text: str, width: int) -> str:
    """On one row, with its line ends marked, since two commands must not read as one."""
    return one_line(" ↵ ".join(filter(str.strip, text[: width * 8].split("\n"))), width)


def tag_at(line: Line, column: int, prefix: str) -> str:
    """The rest of the tag with that prefix on the span in that column."""
    for text, style in line:
        if (column := column - cells(text)) < 0:
            return next((tag.removeprefix(prefix) or tag for tag in style.split() if tag.startswith(prefix)), "")
    return ""


def swallowed(style: str) -> int:
    """The spaces that a span with the WRAP tag stands for."""
    return int(style.partition(WRAP)[2].split()[0])


def untabbed(line: Line) -> Line:
    """Tabs as spaces that are copied as tabs."""
    spans: Line = []
    for text, style in line:
        for piece in re.split("(\t)", text):
            spans.append(
                (" " * (TAB - width_of(spans) % TAB), f"{style} {WAS_TAB}") if piece == "\t" else (piece, style)
            )
    return spans


def styled(line: Line, style: str) -> Line:
    return [(text, f"{own} {style}") for text, own in line]


def offset_at(text: str, column: int) -> int:
    """How many characters fit in that many cells."""
    if text.isascii() or column <= 0:
        return max(0, min(column, len(text)))
    first = next(iter(chop_cells(text[: column * 8], column)), "")
    return len(first) if cells(first) <= column else 0


def part(line: Line, start: int, end: int | None = None) -> Line:
    """The characters from `start` to `end`."""
    taken, at = [], 0
    for text, style in line:
        if piece := text[max(0, start - at) : None if end is None else max(0, end - at)]:
            taken.append((piece, style))
        at += len(text)
    return taken


def marked(line: Line, start: int, end: int, style: str) -> Line:
    return [*part(line, 0, start), *styled(part(line, start, end), style), *part(line, end)]


def clip(line: Line, width: int) -> Line:
    if width_of(line) <= width:
        return line
    kept = part(line, 0, offset_at(text_of(line), width - 1))
    return [*kept, ("…", kept[-1][1] if kept else "")] if width > 0 else []


def fit(line: Line, width: int, fill: str = "") -> Line:
    """Exactly that wide."""
    spare = width - width_of(line)
    if spare < 0:
        line = clip(line, width)
        spare = width - width_of(line)
    return [*line, (" " * spare, fill)] if spare > 0 else line


def spread(left: Line, right: Line, width: int) -> Line:
    """One part at each edge. The left one gives way."""
    return [*fit(left, width - width_of(right) - 1), (" ", ""), *right] if right else clip(left, width)


def joined(parts: Iterable[Line], gap: Span = (" · ", "faint")) -> Line:
    return [span for line in parts if line for span in (gap, *line)][1:]


def packed(parts: Sequence[tuple[int, Line]], width: int, gap: Span = (" · ", "faint")) -> Line:
    """The parts in their order. Those with the highest rank are left out until the rest fit."""
    kept = [(rank, line) for rank, line in parts if line]
    while width_of(whole := joined((line for _, line in kept), gap)) > width and len(kept) > 1:
        kept.remove(max(reversed(kept), key=lambda ranked: ranked[0]))
    return clip(whole, width)


def breaks(text: str, width: int, measure: Callable[[str], int] = cells) -> list[int]:
    """Where each row of a wrapped line starts. Spaces stay at the end of the row before."""
    starts, used, width = [0], 0, max(width, 2)
    if measure(text) <= width:
        return starts
    for match in _WORD.finditer(text):
        word = match[0].rstrip(" ")
        size = measure(word)
        if size > width or (not word.isascii() and size > len(word)):  # scripts with wide letters break anywhere
            for at, letter in enumerate(word, match.start()):
                if used + (step := measure(letter)) > width and used:
                    starts.append(at)
                    used = 0
                used += step
            size = 0
        elif used + size > width and word:
            starts.append(match.start())
            used = 0
        used += size + len(match[0]) - len(word)
    return starts


def wrap(line: Line, width: int) -> list[Line]:
    text = text_of(line)
    if cells(text) <= width:
        return [line]
    rows = []
    for start, end in pairwise([*breaks(text, width), len(text)]):
        kept = start + len(text[start:end].rstrip(" "))
        goes_on = [("", f"{WRAP}{end - kept}")] if end < len(text) else []
        rows.append([*([START] if start else []), *part(line, start, kept), *goes_on])
    return rows


def paragraphs(text: str, width: int, style: str = "") -> list[Line]:
    return [row for line in clean(text).split("\n") for row in wrap([(line, style)], width)]


def indented(lines: Iterable[Line], first: Line, rest: Line | None = None) -> list[Line]:
    rest = [(" " * width_of(first), "")] if rest is None else rest
    return [[*(rest if number else first), *line] for number, line in enumerate(lines)]


def rule(width: int, title: Line | None = None, note: Line | None = None, style: str = "faint") -> Line:
    right = [(" ", ""), *note, (" ─", style)] if note else []
    left = [("─ ", style), *clip(title, width - width_of(right) - 4), (" ", "")] if title else []
    return [*left, ("─" * (width - width_of(left) - width_of(right)), style), *right]


def hint(key: str, what: str) -> Line:
    """A click on it presses the key."""
    tag = PRESS + key if key.isascii() and key and " " not in key else ""
    return [(key, f"accent {tag}"), (f" {what}" if key else what, f"muted {tag}")]


def hints(width: int, *pairs: tuple[str, str]) -> Line:
    """Keys and what they do. The last is the way out, so it stays when others do not fit."""
    parts = [(rank, hint(*pair)) for rank, pair in enumerate(pairs, 1)]
    return [(" ", ""), *packed([*parts[:-1], (0, parts[-1][1])], width - 2, ("   ", ""))]


def hint_rows(width: int, *pairs: tuple[str, str]) -> list[Line]:
    """All of them, on as many rows as that takes."""
    rows: list[Line] = []
    for line in (hint(*pair) for pair in pairs):
        if rows and width_of(rows[-1]) + 3 + width_of(line) < width:
            rows[-1] += [("   ", ""), *line]
        else:
            rows.append([(" ", ""), *line])
    return rows
