"""The window at each step of a session, by source, with each step's dollars and time beneath it."""

import itertools
import math
from collections.abc import Callable, Iterable, Sequence

from textual import events

from agent.figures import HEIGHTS, counted, show_bars, show_dollars, show_seconds, show_tokens
from agent.text import one_line
from harness.session.interface import TimelineStep
from tui.lines import Line, Span, fit, joined, packed, spread
from tui.meters.charts import GROUPS, grouped, merged, swatch
from tui.widgets.surface import Surface

AXIS = 9  # columns for the figures at the left
WIDEST_STEP = 4


class Timeline(Surface, can_focus=True):
    """When the steps outnumber the columns, each column stands for several: the fullest window, and all their cost."""

    BINDINGS = [
        ("left,h", "move(-1)"),
        ("right,l", "move(1)"),
        ("pageup", "move(-10)"),
        ("pagedown", "move(10)"),
        ("home", "move(-1000000)"),
        ("end", "move(1000000)"),
        ("enter", "choose"),
    ]

    def __init__(self, steps: Sequence[TimelineStep], chosen: Callable[[TimelineStep], object]) -> None:
        super().__init__(self._draw)
        self._steps, self._chosen, self.at = steps, chosen, len(steps) - 1
        self._seconds = [step.time.total for step in steps]
        self._columns: list[range] = []

    def action_move(self, steps: int) -> None:
        self.at = max(0, min(self.at + steps, len(self._steps) - 1))

    def action_choose(self) -> None:
        with self.app.reporting():
            self._chosen(self._steps[self.at])

    def on_click(self, event: events.Click) -> None:
        if 0 <= event.x - AXIS < len(self._columns):
            self.at = max(self._columns[event.x - AXIS], key=lambda at: self._steps[at].dollars or 0)
            self.action_choose() if event.chain > 1 else self.app.redraw_in(0)

    def _draw(self, width: int) -> list[Line]:
        steps, room = self._steps, max(1, width - AXIS - 1)
        together, wide = math.ceil(len(steps) / room), max(1, min(WIDEST_STEP, room // len(steps)))
        groups = [range(at, min(at + together, len(steps))) for at in range(0, len(steps), together)]
        self._columns = [group for group in groups for _ in range(wide)]
        held = [steps[group.start : group.stop] for group in groups]
        height, tallest = max(2, min(12, self.app.size.height // 4 - 2)), max(step.tokens for step in steps) or 1
        stacks = [self._stack(max(each, key=lambda step: step.tokens), height, tallest) for each in held]
        costs = [sum(step.dollars or 0 for step in each) for each in held]
        colours = ["bad" if any(step.miss for step in each) else "good" for each in held]

        def row(label: str, cells: Iterable[Span]) -> Line:
            spans = [((text * (wide - (wide > 2))).ljust(wide), style) for text, style in cells]
            return [(f"{label:>{AXIS - 1}} ", "muted"), *merged(spans)]

        cursor = [
            ("▲", "accent bold" if self.has_focus else "bold") if self.at in group else ("─", "faint")
            for group in groups
        ]
        waits = [sum(self._seconds[group.start : group.stop]) for group in groups]
        labels = [*[""] * (height - 1), show_tokens(tallest)]
        return [
            [(" " * AXIS, ""), *((text.ljust(wide), style) for text, style in map(_mark, held))],
            *(row(labels[y], [each[y] for each in stacks]) for y in range(height)[::-1]),
            row("", cursor),
            row(show_dollars(max(costs)), zip(show_bars(costs), colours, strict=True)) if any(costs) else [],
            *([row(show_seconds(max(waits)), ((bar, "muted") for bar in show_bars(waits)))] if any(waits) else []),
            *self._about(width),
        ]

    def _stack(self, step: TimelineStep, height: int, tallest: int) -> list[Span]:
        """From the bottom up. A cell has the colour of the source that fills most of it."""
        per_cell, cells = tallest / height, []
        sizes = grouped(step.sources)
        tops = dict(zip(sizes, itertools.accumulate(sizes.values()), strict=True))
        for y in range(height):
            filled = min(1, step.tokens / per_cell - y)
            low, high = y * per_cell, (y + 1) * per_cell
            shares = {group: min(top, high) - max(top - sizes[group], low) for group, top in tops.items()}
            group = max(shares, key=shares.__getitem__, default="system")
            glyph = GROUPS[group][1] if self.app.colours.patterns else HEIGHTS[max(0, round(filled * 8) - 1)]
            cells.append((glyph if filled > 0 else " ", group))
        return cells

    def _about(self, width: int) -> list[Line]:
        step = self._steps[self.at]
        place = [(f" Step {self.at + 1} of {len(self._steps)}  ", "bold"), (one_line(step.title, width), "")]
        figures = [(f"{show_tokens(step.tokens)} · {show_dollars(step.dollars)} ", "bold")]
        extra = f", {show_dollars(step.miss_dollars)} extra" if step.miss_dollars is not None else ""
        events = [
            [(f"! cache miss{extra}: {one_line(step.miss)}", "bad")] if step.miss else [],
            [(f"{_mark([step])[0]} {step.rewrite}", _mark([step])[1])] if step.rewrite else [],
            [(f"▼ {counted(len(step.agents), 'subagent')}", "agents")] if step.agents else [],
        ]
        sources = [
            (2, [swatch(group, self.app.colours), (f" {group} {show_tokens(size)}", "muted")])
            for group, size in grouped(step.sources).items()
        ]
        told = packed([(1, joined(events)), *sources], width - 2, ("  ", ""))
        timed = [_time(step, width)] if any(self._seconds) else []
        return [spread(place, figures, width), fit([(" ", ""), *told], width), *timed]


def _time(step: TimelineStep, width: int) -> Line:
    times = step.time
    parts = [f"{name} {show_seconds(seconds)}" for name, seconds in times.seconds.items() if round(seconds, 1)]
    slowest = [f"slowest: {call.tool} {call.title}" for call in times.slowest[:1] if len(step.calls) != 1]
    line = [(f" {show_seconds(times.total)}  ", "bold"), (one_line(" · ".join(parts + slowest), width), "muted")]
    return fit(line, width) if times.total else []


def _mark(steps: Sequence[TimelineStep]) -> Span:
    if any(step.rewrite and not step.fold for step in steps):
        return "◆", "summary"
    if any(step.fold for step in steps):
        return "◇", "folded"
    if any(step.miss for step in steps):
        return "!", "bad bold"
    return ("▼", "agents") if any(step.agents for step in steps) else (" ", "")
