"""Where a session's time went, from the laps that the stopwatch logs. The fields of `Times` are public, as JSON."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from msgspec import Struct

from agent.figures import show_seconds
from harness.log.entries import Charge, Entry, Record
from harness.log.records import LAPS, Lap, SlowCall

SLOWEST_LISTED = 5
SHORTEST_STREAM_S = 0.2  # a reply that took less came in one piece, which says nothing of the model's pace


class Pace(Struct, frozen=True):
    first_token_s: float
    tokens_per_s: float | None

    @property
    def label(self) -> str:
        rate = f", {self.tokens_per_s:,.0f} tokens/s" if self.tokens_per_s else ""
        return f"first token {show_seconds(self.first_token_s)}{rate}"


class Times(Struct, frozen=True):
    seconds: dict[str, float] = {}  # by activity
    slowest: list[SlowCall] = []

    @property
    def total(self) -> float:
        return sum(self.seconds.values())


def pace_of(charge: Charge) -> Pace | None:
    if charge.first_token_s is None:
        return None
    streamed = charge.at - charge.started - charge.first_token_s
    return Pace(charge.first_token_s, charge.usage.output / streamed if streamed >= SHORTEST_STREAM_S else None)


def laps_in(entries: Iterable[Entry]) -> Iterator[Lap]:
    """What a fork copied is the original's, like the charges before it."""
    inherited = False
    for entry in entries:
        if isinstance(entry, Charge):
            inherited = entry.inherited
        elif isinstance(entry, Record) and entry.topic == LAPS.name and not inherited:
            yield LAPS.read(entry)


def add_up(laps: Iterable[Lap]) -> Times:
    seconds: dict[str, float] = dict.fromkeys(("model", "tools", "questions", "retries", "other"), 0.0)
    runs: defaultdict[tuple[str, str], list[float]] = defaultdict(list)
    for lap in laps:
        seconds |= {name: round(seconds[name] + more, 3) for name, more in lap.seconds.items()}
        for call in lap.slow:
            runs[call.tool, call.title].append(call.seconds)
    calls = (SlowCall(*call, round(sum(each), 3), len(each)) for call, each in runs.items())
    return Times(seconds, sorted(calls, key=lambda call: -call.seconds)[:SLOWEST_LISTED])
