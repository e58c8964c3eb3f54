"""The cache and cost figures that an interface shows."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

from msgspec import Struct

from harness.cost.cache import expires_at

if TYPE_CHECKING:
    from harness.session.session import Session


class Bar(Struct, frozen=True):
    """One request in the chart."""

    dollars: float | None
    tokens: int
    kind: Literal["step", "miss", "checkpoint", "refresh"] = "step"


class CostMeter(Struct, frozen=True):
    """None means unknown, and is never shown as zero."""

    dollars: float | None = 0.0  # subagents included
    estimated: bool = False  # some request reported no usage
    cap: float | None = None
    hit_share: float | None = None  # of all prompt tokens so far
    last_read: int | None = None  # cached tokens of the latest request, as the server reported them
    expires_at: float | None = None
    keeping_warm: bool = False  # a refresh is planned before then
    next_warm: float | None = None  # dollars for the next request's prompt
    next_cold: float | None = None
    new_task: float | None = None  # the same for the first request of a new task
    bars: tuple[Bar, ...] = ()  # the latest requests, oldest first
    fallback: str | None = None  # a banner, while another model than the pinned one answers


def cost_meter(session: Session) -> CostMeter:
    prices = [charge.dollars for charge in session.history.charges if not charge.inherited]
    return CostMeter(
        dollars=None if None in prices else sum(price or 0 for price in prices),
        cap=session.settings.max_cost,
        expires_at=expires_at(session.history),
    )
