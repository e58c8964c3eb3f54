"""The lines under the prompt. Where there is no side panel, they carry all of its figures that fit."""

from agent.figures import counted, show_tokens
from agent.text import one_line
from harness.session.meters import Meters
from tui.lines import RUN, Line, Span, joined, packed, spread, width_of
from tui.meters import charts
from tui.theme import Theme

MODE_STYLES = {"plan": "files", "ask": "accent", "auto": "good", "unrestricted": "bad"}
SPACE, NARROW_GAP, GAP = (" ", ""), ("  ", ""), ("   ", "")


def status_lines(meters: Meters, theme: Theme, now: float, width: int, *, folded: bool) -> list[Line]:
    mode: Line = [(meters.mode, f"{MODE_STYLES[meters.mode]} bold")]
    running = charts.running_jobs(meters)
    jobs = [(counted(len(running), "job"), f"output {RUN}jobs")] if running else []
    url = [(one_line(url), "accent") for job in running for url in job.urls][:1]
    if meters.model is None:
        return [_row([(0, mode), (0, jobs), (1, url)], [], width, GAP)]
    context, cost = meters.context, meters.cost
    model = [(charts.model_name(meters.model), "")]
    tier, effort = ([(str(word), "muted")] if word else [] for word in (meters.tier, meters.effort))
    service = {"standard": [], "flex": [("flex", "muted")], "fast": [("fast mode", "warn")]}[cost.service]
    pinned = joined([tier, model, effort, service, [("pinned", "muted")]], SPACE)
    cache = joined([[("cache ", "muted"), (charts.hit_share(cost), "")], charts.warmth(cost, now)], SPACE)
    spent = [*charts.spent(cost), (" API-equivalent" if cost.api_equivalent else "", "muted")]
    bar = charts.merged(charts.window_cells(context, 20 if width >= 100 else 14 if width >= 70 else 8, theme))
    if not folded:
        share = [*bar, (f" {context.tokens / context.window:.0%}", "")]
        return [_row([(0, mode), (1, pinned), (0, jobs), (2, url)], joined([share, cache, spent], GAP), width, GAP)]
    read = [] if cost.last_read is None else [("read ", "muted"), (show_tokens(cost.last_read), "")]
    pace = [(meters.pace.label, "muted")] if meters.pace else []
    choice = joined(
        [pinned if width >= 100 else joined([model if width >= 60 else [], service], SPACE), mode], NARROW_GAP
    )
    return [
        _row([(0, [*bar, SPACE, *charts.fill(context)]), (1, charts.forecast(context))], choice, width, NARROW_GAP),
        _row(
            [(0, cache), (2, read), (1, charts.next_price(cost, now)), (3, pace), (0, jobs)], spent, width, NARROW_GAP
        ),
    ]


def _row(left: list[tuple[int, Line]], right: Line, width: int, gap: Span) -> Line:
    return [SPACE, *spread(packed(left, width - width_of(right) - 4, gap), right, width - 2)]
