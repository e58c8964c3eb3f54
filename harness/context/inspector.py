"""The window item by item, and the user's hand on it: pinning and dropping."""

from __future__ import annotations

import bisect
import itertools
from collections.abc import Collection
from typing import TYPE_CHECKING

import msgspec

from agent.text import one_line
from harness.context.carried import pinned_ids
from harness.context.exact import densities
from harness.context.rewrite import Quote, quote, rewrite, sound
from harness.context.shrink import pointed, revised
from harness.context.transcript import item_text
from harness.errors import UserError
from harness.log.entries import Item, Rewrite
from harness.log.tokens import prefix_tokens, text_tokens

if TYPE_CHECKING:
    from harness.session.session import Session

POINTER_SIZED = "x " * 45  # stands for the line that a dropped item leaves behind


class Row(msgspec.Struct, frozen=True):
    id: int  # 0 for the parts of the prefix, which cannot be pinned or dropped
    source: str
    title: str
    tokens: int  # an estimate, scaled to reported usage
    age: int  # requests that have carried it
    dollars: float | None  # its share of those requests
    text: str  # exactly what the model gets
    pinned: bool = False
    pointer: str | None = None


async def window_rows(session: Session) -> list[Row]:
    history, pin = session.history, session.history.pin
    if pin is None:
        return []
    items, pinned = history.branch.items, pinned_ids(session)
    parts: list[tuple[int, str, str, int, str, str | None]] = [
        (0, "system", "tools", prefix_tokens((), pin.tools), _json(pin.tools), None)
    ]
    titles = ("built-in instructions", "rules, memory and skills")
    parts += [
        (0, "system", title, text_tokens(text), text, None) for title, text in zip(titles, pin.system, strict=False)
    ]
    texts = [item_text(item) for item in items]
    parts += [
        (item.id, item.source, one_line(item.title or text), item.tokens, text, item.pointer)
        for item, text in zip(items, texts, strict=True)
    ]
    weights = await densities([part[4] for part in parts]) or [1.0] * len(parts)
    scale = session.window.tokens / sum(part[3] * weight for part, weight in zip(parts, weights, strict=True))
    charges = [charge for charge in history.charges if not charge.agent and charge.usage.prompt]
    ids, price = [charge.id for charge in charges], session.sender.model.price
    # An item is written once, and then read by each later request.
    reads = [price.rates(charge.usage.prompt).read if price else 0.0 for charge in reversed(charges)]
    later = [0.0, 0.0, *itertools.accumulate(reads)]
    rows = []
    for (id, source, title, estimate, text, pointer), weight in zip(parts, weights, strict=True):
        tokens, age = round(estimate * weight * scale), len(ids) - bisect.bisect(ids, id)
        dollars = tokens * (price.base.write * (age > 0) + later[age]) / 1e6 if price else None
        rows.append(Row(id, source, title, tokens, age, dollars, text, id in pinned, pointer))
    return rows


def toggle_pin(session: Session, item: int) -> None:
    pinned = pinned_ids(session)
    session.record("pins", [id for id in pinned if id != item] if item in pinned else [*pinned, item])


def quote_drop(session: Session, ids: Collection[int]) -> Quote:
    items = [
        revised(item, POINTER_SIZED) if item.id in ids and item.source != "reply" else item
        for item in session.history.branch.items
    ]
    return quote(session, sound(session.history, items, session.window.allowance(session.settings.budgets.read)))


def drop(session: Session, ids: Collection[int]) -> Rewrite:
    """Each item gives way to a pointer to itself."""
    if session.turns.busy:
        raise UserError("Items can be dropped between turns. Wait, or interrupt with Esc.")
    items: list[Item] = [pointed(session, item) if item.id in ids else item for item in session.history.branch.items]
    if set(ids) & set(pinned := pinned_ids(session)):
        session.record("pins", [id for id in pinned if id not in ids])
    return rewrite(session, "drop", items, detail=f"you dropped {len(ids)} item(s)")


def _json(value: object) -> str:
    return msgspec.json.format(msgspec.json.encode(value).decode())
