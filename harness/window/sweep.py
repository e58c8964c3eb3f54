"""Sweeps: once the cache has expired the whole prefix is paid for again, so old bulk can leave for free."""

from harness.cost.cache import expires_at
from harness.log.entries import Item
from harness.log.history import size_of, steps_of
from harness.window.gate import Gate
from harness.window.shrink import pointed, shrunk
from harness.window.size import Window

RECENT_STEPS = 5
EDITING_STEPS = 30  # a file changed this recently is still being worked on
BULKY = 1_000  # tokens
HEAD_AND_TAIL = 400


def plan_sweep(window: Window, now: float) -> list[Item]:
    """The items to cut, oldest first. None, unless the cache has expired and the gain is worth the lost detail."""
    history, expiry = window.history, expires_at(window.history)
    if expiry is None or now <= expiry or window.tokens * 2 <= window.size:
        return []
    if window.pin.model.local or not history.branch.last_step:
        return []
    bulk = _old_bulk(history.branch.items, set(history.branch.pinned))
    return bulk if history.scaled(size_of(bulk) - HEAD_AND_TAIL * len(bulk)) >= window.budgets.sweep_tokens else []


async def swept_window(gate: Gate, bulk: list[Item]) -> list[Item]:
    """The older half of `bulk` leaves a pointer, and the newer half its head and tail."""
    oldest = len(bulk) // 2
    swept = {item.id: pointed(gate, item) for item in bulk[:oldest]}
    swept |= {item.id: await shrunk(gate, item, HEAD_AND_TAIL) for item in bulk[oldest:]}
    return [swept.get(item.id, item) for item in gate.history.branch.items]


def _old_bulk(items: list[Item], pinned: set[int]) -> list[Item]:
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
