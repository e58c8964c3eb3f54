"""Finds the lines of a read that the model already has in view. It goes by content, so shifted lines count."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import msgspec

from agent.tool import Page
from harness.log.entries import Item
from harness.log.history import Branch, History

MARKERS = 3  # in one page; more would leave a re-read in shreds
MARKER_LINES = 60  # a shorter run is worth more in its place, as context, than it costs
STUB_SOURCES = 8  # text that is spread over more reads than this is easier to see again


class Repeat(NamedTuple):
    """`length` lines of the page from index `at` are those from index `start` in the view of item `source`."""

    at: int
    length: int
    source: int
    start: int


class Earlier(NamedTuple):
    item: int
    first: int
    lines: list[str]


def view_lines(history: History, item: Item, known: dict[int, list[str]]) -> list[str]:
    """Every line that an item's view stands for. Raises KeyError if a damaged log has lost one of its sources.

    Those that a command printed are as it printed them, so they may carry line numbers.
    Re-reads lean on re-reads, in chains as long as an editing session, so `known` keeps each source's lines.
    """
    needed, unvisited = set[int](), [item]
    while unvisited:
        view = unvisited.pop().view
        new = {source for source in view.relies_on if source not in known} - needed if view else set()
        needed |= new
        unvisited += (history.originals[source] for source in new)
    for source in sorted(needed):
        known[source] = _lines(history, history.originals[source], known)
    return _lines(history, item, known)


def _lines(history: History, item: Item, sources: dict[int, list[str]]) -> list[str]:
    view, result = item.view, item.message.result
    assert view
    if view.written and result:
        content: str = msgspec.json.decode(history.calls[result.call_id].arguments)["content"]
        return content.replace("\r\n", "\n").removesuffix("\n").split("\n")
    rows, lines = item.message.text.split("\n"), []
    for span in view.spans:
        lines += sources.get(span.source, rows)[span.start : span.start + span.count]
    return lines


def wants_full_text(branch: Branch, path: str) -> bool:
    """After a failed edit, or straight after a shortened read, the model needs to see the text itself."""
    shown = next((item for item in reversed(branch.items) if item.view and item.view.path == path), None)
    last = max(filter(None, (branch.touched.get(path), shown)), key=lambda item: item.id, default=None)
    if last is None:
        return False
    if last.message.result and last.message.result.is_error:
        return True
    if not (last.view and last.view.relies_on):
        return False
    return sum(item.source == "reply" and item.id > last.id for item in branch.items) <= 1


def find_repeats(history: History, window: Sequence[Item], page: Page) -> list[Repeat]:
    """Repeats that cover the whole page, which make a stub, or else the few longest."""
    if page.clipped or page.column or not page.lines:
        return []
    known: dict[int, list[str]] = {}
    views = [
        Earlier(item.id, item.view.first, view_lines(history, item, known))
        for item in window
        if item.view and item.view.path == page.path
    ]
    if whole := _in_place(page, views):
        return whole
    runs = [run for view in views if len(view.lines) >= MARKER_LINES for run in _runs(page.lines, view)]
    chosen: list[Repeat] = []
    while len(chosen) < MARKERS and (runs := [run for run in runs if run.length >= MARKER_LINES]):
        chosen.append(max(runs, key=lambda run: run.length))
        runs = [part for run in runs for part in _outside(run, chosen[-1])]
    return sorted(chosen)


def _in_place(page: Page, views: list[Earlier]) -> list[Repeat]:
    """Cover the page with lines that earlier reads showed under the same numbers."""
    cover: list[Repeat] = []
    at = 0
    while at < len(page.lines) and len(cover) < STUB_SOURCES:
        starts = [(view, page.first + at - view.first) for view in views if view.first <= page.first + at]
        runs = [Repeat(at, _common(page.lines, at, view.lines, start), view.item, start) for view, start in starts]
        best = max(runs, key=lambda run: run.length, default=None)
        if not best or not best.length:
            return []
        cover.append(best)
        at += best.length
    return cover if at == len(page.lines) else []


def _runs(lines: list[str], view: Earlier) -> Iterator[Repeat]:
    """Any common run of MARKER_LINES holds a whole probe, so only probes are looked up."""
    probe = MARKER_LINES // 2
    places = defaultdict(list)
    for index, line in enumerate(view.lines):
        places[line].append(index)
    covered = 0
    for at in range(0, len(lines) - probe + 1, probe):
        wanted = lines[at : at + probe]
        candidates = places.get(wanted[0], ()) if at + probe > covered else ()
        start = next((index for index in candidates if view.lines[index : index + probe] == wanted), None)
        if start is not None:
            back = 0
            while back < min(at, start) and lines[at - back - 1] == view.lines[start - back - 1]:
                back += 1
            covered = at + _common(lines, at, view.lines, start)
            yield Repeat(at - back, covered - at + back, view.item, start - back)


def _common(new: list[str], at: int, old: list[str], start: int) -> int:
    most = max(0, min(len(new) - at, len(old) - start))
    return next((step for step in range(most) if new[at + step] != old[start + step]), most)


def _outside(run: Repeat, taken: Repeat) -> Iterator[Repeat]:
    yield run._replace(length=min(run.length, taken.at - run.at))
    skip = max(0, taken.at + taken.length - run.at)
    yield Repeat(run.at + skip, run.length - skip, run.source, run.start + skip)
