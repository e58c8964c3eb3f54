"""A report as plain text that fits 80 columns."""

import math
import time
from collections.abc import Sequence

from agent.figures import counted, show_bars, show_cost, show_dollars, show_seconds, show_tokens
from agent.text import one_line
from harness.cost import prices
from harness.cost.report import MAIN, Report, RequestRow, Total
from harness.cost.track_record import TRACK_COLUMNS, TrackRecord
from harness.log.records import SlowCall

CHART_COLUMNS = 72


def as_text(report: Report, last: int | None = None) -> str:
    """`last` limits the table of requests to the newest."""
    if not report.requests:
        return "No request has been made."
    total = report.total
    share = "an unknown share" if total.read is None else total.cached
    sections = [
        f"{_dollars(total.dollars, total.estimated)}{' API-equivalent' if report.on_plan else ''} "
        f"for {counted(total.requests, 'request')}; "
        f"{share} of {show_tokens(total.prompt)} prompt tokens came from the cache.",
        _time(report),
        _requests(report.requests, last),
        _chart(report.requests),
        _slowest(report.time.slowest),
        _tiers(report.by_tier),
        _totals("Model", report.by_model),
    ]
    groups = {"Agent": report.by_agent, "Purpose": report.by_purpose, "Session": report.by_session}
    sections += [_totals(title, group) for title, group in groups.items() if len(group) > 1]
    sections.append(_totals("Day", report.by_day))
    missed = [(cause, str(miss.count), show_dollars(miss.dollars)) for cause, miss in report.misses.items()]
    sections.append(table([("Cache misses", "count", "extra"), *missed]) if missed else "No cache misses.")
    saved = [
        (name, _dollars(dollars, name != "caching") if dollars else show_dollars(dollars))
        for name, dollars in report.saved.items()
    ]
    sections.append(table([("Saved by", ""), *saved]))
    return "\n\n".join(filter(None, sections))


def _time(report: Report) -> str:
    spent = ", ".join(f"{name} {show_seconds(seconds)}" for name, seconds in report.time.seconds.items())
    pace = f"\nThe median reply: {usual.label}." if (usual := report.usual_pace) else ""
    return f"{show_seconds(report.time.total)} in turns: {spent}.{pace}" if report.time.total else ""


def _slowest(calls: list[SlowCall]) -> str:
    rows = [(one_line(f"{call.tool} {call.title}", 58), str(call.runs), show_seconds(call.seconds)) for call in calls]
    return table([("Slowest calls", "runs", "time"), *rows]) if rows else ""


def _requests(rows: list[RequestRow], last: int | None) -> str:
    first = 0 if last is None else max(0, len(rows) - last)
    if first == len(rows):
        return ""
    cells = [("#", "time", "read", "write", "plain", "out", "took", "cost")]
    notes = [""]
    for number, row in enumerate(rows[first:], first + 1):
        counts = (row.read, row.write, row.uncached, row.output)
        shown = ("-" if not row.prompt else "?" if count is None else show_tokens(count) for count in counts)
        read, write, plain, output = shown
        when = time.strftime("%H:%M:%S", time.localtime(row.at))
        cost = _dollars(row.dollars, row.estimated) if row.prompt else "-"
        cells.append((str(number), when, read, write, plain, output, show_seconds(row.seconds), cost))
        notes.append(_note(row))
    lines = [f"{line}  {note}".rstrip() for line, note in zip(table(cells).split("\n"), notes, strict=True)]
    return "\n".join([*lines, f"({first} earlier requests are left out of this table.)"] if first else lines)


def _note(row: RequestRow) -> str:
    parts = [
        row.agent if row.agent != MAIN else "",
        row.purpose if row.purpose != "step" else "",
        f"served by {row.served}" if row.fallback else "",
        f"miss: {row.miss}" if row.miss else "",
        one_line((row.error or "").split(" (", 1)[-1].removesuffix(")"), 22),
    ]
    return one_line(", ".join(filter(None, parts)))


def _chart(rows: list[RequestRow]) -> str:
    priced = bool(prices.total(row.dollars for row in rows))
    sizes = [(row.dollars or 0) if priced else row.prompt for row in rows]
    if not (top := max(sizes)) or len(rows) < 2:
        return ""
    scale = f"Cost of each request, up to {show_dollars(top)}" if priced else f"Prompt sizes, up to {show_tokens(top)}"
    return f"{scale}\n{sparkline(sizes, CHART_COLUMNS)}"


def sparkline(sizes: Sequence[float], width: int) -> str:
    """A column stands for the largest of its sizes, so that no miss is averaged away."""
    each = math.ceil(len(sizes) / width)
    return show_bars([max(sizes[at : at + each]) for at in range(0, len(sizes), each)])


def _totals(title: str, totals: dict[str, Total]) -> str:
    rows = [(title, "requests", "prompt", "cached", "out", "cost")]
    for name, total in totals.items():
        figures = show_tokens(total.prompt), total.cached, show_tokens(total.output)
        rows.append((one_line(name, 38), str(total.requests), *figures, _dollars(total.dollars, total.estimated)))
    return table(rows)


def _tiers(records: dict[str, TrackRecord]) -> str:
    rows = [("Tier", *TRACK_COLUMNS), *((one_line(tier, 28), *record.cells) for tier, record in records.items())]
    return (
        f"{table(rows)}\nCost and time are a task's median. Passed is out of the tasks with a check." if records else ""
    )


def table(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]).rstrip() for row in rows
    )


def _dollars(dollars: float | None, estimated: bool) -> str:
    return "~" * (estimated and bool(dollars)) + show_cost(dollars)
