"""Running totals of a session's ledger. Each entry is read once, so a long session costs no more to look at."""

from collections import deque
from typing import Literal
from weakref import WeakKeyDictionary

from msgspec import Struct

from harness.cost.lifetime import Pause
from harness.cost.timing import Pace, pace_of
from harness.log.entries import Charge, Record, TurnEnded
from harness.log.history import History
from harness.log.records import CARRIED_DOLLARS

BARS = 200  # more than the widest chart shows
SHORTEST_PAUSE_S = 240  # no cache lifetime is in danger from less
BarKind = Literal["step", "miss", "checkpoint", "fold", "refresh"]


class Bar(Struct, frozen=True):
    """One request in the chart."""

    dollars: float | None
    tokens: int
    kind: BarKind = "step"


class Totals:
    def __init__(self) -> None:
        self.known_dollars = 0.0  # subagents included
        self.unpriced = self.estimated = False
        self.read = self.measured = 0  # cached tokens, out of the prompts whose cache counts were reported
        self.bars: deque[Bar] = deque(maxlen=BARS)
        # The rest is about this agent alone, on all its branches.
        self.step: Charge | None = None  # the latest answered step
        self.pace: Pace | None = None  # of the latest step, with the latest rate that could be measured
        self.touch: Charge | None = None  # the latest request to write or renew the cache
        self.following: dict[int, Charge] = {}  # a step's id -> the next one, which read and so renewed its entry
        self.usual_name: dict[str, str] = {}  # a model's ref -> what its server has called it
        self.steps = self.output = self.written = 0
        self.pauses: list[Pause] = []
        self.refresh_dollars = 0.0  # these three start again at each step
        self.refresh_failed = self.turn_ended = False
        self._entries = 0

    @property
    def dollars(self) -> float | None:
        return None if self.unpriced else self.known_dollars

    @property
    def usual_output(self) -> int:
        return self.output // self.steps if self.steps else 0

    def catch_up(self, history: History) -> None:
        for entry in history.entries[self._entries :]:
            if isinstance(entry, Charge):
                self._bill(entry)
                if not entry.agent:
                    self._follow(entry)
            elif isinstance(entry, Record) and entry.topic == CARRIED_DOLLARS.name:
                self.known_dollars = CARRIED_DOLLARS.read(entry)
            elif isinstance(entry, TurnEnded):
                self.turn_ended = True
        self._entries = len(history.entries)

    def _bill(self, charge: Charge) -> None:
        if charge.inherited:
            return
        usage = charge.usage
        self.known_dollars += charge.dollars or 0
        self.unpriced |= charge.dollars is None
        self.estimated |= usage.estimated
        if usage.read is not None and not usage.estimated and charge.purpose not in ("refresh", "search"):
            self.read, self.measured = self.read + usage.read, self.measured + usage.prompt
        if usage.prompt and not charge.agent:
            self.bars.append(Bar(charge.dollars, usage.prompt, bar_kind(charge)))

    def _follow(self, charge: Charge) -> None:
        if charge.lifetime_s and (not self.touch or charge.started >= self.touch.started):
            self.touch = charge
        if charge.purpose == "refresh":
            self.refresh_dollars += charge.dollars or 0
            self.refresh_failed |= bool(charge.error or charge.miss)
        if charge.purpose != "step" or charge.error:
            return
        if pace := pace_of(charge):
            self.pace = Pace(pace.first_token_s, pace.tokens_per_s or (self.pace.tokens_per_s if self.pace else None))
        if not charge.fallback:
            self.usual_name[charge.asked] = charge.served
        size, before = charge.usage.prompt, self.step.usage.prompt if self.step else 0
        self.written += size - before if size >= before else size - (charge.usage.read or 0)
        if self.step:
            self.following[self.step.id] = charge
            if (gap := charge.started - self.step.started) > SHORTEST_PAUSE_S:
                self.pauses.append(Pause(gap, min(before, size), not self.turn_ended))
        self.step, self.steps, self.output = charge, self.steps + 1, self.output + charge.usage.output
        self.refresh_dollars, self.refresh_failed, self.turn_ended = 0.0, False, False


def bar_kind(charge: Charge) -> BarKind:
    if charge.purpose == "refresh":
        return "refresh"
    if charge.purpose == "checkpoint" or charge.miss == "checkpoint":
        return "checkpoint"
    if charge.miss in ("fold", "sweep"):
        return "fold"
    return "miss" if charge.miss else "step"


_open: WeakKeyDictionary[History, Totals] = WeakKeyDictionary()


def totals_of(history: History) -> Totals:
    totals = _open.get(history) or _open.setdefault(history, Totals())
    totals.catch_up(history)
    return totals
