"""A scrolling window onto blocks. Places are (block, row), so nothing out of sight is ever laid out."""

import asyncio
import bisect
import itertools
import re
import time
from collections.abc import Sequence

from tui.lines import COPY, Line, marked, offset_at, tag_at, text_of
from tui.transcript.copying import copied, word_at

Place = tuple[int, int]
Point = tuple[int, int, int]  # a place, and a character of that row
KEPT_LAYOUTS = 150  # more blocks than the tallest screen shows; older ones give their memory back
SEARCH_SLICE_S = 0.01  # a search lets keys through this often


class Block:
    """A piece of a transcript or a file. It is laid out when first seen, and again only after it has changed."""

    tight = False  # no blank row goes between two tight blocks
    folds = False
    quiet = False  # it has no rows until it is expanded
    height = 3  # rows, for the scrollbar: a guess until it has been laid out

    def __init__(self) -> None:
        self.expanded: bool | None = None  # None follows the viewport
        self._cached: tuple[int, bool, list[Line]] | None = None

    @property
    def source(self) -> str:
        """All of its text, folded or not, for a search."""
        return ""

    def code(self) -> list[str]:
        """The source of each code block, in the order of their copy buttons."""
        return []

    def render(self, width: int, expanded: bool) -> list[Line]:
        raise NotImplementedError

    def lines(self, width: int, expanded: bool) -> list[Line]:
        expanded = self.folds and (expanded if self.expanded is None else self.expanded)
        if not self._cached or self._cached[:2] != (width, expanded):
            self._cached = (width, expanded, self.render(width, expanded))
            self.height = len(self._cached[2]) + 1
        return self._cached[2]

    def changed(self) -> None:
        self._cached = None


class Viewport:
    def __init__(self, blocks: Sequence[Block] = (), *, follows: bool = True) -> None:
        self.blocks = blocks
        self.top: Place | None = None if follows else (0, 0)  # None shows the end, and follows it
        self.expanded = False
        self.query = ""
        self.found: Place | None = None
        self._follows = follows
        self._selection: tuple[Point, Point] | None = None
        self._toggled: tuple[Point, Place | None] | None = None  # by the first click of what may become a double click
        self._width, self._height = 80, 20
        self._shown: list[Place] = []
        self._laid_out: dict[Block, None] = {}  # least recently used first

    @property
    def at_end(self) -> bool:
        return self.top is None or self.top >= self._last_top()

    def draw(self, width: int, height: int) -> list[Line]:
        if width != self._width:
            self._reflow(width)
        self._height = height
        if self.top is not None and self.at_end:
            self.top = None if self._follows else self._last_top()
        number, row = self.top or self._last_top()
        lines: list[Line] = []
        self._shown = []
        while len(lines) < height and number < len(self.blocks):
            taken = self._rows(number)[row : row + height - len(lines)]
            self._shown += [(number, row + at) for at in range(len(taken))]
            lines += taken
            number, row = number + 1, 0
        if self.query or self._selection:
            lines = [self._painted(line, place) for line, place in zip(lines, self._shown, strict=True)]
        return lines + [[]] * (height - len(lines))

    def scroll(self, rows: int) -> None:
        if self.blocks:
            self.top = self._moved(self.top or self._last_top(), rows)

    def page(self, pages: int) -> None:
        self.scroll(pages * max(1, self._height - 2))

    def shares(self) -> tuple[float, float]:
        """How far down it is scrolled, and how much is in sight, each from 0 to 1."""
        if not self._shown or (self._shown[0] == (0, 0) and self.at_end):
            return 0, 1
        heights, (number, row) = [block.height for block in self.blocks], self._shown[0]
        hidden = max(1, sum(heights) - self._height)
        above = 1 if self.at_end else min(1, (sum(heights[:number]) + row) / hidden)
        return above, self._height / (hidden + self._height)

    def to_share(self, share: float) -> None:
        starts = list(itertools.accumulate((block.height for block in self.blocks), initial=0))
        if share >= 1 or not self.blocks:
            return self.to_end()
        row = max(0, round(share * (starts[-1] - self._height)))
        number = min(bisect.bisect(starts, row), len(self.blocks)) - 1
        self.top = (number, min(row - starts[number], max(0, len(self._rows(number)) - 1)))
        return None

    def go_to(self, block: Block) -> None:
        """It is marked until the next key, since near the end it cannot stand at the top."""
        number = self.blocks.index(block)
        row = next((row for row, line in enumerate(self._rows(number)) if line), 0)
        self.top, self._selection = (number, 0), ((number, row, 0), (number, row, self._width))

    def to_start(self) -> None:
        self.top = (0, 0)

    def to_end(self) -> None:
        self.top = None if self._follows else self._last_top()

    def toggle_all(self) -> None:
        self.expanded = not self.expanded
        self.top = self.top and (self.top[0], 0)
        for block in self.blocks:
            block.expanded = None

    async def find(self, query: str, step: int) -> bool:
        """Go to the next match in that direction, round the end if need be. A new query starts from what is shown."""
        start = self.found if query == self.query else None
        self.query, self.found = query, None
        if not query or not self.blocks:
            return False
        if start is None:
            number, row = self._shown[-1 if step < 0 else 0] if self._shown else (0, 0)
            start = (number, row - step)
        wanted, rested = query.lower(), time.monotonic()
        for distance in range(len(self.blocks) + 1):
            number = (start[0] + distance * step) % len(self.blocks)
            if wanted in self.blocks[number].source.lower():
                rows = [row for row in self._matches(number, wanted) if distance or (row - start[1]) * step > 0]
                if rows:
                    self.found = (number, rows[0 if step > 0 else -1])
                    if self.found not in self._shown:
                        self.top = self._moved(self.found, -self._height // 3)
                    return True
            if time.monotonic() - rested > SEARCH_SLICE_S:
                await asyncio.sleep(0)
                rested = time.monotonic()
        return False

    def press(self, x: int, y: int) -> None:
        point = self._point(x, y)
        self._selection = (point, point) if point and 0 <= y < len(self._shown) and x < self._width else None

    def drag(self, x: int, y: int) -> None:
        if self._selection and (point := self._point(x, y)):
            self._selection = (self._selection[0], point)
            if point != self._selection[0] and not 0 < y < self._height - 1:
                self.scroll(-1 if y <= 0 else 1)

    def selected_text(self) -> str:
        """As the source has it: without margins, and without the breaks that wrapping added."""
        if not self._selection or self._selection[0] == self._selection[1]:
            return ""
        first, last = sorted(self._selection)
        return copied(
            (line, *self._selected((number, row), text_of(line)))
            for number in range(first[0], min(last[0] + 1, len(self.blocks)))
            for row, line in enumerate(self._rows(number))
            if first[:2] <= (number, row) <= last[:2]
        )

    def click(self, x: int, y: int, count: int) -> str:
        """Returns what to copy: a code block for its button, or a word for a double click. A single click on anything
        else folds or unfolds it."""
        point, clicked, self._toggled = self._point(x, y), self._toggled, None
        if count > 1 and clicked:  # the first of the two folded or unfolded something, which is put back
            point, top = clicked
            self._toggle(point[0])
            self.top = top
        elif y >= len(self._shown) or self.selected_text():
            return ""
        if not point or point[0] >= len(self.blocks):
            return ""
        (number, row, at), block, rows = point, self.blocks[point[0]], self._rows(point[0])
        if row >= len(rows):
            return ""
        if tag_at(rows[row], x, COPY):
            buttons = sum(COPY in style for line in rows[:row] for _, style in line)
            return "".join(block.code()[buttons : buttons + 1])
        if count > 1:
            start, end = word_at(text := text_of(rows[row]), at)
            self._selection = ((number, row, start), (number, row, max(start, end - 1)))
            return text[start:end]
        if block.folds:
            self._toggled = (point, self.top)
            self._toggle(number)
        return ""

    def _toggle(self, number: int) -> None:
        block = self.blocks[number]
        block.expanded = not (self.expanded if block.expanded is None else block.expanded)
        self.top = self._shown[0] if block.expanded else min(self._shown[0], (number, 0))

    def deselect(self) -> None:
        self._selection = self._toggled = None

    def _rows(self, number: int) -> list[Line]:
        block = self.blocks[number]
        lines = block.lines(self._width, self.expanded)
        self._laid_out[block] = self._laid_out.pop(block, None)
        if len(self._laid_out) > KEPT_LAYOUTS:
            del self._laid_out[oldest := next(iter(self._laid_out))]
            oldest.changed()
        earlier = (self.blocks[at] for at in reversed(range(number)) if not self.blocks[at].quiet or self.expanded)
        if not lines or (block.tight and next((each.tight for each in earlier), True)) or not lines[0]:
            return lines
        return [[], *lines]

    def _last_top(self) -> Place:
        last = len(self.blocks) - 1
        return self._moved((last, len(self._rows(last))), -self._height) if self.blocks else (0, 0)

    def _moved(self, place: Place, rows: int) -> Place:
        number, row = min(place[0], len(self.blocks) - 1), place[1] + rows
        while row < 0 and number > 0:
            number -= 1
            row += len(self._rows(number))
        while number < len(self.blocks) - 1 and row >= (height := len(self._rows(number))):
            number, row = number + 1, row - height
        return number, max(0, row)

    def _reflow(self, width: int) -> None:
        """Keep the same text at the top, by counting the letters before it."""
        self._selection = self.found = None
        if not self.top or self.top[0] >= len(self.blocks):
            self._width = width
            return
        number, row = self.top
        letters = sum(map(_letters, self._rows(number)[:row]))
        self._width = width
        if letters:
            rows, row = self._rows(number), 0
            while row < len(rows) - 1 and (letters := letters - _letters(rows[row])) >= 0:
                row += 1
        self.top = (number, row)

    def _matches(self, number: int, wanted: str) -> list[int]:
        def rows() -> list[int]:
            return [row for row, line in enumerate(self._rows(number)) if wanted in text_of(line).lower()]

        block = self.blocks[number]
        if block.folds and len(rows()) < block.source.lower().count(wanted):
            block.expanded = True
        if found := rows():
            return found
        texts = [text_of(line).lower().strip() for line in self._rows(number)]  # it is wrapped, or in markup
        return [row for row in range(len(texts)) if wanted in " ".join(texts[row : row + 2])] or [0]

    def _point(self, x: int, y: int) -> Point | None:
        if not self._shown:
            return None
        number, row = self._shown[max(0, min(y, len(self._shown) - 1))]
        rows = self._rows(number) if number < len(self.blocks) else []
        return number, row, offset_at(text_of(rows[row]), x) if row < len(rows) else 0

    def _selected(self, place: Place, text: str) -> tuple[int, int]:
        first, last = sorted(self._selection or ())
        if first == last or not first[:2] <= place <= last[:2]:
            return 0, 0
        return first[2] if place == first[:2] else 0, last[2] + 1 if place == last[:2] else len(text)

    def _painted(self, line: Line, place: Place) -> Line:
        text = text_of(line)
        for match in re.finditer(re.escape(self.query), text, re.IGNORECASE) if self.query else ():
            line = marked(line, *match.span(), "match" if place == self.found else "warn underline")
        return marked(line, *self._selected(place, text), "selection") if self._selection else line


def _letters(line: Line) -> int:
    return sum(map(str.isalnum, text_of(line)))
