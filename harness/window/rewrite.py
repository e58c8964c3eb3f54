"""The one operation that changes history. It starts a new epoch, and what it takes out stays readable by pointer."""

from collections import Counter
from collections.abc import Sequence

from msgspec.structs import replace

from harness.cost.prices import total
from harness.cost.quotes import Quotes
from harness.log.entries import Item, Reason, Rewrite
from harness.log.history import common_start, without_thinking
from harness.log.journal import Journal
from harness.window.gate import Gate, make_item
from harness.window.shrink import repaged
from harness.window.size import Window
from harness.window.store import Store
from harness.window.transcript import transcript

NO_RESULT = "Interrupted. The call may have run in part or in full, so check its effects before you repeat it."


def repair_window(window: Window, items: Sequence[Item]) -> list[Item]:
    """The items as a window that a provider accepts and in which every stub points at text in view.

    Thinking stays as far as they are the present window's.
    """
    history, repaired = window.history, list[Item]()
    lines_in_view: dict[int, float] = {}
    calls = {call.id: call for item in items for call in item.message.calls}
    for item in paired(items):
        view, result = item.view, item.message.result
        if view and view.written:
            if result and calls.get(result.call_id) == history.calls.get(result.call_id):
                lines_in_view[item.id] = float("inf")
            else:
                item = replace(item, view=None)
        elif view:
            if any(span.source and span.start + span.count > lines_in_view.get(span.source, 0) for span in view.spans):
                item = repaged(history, item, window.allowance(window.budgets.read))
            lines_in_view[item.id] = item.view.count if item.view else 0
        repaired.append(item)
    if repaired and repaired[0].message.role != "user":
        repaired.insert(0, make_item("note", "[Plimsoll] The start of this conversation is missing."))
    same = common_start(history.branch.items, repaired)
    return repaired[:same] + without_thinking(repaired[same:])


def repair_tail(window: Window, items: Sequence[Item]) -> list[Item]:
    """The same for items that will follow a message of the user's, and so may begin with a reply."""
    return repair_window(window, [make_item("note", ""), *items])[1:]


def needs_repair(window: Window) -> bool:
    items = window.history.branch.items
    return repair_window(window, items) != items


def paired(items: Sequence[Item]) -> list[Item]:
    """Each call followed at once by one result, and no result without its call."""
    results = {item.message.result.call_id: item for item in items if item.message.result}
    ordered = []
    for item in items:
        if not item.message.result:
            ordered.append(item)
            ordered += [
                results.get(call.id) or make_item("output", NO_RESULT, call.id, is_error=True)
                for call in item.message.calls
            ]
    return ordered


def archive(store: Store, items: Sequence[Item]) -> str | None:
    return store.put(transcript(items), "history that left the window").pointer if items else None


def rewrite(
    journal: Journal,
    gate: Gate,
    quotes: Quotes,
    reason: Reason,
    items: Sequence[Item],
    *,
    detail: str = "",
    spent: float | None = 0.0,
    archived: str | None = None,
    remembered: tuple[str, ...] = (),
) -> Rewrite:
    history = journal.history
    old = {item.id: item for item in history.branch.items}
    items = repair_window(gate.window, without_thinking(items) if reason in ("repair", "switch", "restart") else items)
    untouched = common_start(history.branch.items, items)
    items = [item if item.id else replace(item, id=journal.new_id(), at=journal.clock()) for item in items]
    new = {item.id: item for item in items}
    left = Counter[str]()
    for item in old.values():
        left[item.source] += history.scaled(item.tokens - (new[item.id].tokens if item.id in new else 0))
    archived = archived or archive(gate.store, [item for item in old.values() if item.id not in new])
    as_replayed = [*items[:untouched], *without_thinking(history.branch.items[untouched:])]
    unchanged = {item.id for item in as_replayed if item == new.get(item.id)}
    window = tuple(item.id if item.id in unchanged else item for item in items)
    before, after, writing, saving, _ = quotes.rewrite(items)
    receipt = Rewrite(reason, window, before, after, total([writing, spent]), archived, dict(+left), detail, remembered)
    return journal.append(replace(receipt, untouched=untouched, step_saving=saving))
