"""The side panel."""

from agent.figures import show_dollars, show_seconds, show_tokens
from agent.text import one_line
from harness.session.meters import AgentRow, ContextMeter, CostMeter, JobRow, Meters, Todo
from tui.lines import RUN, Line, fit, indented, paragraphs, spread, styled
from tui.meters import charts
from tui.theme import Theme

WIDTH = 32
MAP_ROWS, SHORT_MAP_ROWS = 5, 3
MOST_JOBS = 3
TODO_MARKS = {"done": ("✓", "muted"), "active": ("▸", "accent"), "pending": ("○", "")}


def panel_lines(meters: Meters, theme: Theme, now: float, height: int, *, tall: bool) -> list[Line]:
    context = _context(meters.context, theme, MAP_ROWS if tall else SHORT_MAP_ROWS)
    lines = [
        [],
        *(styled(line, f"{RUN}context") for line in context),
        [],
        *_cache(meters.cost, now),
        [],
        *_cost(meters.cost),
    ]
    if pace := meters.pace:
        rate = [(f"{pace.tokens_per_s:,.0f}", ""), (" tokens/s", "muted")] if pace.tokens_per_s else []
        first = spread([("first token", "muted")], [(show_seconds(pace.first_token_s), "")], WIDTH)
        lines += [[], _heading("SPEED", rate), first]
    if tall and (jobs := charts.running_jobs(meters)):
        lines += [[], *_jobs(jobs)]
    if tall and meters.agents:
        agents = _agents(meters.agents, max(1, (height - len(lines) - 2) // (4 if meters.todos else 2)))
        lines += [[], *(styled(line, f"{RUN}watch") for line in agents)]
    if tall and meters.todos:
        lines += [[], *_todos(meters.todos, height - len(lines) - 2)]
    return lines[:height]


def _heading(name: str, figure: Line) -> Line:
    return spread([(name, "muted bold")], figure, WIDTH)


def _context(context: ContextMeter, theme: Theme, rows: int) -> list[Line]:
    cells = charts.window_cells(context, WIDTH * rows, theme)
    half = (WIDTH - 2) // 2
    legend = [
        spread([charts.swatch(group, theme), (f" {group}", "muted")], [(f"~{show_tokens(size)}", "")], half)
        for group, size in charts.grouped(context.sources).items()
    ]
    return [
        _heading("CONTEXT", charts.fill(context)),
        *(charts.merged(cells[at : at + WIDTH]) for at in range(0, len(cells), WIDTH)),
        *([*fit(legend[at], half + 2), *(legend[at + 1 :] or [[]])[0]] for at in range(0, len(legend), 2)),
        [("┃ ", "warn"), *charts.forecast(context)],
    ]


def _cache(cost: CostMeter, now: float) -> list[Line]:
    read = "?" if cost.last_read is None else f"{cost.last_read:,}"
    lines = [
        _heading("CACHE", charts.warmth(cost, now)),
        spread([("hit ", "muted"), (charts.hit_share(cost), "")], [("last read ", "muted"), (read, "")], WIDTH),
    ]
    lines += charts.request_chart(cost.bars, WIDTH) if cost.bars else []
    if cost.next_cold is not None:
        cold = cost.expires_at is not None and cost.expires_at <= now
        prices = [
            [(f"~{show_dollars(price)}", "" if applies else "muted"), (f" {state}", "muted")]
            for price, state, applies in ((cost.next_warm, "warm", not cold), (cost.next_cold, "cold", cold))
        ]
        lines += [spread([("next request", "muted")], prices[0], WIDTH), spread([], prices[1], WIDTH)]
    return lines


def _cost(cost: CostMeter) -> list[Line]:
    against_cap = [charts.gauge(cost.dollars / cost.cap, WIDTH, "good")] if cost.cap and cost.dollars else []
    on_plan = [spread([], [("API-equivalent; your plan pays", "muted")], WIDTH)] if cost.api_equivalent else []
    return [_heading("COST", charts.spent(cost)), *on_plan, *against_cap]


def _jobs(jobs: list[JobRow]) -> list[Line]:
    lines = [_heading("JOBS", [(f"{len(jobs)} running", "muted")])]
    for job in jobs[-MOST_JOBS:]:
        lines += [charts.job_line(job, WIDTH, url=False), *([(f"  {one_line(url)}", "accent")] for url in job.urls[:2])]
    return lines


def _agents(agents: tuple[AgentRow, ...], most: int) -> list[Line]:
    running = sum(row.running for row in agents)
    lines = [_heading("AGENTS", [(f"{running} running" if running else f"{len(agents)} ended", "muted")])]
    for row in charts.running_first(agents)[:most]:
        lines.append(fit(charts.agent_title(row), WIDTH))
        lines.append(spread([("  " + charts.model_name(row.model), "muted")], charts.agent_figures(row), WIDTH))
    return lines


def _todos(todos: tuple[Todo, ...], height: int) -> list[Line]:
    done = sum(todo.status == "done" for todo in todos)
    lines: list[Line] = []
    current = None
    for todo in todos:
        mark, style = TODO_MARKS[todo.status]
        current = len(lines) if current is None and todo.status != "done" else current
        lines += indented(paragraphs(one_line(todo.text, 2 * WIDTH - 12), WIDTH - 2, style), [(f"{mark} ", style)])
    top = max(0, min(current or 0, len(lines) - height))  # what is done scrolls away first
    return [_heading("TO DO", [(f"{done} of {len(todos)}", "muted")]), *lines[top:]]
