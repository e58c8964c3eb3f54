"""The page is made to be shared, so it holds figures, and the names of tools, programs and workspace files.

No message, reply, argument or output is on it: any of those could hold a secret that nobody told Plimsoll about.
"""

import time
from collections.abc import Iterable, Sequence
from importlib.resources import files
from pathlib import Path

from agent.figures import show_dollars, show_seconds, show_tokens
from harness.cost.prices import total
from harness.cost.report import Report, make_report
from harness.cost.timeline import TimelineStep, timeline
from harness.errors import UserError
from harness.log.entries import Entry
from harness.log.history import History
from harness.settings.schema import Budgets
from harness.window.inspector import WindowRow, window_rows
from harness.window.size import Window
from plimsoll.report_page.chart import chart, legend
from plimsoll.report_page.markup import Markup, tag
from plimsoll.report_page.names import WORDS, call_name, item_name
from tui.meters.charts import group_of

ITEMS_LISTED = 15
HEAD = """<!doctype html><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">"""
FOOT = (
    "Made by Plimsoll from the session's log. Shares of the window, and so the items' dollars, are estimates. "
    "The page holds no messages, replies, command arguments or output."
)


async def report_page(folder: Path, entries: Sequence[Entry], budgets: Budgets) -> str:
    history, steps, report = History(entries), timeline(entries), make_report([(folder, entries)])
    if not steps or not history.pin:
        raise UserError(f"Session {folder.name} has no answered request to report on.")
    window = Window(history, budgets)
    rows = await window_rows(window, history.pin.model.price)
    title = f"Plimsoll session {folder.name}"
    began = time.strftime("%Y-%m-%d %H:%M %Z", time.localtime(steps[0].at))
    body = tag(
        "main",
        tag("h1", title),
        tag("p", f"{history.pin.model.ref} · a {show_tokens(window.size)} window · {began}", class_="muted"),
        _figures(report, steps),
        tag("h2", "The window and the bill, step by step"),
        legend(steps),
        tag("div", chart(steps, window.line, lambda at: _tooltip(at + 1, steps[at])), class_="wide"),
        tag("h2", "The most expensive items still in the window"),
        _items(rows, history, steps),
        tag("h2", "Where the money went"),
        tag("div", *_breakdown(report), class_="columns"),
        *_time(report),
        tag("h2", "Every step"),
        _steps(steps),
        tag("p", FOOT, class_="muted"),
    )
    style = Markup(files(__package__).joinpath("page.css").read_text("utf-8"))
    return "\n".join([HEAD, tag("title", title), tag("style", style), body, ""])


def _figures(report: Report, steps: Sequence[TimelineStep]) -> Markup:
    whole, missed = report.total, [step for step in steps if step.miss]
    figures = {
        "in all, API-equivalent" if report.on_plan else "in all": "~" * whole.estimated + show_dollars(whole.dollars),
        **({"spent working": show_seconds(report.time.total)} if report.time.total else {}),
        "steps": f"{len(steps):,}",
        "read from the cache": whole.cached,
        "tokens in the fullest window": show_tokens(max(step.tokens for step in steps)),
        "lost to cache misses": show_dollars(total(step.miss_dollars for step in missed)),
        "checkpoints": sum(step.checkpoint for step in steps),
    }
    return tag("div", *(tag("p", tag("b", value), name) for name, value in figures.items()), class_="figures")


def _items(rows: Sequence[WindowRow], history: History, steps: Sequence[TimelineStep]) -> Markup:
    def name(row: WindowRow) -> Markup:
        swatch = tag("b", "■ ", class_=group_of(row.source))
        if not (item := history.originals.get(row.id)):
            return tag("span", swatch, "the tools' descriptions" if row.title == "tools" else row.title)
        number = max((number for number, step in enumerate(steps, 1) if 0 < step.item <= row.id), default=0)
        number = min(number + (item.source == "user"), len(steps)) or 1
        return tag("span", swatch, item_name(item, history), tag("a", f"step {number}", href=f"#step-{number}"))

    def cells(label: object, group: Sequence[WindowRow]) -> tuple[object, ...]:
        so_far, further = total(row.dollars for row in group), total(row.step_dollars for row in group)
        return label, show_tokens(sum(row.tokens for row in group)), show_dollars(so_far), show_dollars(further)

    rows = sorted(rows, key=lambda row: (row.dollars or 0, row.tokens), reverse=True)
    listed, rest = rows[:ITEMS_LISTED], rows[ITEMS_LISTED:]
    lines = [cells(name(row), [row]) for row in listed]
    lines += [cells(f"{len(rest):,} more", rest)] if rest else []
    return _table(("Item", "tokens", "cost so far", "each further step"), lines)


def _breakdown(report: Report) -> Iterable[Markup]:
    for heading, totals in {"Model": report.by_model, "Agent": report.by_agent, "Purpose": report.by_purpose}.items():
        if len(totals) > 1 or heading == "Model":
            words = WORDS if heading == "Purpose" else {}
            lines = (
                (words.get(name, name), each.requests, each.cached, show_dollars(each.dollars))
                for name, each in totals.items()
            )
            yield _table((heading, "requests", "cached", "cost"), lines)
    if report.misses:
        missed = ((cause, miss.count, show_dollars(miss.dollars)) for cause, miss in report.misses.items())
        yield _table(("Cache misses, by cause", "count", "extra cost"), missed)
    yield _table(
        ("Money saved by", "estimate"), ((WORDS[name], show_dollars(dollars)) for name, dollars in report.saved.items())
    )


def _time(report: Report) -> Iterable[Markup]:
    if not report.time.total:
        return
    spent = report.time.seconds.items()
    shares = ((WORDS[name], show_seconds(seconds), f"{seconds / report.time.total:.0%}") for name, seconds in spent)
    slowest = [
        (call_name(call.tool, call.title), call.runs, show_seconds(call.seconds)) for call in report.time.slowest
    ]
    tables = [_table(("Waiting for", "time", "share"), shares)]
    tables += [_table(("Slowest calls", "runs", "time"), slowest)] if slowest else []
    yield tag("h2", "Where the time went")
    yield from [tag("p", f"The median reply: {pace.label}.", class_="muted")] if (pace := report.usual_pace) else []
    yield tag("div", *tables, class_="columns")


def _steps(steps: Sequence[TimelineStep]) -> Markup:
    lines = (
        (
            tag(
                "span", tag("span", number, class_="number"), _did(step), tag("em", _events(step)), id=f"step-{number}"
            ),
            show_tokens(step.tokens),
            show_seconds(step.time.total) if step.laps else "",
            show_dollars(step.dollars),
        )
        for number, step in enumerate(steps, 1)
    )
    return tag("div", _table(("Step", "window", "time", "cost"), lines), class_="long", tabindex=0)


def _tooltip(number: int, step: TimelineStep) -> str:
    figures = f"Step {number}: {show_tokens(step.tokens)} tokens, {show_dollars(step.dollars)}"
    return "\n".join(filter(None, [figures, _did(step), _events(step)]))


def _did(step: TimelineStep) -> str:
    return ", ".join(call_name(tool, title) for tool, title in step.calls) or "answer"


def _events(step: TimelineStep) -> str:
    miss = step.miss and f"cache miss: {step.miss}, {show_dollars(step.miss_dollars)} extra"
    return ", ".join(filter(None, [step.rewrite and f"after a {step.rewrite}", miss, *step.agents]))


def _table(headings: Sequence[str], lines: Iterable[Sequence[object]]) -> Markup:
    head = tag("thead", tag("tr", *(tag("th", heading) for heading in headings)))
    return tag("table", head, tag("tbody", *(tag("tr", *(tag("td", cell) for cell in line)) for line in lines)))
