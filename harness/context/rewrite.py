"""The one operation that changes history. It starts a new epoch, and what it takes out stays readable by pointer."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from msgspec.structs import replace

from harness.context.gate import make_item
from harness.context.shrink import repaged
from harness.context.transcript import transcript
from harness.cost.quotes import write_rate
from harness.log.entries import Item, Reason, Rewrite
from harness.log.history import History, size_of, without_thinking

if TYPE_CHECKING:
    from harness.session.session import Session

NO_RESULT = "Interrupted. The call may have run in part or in full, so check its effects before you repeat it."


class Quote(NamedTuple):
    before: int
    after: int
    dollars: float | None  # what writing the new window costs beyond reading it
    payback_steps: float | None


def sound(history: History, items: Sequence[Item], page_tokens: int) -> list[Item]:
    """The items as a window that a provider accepts and in which every stub points at text in view."""
    window: list[Item] = []
    lines_in_view: dict[int, float] = {}
    calls = {call.id: call for item in items for call in item.message.calls}
    for item in _paired(without_thinking(items)):
        view, result = item.view, item.message.result
        if view and view.written:
            if result and calls.get(result.call_id) == history.calls.get(result.call_id):
                lines_in_view[item.id] = float("inf")
            else:
                item = replace(item, view=None)
        elif view:
            if any(span.source and span.start + span.count > lines_in_view.get(span.source, 0) for span in view.spans):
                item = repaged(history, item, page_tokens)
            lines_in_view[item.id] = sum(span.count for span in item.view.spans) if item.view else 0
        window.append(item)
    if window and window[0].message.role != "user":
        window.insert(0, make_item("note", "[Plimsoll] The start of this conversation is missing."))
    return window


def is_sound(history: History) -> bool:
    items = history.branch.items
    return sound(history, items, history.window) == without_thinking(items)


def _paired(items: Sequence[Item]) -> list[Item]:
    """Each call followed at once by one result, and no result without its call."""
    results = {item.message.result.call_id: item for item in items if item.message.result}
    paired = []
    for item in items:
        if not item.message.result:
            paired.append(item)
            paired += [
                results.get(call.id) or make_item("output", NO_RESULT, call.id, is_error=True)
                for call in item.message.calls
            ]
    return paired


def archive(session: Session, items: Sequence[Item]) -> str | None:
    return session.store.put(transcript(items), "history that left the window").pointer if items else None


def quote(session: Session, window: Sequence[Item]) -> Quote:
    """A rewrite drops thinking from the first reply on, so all the messages are written to the cache again."""
    messages = session.window.scaled(size_of(window))
    before, after = session.window.tokens, session.window.scaled(session.history.prefix) + messages
    price = session.sender.model.price
    if price is None:
        return Quote(before, after, None, None)
    rates = price.rates(after)
    dollars = messages * (write_rate(session, rates) - rates.read) / 1e6
    saving = (before - after) * rates.read / 1e6
    return Quote(before, after, dollars, dollars / saving if saving > 0 else None)


def rewrite(
    session: Session,
    reason: Reason,
    items: Sequence[Item],
    *,
    detail: str = "",
    spent: float | None = 0.0,
    archived: str | None = None,
    remembered: tuple[str, ...] = (),
) -> Rewrite:
    old = {item.id: item for item in session.history.branch.items}
    for seam in session.seams.before_rewrite:
        items = seam(list(items))
    window = sound(session.history, items, session.window.allowance(session.settings.budgets.read))
    window = [item if item.id else replace(item, id=session.journal.new_id(), at=session.clock()) for item in window]
    new = {item.id: item for item in window}
    left = Counter[str]()
    for item in old.values():
        left[item.source] += session.window.scaled(item.tokens - (new[item.id].tokens if item.id in new else 0))
    archived = archived or archive(session, [item for item in old.values() if item.id not in new])
    unchanged = {item.id for item in without_thinking(old.values()) if item == new.get(item.id)}
    priced = quote(session, window)
    entry = Rewrite(
        reason,
        tuple(item.id if item.id in unchanged else item for item in window),
        priced.before,
        priced.after,
        None if priced.dollars is None or spent is None else priced.dollars + spent,
        archived,
        dict(+left),
        detail,
        remembered,
    )
    return session.append(entry)
