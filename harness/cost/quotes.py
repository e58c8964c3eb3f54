"""Prices before the action, each worked out from the price list."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, NamedTuple

from agent.model import Model, Rates
from agent.text import show_dollars, show_tokens
from harness.cost.books import books_of
from harness.cost.cache import Cached, cached, next_dollars, writes_long
from harness.cost.cap import LEAST_REPLY
from harness.cost.misses import show_span
from harness.cost.prices import prompt_dollars
from harness.log.history import anchors, size_of

if TYPE_CHECKING:
    from harness.session.session import Session

SUMMARY_SHARE = 0.25  # of its budget: a summary usually runs to about 2,000 tokens


class Switch(NamedTuple):
    stay: float  # the next prompt, here
    first: float  # the same prompt, there
    back: float  # and here again, once this cache has lapsed
    output_saving: float  # on one reply
    step_saving: float  # on each later step: its cache read and its reply
    payoff_steps: int | None  # None when the switch never pays


def switch_quote(here: Model, there: Model, tokens: int, read: int, output: int, long: bool = False) -> Switch | None:
    """`read` is how much of the prompt is warm here. None when a price is unknown."""
    if here.price is None or there.price is None:
        return None
    stay, first, back = (
        prompt_dollars(model, tokens, warm, long=long) or 0.0 for model, warm in ((here, read), (there, 0), (here, 0))
    )
    ours, theirs = here.price.rates(tokens), there.price.rates(tokens)
    output_saving = output * (ours.output - theirs.output) / 1e6
    step_saving = output_saving + tokens * (ours.read - theirs.read) / 1e6
    owed = first - stay - output_saving
    later_steps = 0 if owed < 0 <= step_saving else math.ceil(owed / step_saving) if step_saving > 0 else None
    return Switch(
        stay, first, back, output_saving, step_saving, None if later_steps is None else max(later_steps, 0) + 1
    )


def model_quote(session: Session, there: Model) -> str:
    here, tokens = session.sender.model, session.window.tokens
    read = cached(session.history, here.ref).readable(session.clock())
    output = max(books_of(session.history).usual_output, LEAST_REPLY)
    quote = switch_quote(here, there, tokens, read, output, _writes_long(session))
    if quote is None:
        return (
            f"A change sends all {show_tokens(tokens)} tokens again, uncached. A price is unknown, so its cost is too."
        )
    prices = (
        f"With {show_tokens(tokens)} tokens in the window, staying costs {show_dollars(quote.stay)} for the next "
        f"request, switching {show_dollars(quote.first)}, and coming back cold {show_dollars(quote.back)}."
    )
    if there.ref == here.ref:
        return f"{prices} Token prices stay the same; only the amount of thinking changes."
    if quote.payoff_steps is None:
        return f"{prices} Each later step costs {show_dollars(-quote.step_saving)} more, so it never pays off in money."
    return (
        f"{prices} Each later step saves {show_dollars(quote.step_saving)} with a reply of {output} tokens, "
        f"so it pays off after {quote.payoff_steps} step{'s' * (quote.payoff_steps != 1)}."
    )


def summary_dollars(session: Session) -> float | None:
    """The request that writes a checkpoint: it reads what is warm, and writes nothing to the cache."""
    model, window = session.sender.model, session.window
    if model.price is None:
        return None
    read = min(window.tokens, cached(session.history, model.ref).readable(session.clock()))
    rates = model.price.rates(window.tokens)
    return (read * rates.read + (window.tokens - read) * rates.input + _summary_tokens(session) * rates.output) / 1e6


def checkpoint_quote(session: Session) -> str:
    model, window, budgets = session.sender.model, session.window, session.settings.budgets
    before, prefix, summary = window.tokens, window.scaled(session.history.prefix), summary_dollars(session)
    if model.price is None or summary is None:
        return f"The window holds {show_tokens(before)} tokens. The price is unknown."
    said = min(window.scaled(size_of(session.history.branch.said)), budgets.kept_messages.of(window.size))
    files = budgets.kept_files.of(window.size) if session.history.branch.seen else 0
    kept = min(before - prefix, said + budgets.kept_steps.of(window.size) + files)
    after = prefix + kept + _summary_tokens(session)
    rates = model.price.rates(before)
    dollars = summary + (after - prefix) * (write_rate(session, rates) - rates.read) / 1e6
    saving = (before - after) * rates.read / 1e6
    if saving <= 0:
        return f"About {show_dollars(dollars)}. With only {show_tokens(before)} tokens in view, it may save nothing."
    return (
        f"About {show_dollars(dollars)}, to go from {show_tokens(before)} tokens to at most {show_tokens(after)}. "
        f"Each later step saves {show_dollars(saving)}, so it pays off after about {math.ceil(dollars / saving)} steps."
    )


def resume_quote(session: Session) -> str:
    history = session.history
    if history.pin is None or not history.branch.items:
        return ""
    return _next_message(session, cached(history, history.pin.model.ref), session.window.tokens)


def rewind_quote(session: Session, head: int) -> str:
    """What the first request will cost after a rewind to just after entry `head`."""
    history = session.history
    if history.pin is None:
        return ""
    branch = history.branch_at(head)
    step, estimate = branch.last_step, history.prefix + branch.tokens
    if step and anchors(step):
        tokens = step.usage.prompt + session.window.scaled(estimate - step.estimate)
    else:
        tokens = session.window.scaled(estimate)
    return _next_message(session, cached(history, history.pin.model.ref, branch), tokens)


def new_task_dollars(session: Session) -> float | None:
    prefix = session.window.scaled(session.history.prefix)
    return prompt_dollars(session.sender.model, prefix, long=session.settings.cache.lifetime == "1h")


def write_rate(session: Session, rates: Rates) -> float:
    """What this session pays to write its whole prompt again."""
    return rates.write_long if _writes_long(session) and session.sender.model.cache.long_lifetime_s else rates.write


def _writes_long(session: Session) -> bool:
    cache, model, tokens = session.settings.cache, session.sender.model, session.window.tokens
    if session.parent:
        return False
    return cache.lifetime == "1h" or writes_long(session.history, model, cache, Cached(), session.clock(), tokens)


def _next_message(session: Session, held: Cached, tokens: int) -> str:
    model, now = session.sender.model, session.clock()
    dollars = next_dollars(session.history, model, session.settings.cache, held, now, tokens)
    price = "an unknown price" if dollars is None else f"about {show_dollars(dollars)}"
    sends = f"next message sends {show_tokens(tokens)} tokens for {price}."
    if held.step is None:
        return f"The {sends}"
    if held.warm(now):
        if held.expires_at is None:
            return f"If the server still has its cache, the {sends}"
        return f"The cache is warm for {show_span(max(60, held.expires_at - now))} more: the {sends}"
    fresh = new_task_dollars(session)
    cheaper = fresh is not None and dollars is not None and fresh * 2 < dollars
    return f"The cache is cold: the {sends}" + f" A /new task starts at {show_dollars(fresh)}." * cheaper


def _summary_tokens(session: Session) -> int:
    return int(session.settings.budgets.kept_summary.of(session.window.size) * SUMMARY_SHARE)
