"""The timeline as SVG: the window by source, a row of marks, and dollars beneath."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from agent.figures import show_dollars, show_tokens
from harness.cost.timeline import TimelineStep
from plimsoll.report_page.markup import Markup, tag
from tui.meters.charts import GROUPS, group_of

LEFT, WIDTH = 64.0, 920.0
WINDOW_BASE, WINDOW_HEIGHT = 250.0, 230.0
MARKS_BASE, MARK_SPACING = 268.0, 13.0
DOLLARS_BASE, DOLLARS_HEIGHT = 390.0, 76.0
MOST_COLUMNS = 300  # three pixels each
WIDEST_COLUMN = 60.0
NEAR_LINE = 0.6  # a window that never came this close to the checkpoint line is drawn to its own scale
MARKS: dict[str, tuple[str, Callable[[TimelineStep], object]]] = {
    "checkpoint": ("◆", lambda step: step.checkpoint),
    "fold": ("◇", lambda step: step.fold),
    "miss": ("✕", lambda step: step.miss),
    "subagent": ("▼", lambda step: step.agents),
}


def chart(steps: Sequence[TimelineStep], line: int, describe: Callable[[int], str]) -> Markup:
    """Where steps must share a column, it shows the fullest window, the dearest step and every mark among them."""
    each = math.ceil(len(steps) / MOST_COLUMNS)
    starts = range(0, len(steps), each)
    width = min(WIDTH / len(starts), WIDEST_COLUMN)
    fullest = max(step.tokens for step in steps)
    most_tokens = _round_up(max(fullest, line if fullest > line * NEAR_LINE else 1))
    most_dollars = _round_up(max(step.dollars or 0 for step in steps) or 1)
    parts = [*_axis(WINDOW_BASE, WINDOW_HEIGHT, most_tokens, 4, show_tokens)]
    if any(step.dollars for step in steps):
        parts += _axis(DOLLARS_BASE, DOLLARS_HEIGHT, most_dollars, 2, show_dollars)
    for column, start in enumerate(starts):
        shared, x = range(start, min(start + each, len(steps))), LEFT + column * width
        drawn = _column([steps[at] for at in shared], x, width, most_tokens, most_dollars)
        shown = max(shared, key=lambda at: steps[at].dollars or 0)
        parts.append(tag("a", tag("title", describe(shown)), *drawn, href=f"#step-{shown + 1}", tabindex=-1))
        if column % math.ceil(WIDEST_COLUMN / width) == 0:
            parts.append(tag("text", start + 1, x=x + width / 2, y=DOLLARS_BASE + 18, text_anchor="middle"))
    if line <= most_tokens:
        y = WINDOW_BASE - WINDOW_HEIGHT * line / most_tokens
        parts.append(tag("line", x1=LEFT, x2=LEFT + WIDTH, y1=y, y2=y, class_="limit"))
        parts.append(tag("text", f"checkpoint line, {show_tokens(line)}", x=LEFT + 4, y=y - 6, class_="limit"))
    parts.append(tag("text", "step", x=LEFT - 8, y=DOLLARS_BASE + 18, text_anchor="end"))
    label = "The window by source, and dollars, at each step. The table of steps has the same figures."
    return tag("svg", *parts, viewBox=f"0 0 1000 {DOLLARS_BASE + 26}", role="img", aria_label=label)


def legend(steps: Sequence[TimelineStep]) -> Markup:
    used = {group_of(source) for step in steps for source in step.sources}
    keys = [(group, "■", group) for group in GROUPS if group in used]
    keys += [(name, glyph, name) for name, (glyph, applies) in MARKS.items() if any(map(applies, steps))]
    return tag(
        "p", *(tag("span", tag("b", glyph, class_=kind), f" {name}") for kind, glyph, name in keys), class_="legend"
    )


def _column(
    steps: list[TimelineStep], x: float, width: float, most_tokens: float, most_dollars: float
) -> Iterator[Markup]:
    def bar(base: float, height: float, kind: str) -> Markup:
        top, drawn = round(base - height), width * (0.88 if width > 6 else 1)  # whole units, so that no seam shows
        return tag("rect", x=x, y=top, width=drawn, height=round(base) - top, class_=kind)

    yield bar(DOLLARS_BASE, DOLLARS_BASE, "hover")
    sizes, base = Counter[str](), WINDOW_BASE
    for source, size in max(steps, key=lambda step: step.tokens).sources.items():
        sizes[group_of(source)] += size
    for group in filter(sizes.get, GROUPS):
        height = WINDOW_HEIGHT * sizes[group] / most_tokens
        yield bar(base, height, group)
        base -= height
    for row, (name, (glyph, applies)) in enumerate(MARKS.items()):
        if any(map(applies, steps)):
            yield tag(
                "text", glyph, x=x + width / 2, y=MARKS_BASE + row * MARK_SPACING, text_anchor="middle", class_=name
            )
    dearest = max(steps, key=lambda step: step.dollars or 0)
    yield bar(DOLLARS_BASE, DOLLARS_HEIGHT * (dearest.dollars or 0) / most_dollars, "dollars")
    if dearest.miss_dollars:
        yield bar(DOLLARS_BASE, DOLLARS_HEIGHT * dearest.miss_dollars / most_dollars, "miss")


def _axis(base: float, height: float, most: float, ticks: int, show: Callable[[float], str]) -> Iterator[Markup]:
    for tick in range(ticks + 1):
        y = base - height * tick / ticks
        yield tag("line", x1=LEFT, x2=LEFT + WIDTH, y1=y, y2=y)
        yield tag("text", show(most * tick / ticks), x=LEFT - 8, y=y + 4, text_anchor="end")


def _round_up(value: float) -> float:
    unit = 10.0 ** math.floor(math.log10(value))
    return next(unit * times for times in (1, 1.2, 1.6, 2, 3, 4, 6, 8, 10) if unit * times >= value)
