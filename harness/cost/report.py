"""What sessions cost in dollars and time, and why, from their logs. The fields of `Report` are public, as JSON."""

import itertools
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from statistics import median

import msgspec
from msgspec import Struct

from agent.model import Model, Price
from agent.provider import Purpose
from harness.cost.prices import same_model, total
from harness.cost.timing import Pace, Times, add_up, laps_in, pace_of
from harness.cost.track_record import TrackRecord, Tried, by_tier
from harness.log.entries import Charge, Entry, Item, Pin, Rewind, Rewrite
from harness.log.file import read_log
from harness.log.history import History
from harness.log.records import Lap
from harness.log.sessions import LOG

MAIN = "main"
KEPT_OUT = ("stubs", "pointers", "folds")


class RequestRow(Struct, frozen=True):
    session: str
    at: float
    agent: str
    purpose: Purpose
    asked: str
    served: str
    uncached: int
    read: int | None
    write: int | None
    output: int
    dollars: float | None
    estimated: bool
    fallback: bool
    error: str | None
    miss: str | None
    miss_dollars: float | None
    seconds: float
    first_token_s: float | None
    tokens_per_s: float | None

    @property
    def prompt(self) -> int:
        return self.uncached + (self.read or 0) + (self.write or 0)


class Total(Struct, frozen=True):
    requests: int
    prompt: int
    read: int | None
    output: int
    dollars: float | None
    estimated: bool

    @property
    def cached(self) -> str:
        return "?" if self.read is None else f"{self.read / max(self.prompt, 1):.0%}"


class Missed(Struct, frozen=True):
    count: int
    dollars: float | None


class Report(Struct, frozen=True):
    total: Total
    by_model: dict[str, Total]
    by_agent: dict[str, Total]
    by_purpose: dict[str, Total]
    by_day: dict[str, Total]
    by_session: dict[str, Total]
    misses: dict[str, Missed]
    saved: dict[str, float | None]  # dollars, by caching, stubs, pointers and folds
    requests: list[RequestRow]
    on_plan: bool = False  # a subscription paid for some of it, so those dollars are what the API would have cost
    by_tier: dict[str, TrackRecord] = {}
    time: Times = Times()

    @property
    def usual_pace(self) -> Pace | None:
        """The medians of the main agent's answered steps."""
        steps = [row for row in self.requests if row.agent == MAIN and row.purpose == "step" and not row.error]
        waits = [row.first_token_s for row in steps if row.first_token_s is not None]
        rates = [row.tokens_per_s for row in steps if row.tokens_per_s]
        return Pace(median(waits), median(rates) if rates else None) if waits else None


def make_report(
    sessions: Iterable[tuple[Path, Sequence[Entry]]],
    tasks: Callable[[Sequence[Entry]], list[Tried]] = lambda entries: [],
) -> Report:
    """Of each session's folder and entries. A subagent's charges are among these; its own log adds what it saved."""
    rows: list[RequestRow] = []
    laps: list[Lap] = []
    savings, tried, on_plan = [], [], False
    for folder, entries in sessions:
        rows += (_row(folder.name, entry) for entry in entries if isinstance(entry, Charge) and not entry.inherited)
        on_plan |= any(isinstance(entry, Pin) and entry.model.on_plan for entry in entries)
        tried += tasks(entries)
        laps += laps_in(entries)
        savings.append(_savings(entries))
        savings += (_savings(read_log(log).entries) for log in folder.glob(f"agents/*/{LOG}"))
    rows.sort(key=lambda row: row.at)
    missed = _grouped((row for row in rows if row.miss), lambda row: row.miss or "")

    def totals(key: Callable[[RequestRow], str]) -> dict[str, Total]:
        return {name: _total(group) for name, group in _grouped(rows, key).items()}

    return Report(
        _total(rows),
        totals(_model),
        totals(lambda row: row.agent),
        totals(lambda row: row.purpose),
        totals(lambda row: time.strftime("%Y-%m-%d", time.localtime(row.at))),
        totals(lambda row: row.session),
        {cause: Missed(len(group), total(row.miss_dollars for row in group)) for cause, group in missed.items()},
        {name: total(saved[name] for saved in savings) for name in ("caching", *KEPT_OUT)},
        rows,
        on_plan,
        by_tier(tried),
        add_up(laps),
    )


def as_json(report: Report) -> str:
    return msgspec.json.encode(report).decode()


def _row(session: str, charge: Charge) -> RequestRow:
    usage, pace = charge.usage, pace_of(charge)
    return RequestRow(
        session,
        charge.started,
        charge.agent or MAIN,
        charge.purpose,
        charge.asked,
        charge.served,
        usage.uncached,
        usage.read,
        usage.write,
        usage.output,
        charge.dollars,
        usage.estimated,
        charge.fallback,
        charge.error,
        charge.miss,
        charge.miss_dollars,
        round(max(0, charge.at - charge.started), 3),
        charge.first_token_s,
        round(pace.tokens_per_s, 1) if pace and pace.tokens_per_s else None,
    )


def _model(row: RequestRow) -> str:
    swapped = row.fallback and not same_model(row.asked, row.served)
    return f"{row.asked.partition('/')[0]}/{row.served}" if swapped else row.asked


def _grouped(rows: Iterable[RequestRow], key: Callable[[RequestRow], str]) -> dict[str, list[RequestRow]]:
    groups = defaultdict(list)
    for row in rows:
        groups[key(row)].append(row)
    return groups


def _total(rows: list[RequestRow]) -> Total:
    reads = [row.read for row in rows if row.prompt]
    return Total(
        len(rows),
        sum(row.prompt for row in rows),
        None if None in reads else sum(read or 0 for read in reads),
        sum(row.output for row in rows),
        total(row.dollars for row in rows),
        any(row.estimated for row in rows),
    )


def _savings(entries: Sequence[Entry]) -> dict[str, float | None]:
    """Caching is set against the same requests at the input price, and is charged for the refreshes.

    Text that was kept out would have been written once, then read by each later step while its item was in view.
    No item counts for more than one window of it, since more could never have been sent. What folded would have
    been read by each step as far as the window had room for it. Folds are charged for the cache that they cost.
    """
    history = History()
    saved: defaultdict[str, list[float | None]] = defaultdict(list)
    sent, unsent = Counter[str](), Counter[str]()
    for entry in entries:
        history.apply(entry)
        if isinstance(entry, Item):
            unsent += _kept_out([entry], history.window)
        elif isinstance(entry, Rewrite | Rewind):
            kept, folded = _kept_out(history.branch.items, history.window), _folded(history)
            sent, unsent = (Counter(), kept) if isinstance(entry, Rewrite) else (kept, Counter())
            sent["folds"] = folded
        elif isinstance(entry, Charge) and history.pin and _sent_the_window(entry):
            price, usage = _price_paid(history.pin.model, entry), entry.usage
            is_step = entry.purpose == "step" and not entry.error
            if price is None and not entry.inherited:
                saved["caching"].append(None if usage.read != 0 or usage.write else 0)
                for name in sent + unsent:
                    saved[name].append(None)
            elif price and not entry.inherited:
                rates = price.rates(usage.prompt)
                plain = (usage.prompt * rates.input + usage.output * rates.output) / 1e6 * (entry.purpose != "refresh")
                saved["caching"].append(plain - price.dollars(usage))
                new = rates.write_long if usage.write_long else rates.write if usage.write else rates.input
                old = rates.read if usage.read and not entry.miss else new
                for name in ("stubs", "pointers") if is_step else ():
                    saved[name].append((unsent[name] * new + sent[name] * old) * history.scale / 1e6)
                if is_step:
                    unread = min(sent["folds"], max(0, history.window - usage.prompt))
                    extra = (entry.miss_dollars or 0) if entry.miss == "fold" else 0
                    saved["folds"].append(unread * (rates.read if usage.read else new) / 1e6 - extra)
            if is_step:
                sent, unsent = sent + unsent, Counter()
    return {name: total(saved[name]) for name in ("caching", *KEPT_OUT)}


def _folded(history: History) -> int:
    """The tokens that folds have taken out since the last checkpoint."""
    rewrites = (entry for entry in reversed(history.branch.entries) if isinstance(entry, Rewrite))
    since = itertools.takewhile(lambda rewrite: rewrite.reason != "checkpoint", rewrites)
    return sum(rewrite.before - rewrite.after for rewrite in since if rewrite.reason == "fold")


def _sent_the_window(charge: Charge) -> bool:
    return bool(charge.usage.prompt) and not charge.agent and charge.purpose != "search"


def _kept_out(items: Iterable[Item], window: int) -> Counter[str]:
    kept = Counter[str]()
    for item in items:
        kept["pointers" if item.pointer else "stubs"] += min(item.saved, window)
    return +kept


def _price_paid(pinned: Model, charge: Charge) -> Price | None:
    """The pinned model's price list, scaled to what this request was really billed, as by a standby or a gateway."""
    if pinned.price is None or charge.dollars is None:
        return None
    listed = pinned.price.dollars(charge.usage)
    factor = charge.dollars / listed if listed else 1
    return pinned.price.times(factor)
