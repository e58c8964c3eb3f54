"""The lines under the prompt. Where there is no side panel, they carry all of its figures that fit."""

from agent.text import show_tokens
from harness.session.meters import Meters
from tui.lines import Line, joined, packed, spread, width_of
from tui.meters import charts
from tui.theme import Theme

MODE_STYLES = {"plan": "files", "ask": "accent", "auto": "good", "unrestricted": "bad"}
GAP = ("   ", "")


def status_lines(meters: Meters, place: str, theme: Theme, now: float, width: int, *, folded: bool) -> list[Line]:
    width -= 2
    mode: Line = [(meters.mode, f"{MODE_STYLES[meters.mode]} bold")]
    where = [(place, "muted")]
    if meters.model is None:
        return [[(" ", ""), *packed([(0, mode), (1, where)], width, GAP)]]
    context, cost = meters.context, meters.cost
    model = [(charts.model_name(meters.model), "")]
    pinned = joined([[(meters.tier, "muted")] if meters.tier else [], model], (" ", ""))
    pinned += [(f" {meters.effort}", "muted")] if meters.effort else []
    cache = joined([[("cache ", "muted"), (charts.hit_share(cost), "")], charts.warmth(cost, now)], (" ", ""))
    bar = charts.merged(charts.window_cells(context, 20 if width >= 70 else 10, theme))
    share = [(f" {context.tokens / context.window:.0%}", "")]
    if not folded:
        left = [(0, mode), (1, [*pinned, (" pinned", "muted")]), (2, where)]
        rows = [(left, joined([[*bar, *share], cache, charts.spent(cost)], GAP))]
    else:
        read = [] if cost.last_read is None else [("read ", "muted"), (show_tokens(cost.last_read), "")]
        first = [(0, [*bar, (" ", ""), *charts.fill(context)]), (2, charts.forecast(context))]
        second = [(0, cache), (1, read), (2, charts.next_price(cost, now))]
        rows = [
            (first, joined([pinned if width >= 96 else model] if width >= 60 else [], GAP)),
            (second, joined([mode, charts.spent(cost)], ("  ", ""))),
        ]
    gap = ("  ", "") if folded else GAP
    return [[(" ", ""), *spread(packed(left, width - width_of(right) - 2, gap), right, width)] for left, right in rows]
