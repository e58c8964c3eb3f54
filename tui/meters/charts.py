"""The small pictures and phrases that the meters share."""

import math
from collections.abc import Mapping, Sequence
from itertools import groupby

from agent.figures import counted, show_bars, show_dollars, show_tokens
from agent.text import one_line
from harness.session.meters import AgentRow, Bar, ContextMeter, CostMeter, JobRow, Meters
from tui.lines import RUN, Line, Span, spread, styled
from tui.theme import Theme

# Each is a role of the theme: its sources, and the shape that stands in where colour cannot be relied on.
GROUPS = {
    "system": (("system", "rules", "note"), "▒"),
    "summary": (("checkpoint",), "◆"),
    "folded": (("fold",), "◇"),
    "chat": (("user", "reply"), "●"),
    "files": (("file", "attachment"), "■"),
    "output": (("output",), "▲"),
    "agents": (("report",), "▼"),
}
_GROUP_OF = {source: group for group, (sources, _) in GROUPS.items() for source in sources}
BAR_KINDS = {
    "step": (" ", "accent"),
    "miss": ("!", "bad"),
    "checkpoint": ("◆", "summary"),
    "fold": ("◇", "folded"),
    "refresh": ("·", "muted"),
}
NEAR_LIMIT = 0.85  # from here on, a meter warns
LAST_SECONDS = 60


def group_of(source: str) -> str:
    return _GROUP_OF.get(source, "system")


def grouped(sources: Mapping[str, int]) -> dict[str, int]:
    sizes = dict.fromkeys(GROUPS, 0)
    for source, size in sources.items():
        sizes[group_of(source)] += size
    return {group: size for group, size in sizes.items() if size}


def swatch(group: str, theme: Theme) -> Span:
    return GROUPS[group][1] if theme.patterns else "■", group


def window_cells(context: ContextMeter, count: int, theme: Theme) -> list[Span]:
    """The window in `count` cells: what fills it, what is free, the checkpoint line and the reserve beyond."""
    per_cell = context.window / count
    filled: list[Span] = []
    total = 0
    for group, size in grouped(context.sources).items():
        total += size
        glyph = GROUPS[group][1] if theme.patterns else "▆"
        filled += [(glyph, group)] * (max(1, round(total / per_cell)) - len(filled))
    line = min(count - 1, round(context.line / per_cell))
    cells = [*filled, *(("·" if at < line else "░", "faint") for at in range(len(filled), count))][:count]
    cells[line] = ("┃", "warn")
    return cells


def merged(cells: Sequence[Span]) -> Line:
    return [("".join(text for text, _ in run), style) for style, run in groupby(cells, key=lambda cell: cell[1])]


def gauge(share: float, width: int, style: str) -> Line:
    full = min(width, math.ceil(share * width))
    return [("━" * full, "warn" if share >= NEAR_LIMIT else style), ("╌" * (width - full), "faint")]


def request_chart(bars: Sequence[Bar], width: int) -> list[Line]:
    """A bar for each request, by dollars where they are known, and under it a mark for what was no plain step."""
    bars = bars[-width:]
    priced = all(bar.dollars is not None for bar in bars)
    sizes = [(bar.dollars or 0) if priced else bar.tokens for bar in bars]
    chart = merged([(level, BAR_KINDS[bar.kind][1]) for level, bar in zip(show_bars(sizes), bars, strict=True)])
    kinds = [kind for kind in BAR_KINDS if kind != "step" and any(bar.kind == kind for bar in bars)]
    legend = [(f"{BAR_KINDS[kind][0]} {kind} ", BAR_KINDS[kind][1]) for kind in kinds if kind != "refresh"]
    marks = [merged([BAR_KINDS[bar.kind] for bar in bars])] if kinds else []
    measure = "cost " if priced else "size "
    by = [(f"{measure if len(legend) < 2 else ''}per request", "muted")]
    return [[*chart, ("▁" * (width - len(bars)), "faint")], *marks, spread(legend, by, width)]


def fill(context: ContextMeter) -> Line:
    size = f"{'~' if context.estimated else ''}{show_tokens(context.tokens)}"
    near = context.tokens >= context.line * NEAR_LIMIT
    return [(size, "warn bold" if near else "bold"), (f" / {show_tokens(context.window)}", "muted")]


def forecast(context: ContextMeter) -> Line:
    steps = context.steps_to_line
    if steps is None or steps > 999:
        return [(f"checkpoint at {show_tokens(context.line)}", "muted")]
    return [(f"checkpoint in ~{counted(steps, 'step')}" if steps else "checkpoint next", "muted")]


def warmth(cost: CostMeter, now: float) -> Line:
    if cost.expires_at is None:
        return []
    if (left := cost.expires_at - now) <= 0:
        return [("cold", "bad bold")]
    running_out = left < LAST_SECONDS and not cost.keeping_warm
    return [(f"{'kept ' if cost.keeping_warm else ''}warm {countdown(left)}", "warn" if running_out else "good")]


def hit_share(cost: CostMeter) -> str:
    return "?" if cost.hit_share is None else f"{min(cost.hit_share, 0.99):.0%}"  # the first request is never a hit


def spent(cost: CostMeter) -> Line:
    near = cost.cap and cost.dollars and cost.dollars >= cost.cap * NEAR_LIMIT
    total = (cost.label, "warn bold" if near else "bold")
    if not cost.cap or cost.free:
        return [total]
    cap = f"${cost.cap:.2f}".removesuffix(".00") if round(cost.cap, 2) == cost.cap else show_dollars(cost.cap)
    return [total, (f" of {cap}", "muted")]


def next_price(cost: CostMeter, now: float) -> Line:
    if cost.next_cold is None:
        return []
    if cost.expires_at is not None and cost.expires_at <= now:
        return [("next ", "muted"), (f"~{show_dollars(cost.next_cold)}", "warn"), (" cold", "muted")]
    warm = f"~{show_dollars(cost.next_warm)}"
    return [("next ", "muted"), (warm, ""), (f" · ~{show_dollars(cost.next_cold)} cold", "muted")]


def running_first(agents: Sequence[AgentRow]) -> list[AgentRow]:
    """And within each kind, the newest."""
    return sorted(agents, key=lambda row: row.running)[::-1]


def agent_title(row: AgentRow) -> Line:
    mark = ("◌ ", "agents") if row.running else ("✓ ", "muted")
    return [mark, (one_line(row.name, 20), "bold" if row.running else ""), (" " + one_line(row.brief), "muted")]


def agent_figures(row: AgentRow) -> Line:
    figures = f" {show_tokens(row.tokens):>5} {show_dollars(row.dollars):>7}"
    return [*gauge(row.tokens / max(1, row.window), 5, "agents"), (figures, "muted")]


def running_jobs(meters: Meters) -> list[JobRow]:
    return [job for job in meters.jobs if job.running]


def job_line(job: JobRow, width: int, *, url: bool = True) -> Line:
    left = [(f"◌ job {job.number} ", "output"), (one_line(job.command, width), "muted")]
    return styled(spread(left, [(one_line(each), "accent") for each in job.urls[:url]], width), f"{RUN}jobs")


def countdown(seconds: float) -> str:
    return "{}:{:02}".format(*divmod(int(seconds), 60))


def model_name(ref: str) -> str:
    return one_line(ref.rpartition("/")[2].removeprefix("claude-"), 40)
