"""Sweeps: once the cache has expired the whole prefix is paid for again, so old bulk can leave for free."""

from __future__ import annotations

from typing import TYPE_CHECKING

from harness.context.carried import pinned_ids
from harness.context.rewrite import rewrite
from harness.context.shrink import pointed, shrunk
from harness.context.summary import steps_of
from harness.cost.cache import expires_at
from harness.log.entries import Item
from harness.log.history import size_of

if TYPE_CHECKING:
    from harness.session.session import Session

RECENT_STEPS = 5
EDITING_STEPS = 30  # a file changed this recently is still being worked on
BULKY = 1_000  # tokens
HEAD_AND_TAIL = 400


async def sweep_if_cold(session: Session) -> None:
    window, expiry = session.window, expires_at(session.history)
    if expiry is None or session.clock() <= expiry or window.tokens * 2 <= window.size:
        return
    if window.pin.model.local or not session.history.branch.last_step:
        return
    items = session.history.branch.items
    bulk = old_bulk(items, set(pinned_ids(session)))
    if window.scaled(size_of(bulk) - HEAD_AND_TAIL * len(bulk)) < window.budgets.sweep_tokens:
        return
    oldest = len(bulk) // 2
    swept = {item.id: pointed(session, item) for item in bulk[:oldest]}
    swept |= {item.id: await shrunk(session, item, HEAD_AND_TAIL) for item in bulk[oldest:]}
    detail = f"the cache had expired, so {len(bulk)} old results were cut at no extra cost"
    rewrite(session, "sweep", [swept.get(item.id, item) for item in items], detail=detail)


def old_bulk(items: list[Item], pinned: set[int]) -> list[Item]:
    steps = steps_of(items)
    editing = {change.path for step in steps[-EDITING_STEPS:] for item in step for change in item.changes}
    needed = pinned.union(*(item.view.relies_on for item in items if item.view))
    return [
        item
        for step in steps[:-RECENT_STEPS]
        for item in step
        if item.source in ("file", "output", "report")
        and item.tokens > BULKY
        and item.id not in needed
        and not (item.view and item.view.path in editing)
    ]
