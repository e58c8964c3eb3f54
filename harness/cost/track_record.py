"""What each tier has done: figures of the tasks that it tried."""

import statistics
from collections import defaultdict
from collections.abc import Iterable

from msgspec import Struct

from agent.figures import show_cost, show_seconds
from agent.model import TIERS

TRACK_COLUMNS = ("tasks", "cost", "time", "passed", "undone", "retried")


class Tried(Struct, omit_defaults=True):
    """One tier's work on one task."""

    tier: str  # or the model, if it was chosen by name
    dollars: float | None = 0.0
    seconds: float = 0.0
    passed: bool | None = None  # None without a check
    undone: bool = False
    retried: bool = False


class TrackRecord(Struct, frozen=True):
    """Its fields are public, in the report's JSON. The usual figure is the median."""

    tasks: int
    usual_dollars: float | None  # of the tasks whose price is known
    usual_seconds: float
    checked: int
    passed: int
    undone: int
    retried: int

    @property
    def cells(self) -> tuple[str, ...]:
        """Under TRACK_COLUMNS."""
        passed = f"{self.passed}/{self.checked}" if self.checked else "-"
        usual = show_cost(self.usual_dollars), show_seconds(self.usual_seconds)
        return str(self.tasks), *usual, passed, str(self.undone), str(self.retried)


def by_tier(tried: Iterable[Tried]) -> dict[str, TrackRecord]:
    groups: defaultdict[str, list[Tried]] = defaultdict(list, {tier: [] for tier in TIERS})
    for each in tried:
        groups[each.tier].append(each)
    return {tier: _track_record(group) for tier, group in groups.items() if group}


def _track_record(group: list[Tried]) -> TrackRecord:
    dollars = [each.dollars for each in group if each.dollars is not None]
    return TrackRecord(
        tasks=len(group),
        usual_dollars=statistics.median(dollars) if dollars else None,
        usual_seconds=round(statistics.median(each.seconds for each in group), 1),
        checked=sum(each.passed is not None for each in group),
        passed=sum(bool(each.passed) for each in group),
        undone=sum(each.undone for each in group),
        retried=sum(each.retried for each in group),
    )
