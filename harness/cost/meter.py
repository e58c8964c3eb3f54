"""The cache and cost figures that an interface shows."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from msgspec import Struct

from harness.cost.books import Bar, books_of
from harness.cost.cache import Cached, next_dollars
from harness.cost.quotes import new_task_dollars
from harness.cost.warmer import Warmer

if TYPE_CHECKING:
    from harness.session.session import Session

__all__ = ["Bar", "CostMeter", "cost_meter"]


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
    history, settings = session.history, session.settings
    if history.pin is None:
        return CostMeter(cap=settings.max_cost)
    books, warmer, model = books_of(history), session.feature(Warmer), session.sender.model
    held, tokens, step = warmer.held(), session.window.tokens, books.step
    banner = None
    if step and step.fallback and not step.inherited:
        stand_in = step.served if step.asked == model.ref else step.asked
        banner = f"{stand_in} is answering in place of {model.ref}"
    return CostMeter(
        dollars=books.dollars,
        estimated=books.estimated,
        cap=settings.max_cost,
        hit_share=books.read / books.measured if books.measured else None,
        last_read=step.usage.read if step and not step.usage.estimated else None,
        expires_at=held.expires_at,
        keeping_warm=warmer.plan() is not None,
        next_warm=next_dollars(history, model, settings.cache, held, -math.inf, tokens),
        next_cold=next_dollars(history, model, settings.cache, Cached(), 0, tokens),
        new_task=new_task_dollars(session),
        bars=tuple(books.bars),
        fallback=banner,
    )
