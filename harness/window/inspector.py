"""The window item by item, and the user's hand on it: pinning and dropping."""

import bisect
import itertools
from collections.abc import Collection

import msgspec

from agent.model import Price
from agent.text import one_line
from harness.cost.quotes import Quotes, RewriteQuote
from harness.log.journal import Journal
from harness.log.records import PINS
from harness.log.tokens import prefix_tokens, text_tokens
from harness.window.rewrite import repair_window
from harness.window.shrink import revised
from harness.window.size import Window
from harness.window.tokenizer import densities
from harness.window.transcript import item_text

POINTER_SIZED = "x " * 45  # stands for the line that a dropped item leaves behind


class WindowRow(msgspec.Struct, frozen=True):
    id: int  # 0 for the parts of the prefix, which cannot be pinned or dropped
    source: str
    title: str
    tokens: int  # an estimate, scaled to reported usage
    age: int  # requests that have carried it
    dollars: float | None  # its share of those requests
    text: str  # exactly what the model gets
    pinned: bool = False
    pointer: str | None = None
    step_dollars: float | None = None  # for each further step, while the cache is warm


async def window_rows(window: Window, price: Price | None) -> list[WindowRow]:
    history, pin = window.history, window.pin
    items, pinned = history.branch.items, history.branch.pinned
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
    scale = window.tokens / sum(part[3] * weight for part, weight in zip(parts, weights, strict=True))
    charges = [charge for charge in history.charges if not charge.agent and charge.usage.prompt]
    ids = [charge.id for charge in charges]
    # An item is written once, and then read by each later request.
    reads = [price.rates(charge.usage.prompt).read if price else 0.0 for charge in reversed(charges)]
    later = [0.0, 0.0, *itertools.accumulate(reads)]
    rows = []
    for (id, source, title, estimate, text, pointer), weight in zip(parts, weights, strict=True):
        tokens, age = round(estimate * weight * scale), len(ids) - bisect.bisect(ids, id)
        dollars = tokens * (price.base.write * (age > 0) + later[age]) / 1e6 if price else None
        further = tokens * price.rates(window.tokens).read / 1e6 if price else None
        rows.append(WindowRow(id, source, title, tokens, age, dollars, text, id in pinned, pointer, further))
    return rows


def toggle_pin(journal: Journal, item: int) -> None:
    pinned = journal.history.branch.pinned
    journal.record(PINS, [id for id in pinned if id != item] if item in pinned else [*pinned, item])


def quote_drop(window: Window, quotes: Quotes, ids: Collection[int]) -> RewriteQuote:
    items = [
        revised(item, POINTER_SIZED) if item.id in ids and item.source != "reply" else item
        for item in window.history.branch.items
    ]
    return quotes.rewrite(repair_window(window, items))


def _json(value: object) -> str:
    return msgspec.json.format(msgspec.json.encode(value).decode())
