"""A page of a file as the model sees it: a header, the text verbatim, and the exact call that gets the rest."""

import json
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from agent.tool import Page
from harness.log.entries import FileView, Span
from harness.log.tokens import text_tokens
from harness.window.markers import not_shown
from harness.window.rereads import Repeat
from tools.paging import MARKER_CHARACTERS

OUTLINE_SHARE = 0.15  # of the room for a page


class Rendered(NamedTuple):
    text: str
    view: FileView
    summary: str


def render_page(page: Page, repeats: Sequence[Repeat], tokens: int) -> Rendered:
    if not page.lines:
        problem = (
            f"has only {page.total} lines" if page.total else "is empty" if page.total == 0 else "ends before that"
        )
        return Rendered(f"[{page.name} {problem}]", _view(page, ()), "empty")
    rendered = whole = _render(page, repeats, len(page.lines))
    if not page.more and text_tokens(rendered.text) <= tokens:
        return rendered
    count, room = len(page.lines), tokens
    if page.outline and text_tokens(rendered.text) > tokens * (1 - OUTLINE_SHARE):
        room -= min(int(tokens * OUTLINE_SHARE), text_tokens(page.outline(page.first)))
    while (excess := text_tokens(rendered.text) / max(room, 1)) > 1 and count > 1:
        count = max(1, min(count - 1, int(count / min(excess, 2))))
        rendered = _render(page, repeats, count)
    if len(rendered.text) >= len(whole.text):  # the marker takes more room than the lines that it stands for
        rendered, count = whole, len(page.lines)
    if excess > 1 and not repeats and count == 1:
        return _render(_part_of_line(page, int(len(page.lines[0]) / excess * 0.8)), (), 1)
    has_rest = page.more or count < len(page.lines)
    if has_rest and page.outline and not page.column and (outline := page.outline(page.first + count)):
        outline = _first_lines(outline, tokens - text_tokens(rendered.text) - 8)
        return rendered._replace(text=f"{rendered.text}\n[outline of the rest:]\n{outline}") if outline else rendered
    return rendered


def _render(page: Page, repeats: Sequence[Repeat], count: int) -> Rendered:
    last = page.first + count - 1
    place = f"lines {page.first}-{last}" + (f" of {page.total}" if page.total is not None else "")
    place += f", from column {page.column}" if page.column else ""
    place += f"; {page.guess}" if page.guess else ""
    repeats = [repeat._replace(length=min(repeat.length, count - repeat.at)) for repeat in repeats if repeat.at < count]
    stub = not_shown(f"{page.name} {place}, unchanged and already in view above. Ask again for the text")
    all_in_view = sum(repeat.length for repeat in repeats) == count
    if all_in_view and _is_shorter(stub, page.lines[:count]):
        rows = [stub]
        spans = [Span(repeat.start, repeat.length, repeat.source) for repeat in repeats]
        summary = "unchanged, already in view"
    else:
        repeats = [
            repeat
            for repeat in repeats
            if not all_in_view and _is_shorter(_marker(page, repeat), page.lines[repeat.at : repeat.at + repeat.length])
        ]
        rows, spans = _body(page, repeats, count, f"[{page.name} {place}]")
        in_view = sum(repeat.length for repeat in repeats)
        summary = f"{page.first}–{last}" + (f", {in_view} lines already in view" if in_view else "")
    if page.more or count < len(page.lines):
        end = page.wanted_last or page.total
        end = min(end, page.total) if end and page.total else end
        call = f"path={json.dumps(page.name, ensure_ascii=False)}, offset={last + 1}"
        rows.append(
            not_shown(f"the rest, past the budget. Go on with read({call}{f', limit={end - last}' if end else ''})")
        )
        summary += f" of {page.total}, paged" if page.total else ", paged"
    return Rendered("\n".join(rows), _view(page, () if page.column else spans), summary)


def _body(page: Page, repeats: Sequence[Repeat], count: int, header: str) -> tuple[list[str], list[Span]]:
    rows, spans, at = [header], [], 0
    for repeat in [*repeats, Repeat(count, 0, 0, 0)]:
        if repeat.at > at:
            spans.append(Span(len(rows), repeat.at - at))
            rows += _lines(page, at, repeat.at)
        at = repeat.at + repeat.length
        if repeat.length:
            spans.append(Span(repeat.start, repeat.length, repeat.source))
            rows.append(_marker(page, repeat))
    return rows, spans


def _marker(page: Page, repeat: Repeat) -> str:
    first = page.first + repeat.at
    return not_shown(f"lines {first}-{first + repeat.length - 1}, unchanged and in view above")


def _is_shorter(marker: str, lines: list[str]) -> bool:
    text = "\n".join(lines)
    return len(marker) < len(text) and text_tokens(marker) < text_tokens(text)


def _lines(page: Page, start: int, stop: int) -> list[str]:
    lines = page.lines[start:stop]
    for number, length in page.clipped.items():
        if 0 <= (index := number - page.first - start) < len(lines):
            column = (page.column or 1) + len(lines[index])
            lines[index] += not_shown(
                f"this line has {length:,} characters. Read on with offset={number}, column={column}"
            )
    return lines


def _part_of_line(page: Page, width: int) -> Page:
    """For a window so small that one line does not fit."""
    length = page.clipped.get(page.first, (page.column or 1) - 1 + len(page.lines[0]))
    if max(width, 100) + MARKER_CHARACTERS >= len(page.lines[0]):
        return page
    return replace(page, lines=[page.lines[0][: max(width, 100)], *page.lines[1:]], clipped={page.first: length})


def _first_lines(text: str, tokens: int) -> str:
    lines = text.split("\n")
    while lines and text_tokens("\n".join(lines)) > tokens:
        lines.pop()
    return "\n".join(lines)


def _view(page: Page, spans: Sequence[Span]) -> FileView:
    return FileView(page.path, page.name, page.first, tuple(spans), page.total, page.hash)
