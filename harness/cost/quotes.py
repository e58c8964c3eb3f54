"""Prices before the action. They follow from the log, the price list and the time alone."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from agent.figures import counted, show_dollars, show_tokens
from agent.model import Model, Rates
from harness.cost.cache import Cached, cached, next_dollars, writes_long
from harness.cost.misses import show_span
from harness.cost.prices import prompt_dollars
from harness.cost.totals import totals_of
from harness.log.entries import Item
from harness.log.history import Branch, History, common_start, size_of
from harness.settings.schema import Settings

LEAST_REPLY = 800  # tokens; a request that cannot afford a usual reply is not worth its prompt
SUMMARY_SHARE = 0.25  # of its budget: a summary usually runs to about 2,000 tokens
# For a model with no price, or a free one, where the cost is time: cached input is about ten times cheaper and quicker.
USUAL_RATES = Rates(input=1, output=5, read=0.1, write=1, write_long=1)


class SwitchQuote(NamedTuple):
    stay: float  # the next prompt, here
    first: float  # the same prompt, there
    back: float  # and here again, once this cache has lapsed
    output_saving: float  # on one reply
    step_saving: float  # on each later step: its cache read and its reply
    payoff_steps: int | None  # None when the switch never pays


def switch_quote(
    here: Model, there: Model, tokens: int, read: int, output: int, long: bool = False
) -> SwitchQuote | None:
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
    return SwitchQuote(
        stay, first, back, output_saving, step_saving, None if later_steps is None else max(later_steps, 0) + 1
    )


class RewriteQuote(NamedTuple):
    before: int
    after: int
    dollars: float | None  # for writing to the cache what would otherwise have been read from it
    step_saving: float | None
    payback_steps: float | None  # None if it saves nothing


@dataclass(frozen=True)
class Quotes:
    history: History
    model: Model  # the pinned one, at today's prices
    settings: Settings
    now: float

    def switch(self, there: Model) -> str:
        here, tokens = self.model, self.history.tokens()
        output = max(totals_of(self.history).usual_output, LEAST_REPLY)
        quote = switch_quote(here, there, tokens, self._warm_tokens, output, self._writes_long)
        if quote is None:
            return f"A change sends all {show_tokens(tokens)} tokens again, uncached, at an unknown price."
        prices = (
            f"With {show_tokens(tokens)} tokens in the window, staying costs {show_dollars(quote.stay)} for the next "
            f"request, switching {show_dollars(quote.first)}, and coming back cold {show_dollars(quote.back)}."
        )
        if (there.ref, there.service) == (here.ref, here.service):
            return f"{prices} Token prices stay the same; only the amount of thinking changes."
        if quote.payoff_steps is None:
            return f"{prices} Each later step costs about {show_dollars(-quote.step_saving)} more."
        return (
            f"{prices} Each later step saves {show_dollars(quote.step_saving)} with a reply of {output} tokens, "
            f"so it pays off after {counted(quote.payoff_steps, 'step')}."
        )

    def switch_dollars(self, there: Model) -> float | None:
        """The whole window as the first prompt of another model, or at another effort."""
        return prompt_dollars(there, self.history.tokens(), long=self._writes_long)

    def summary_dollars(self) -> float | None:
        """The request that writes a checkpoint: it reads what is warm, and writes nothing to the cache."""
        if self.model.price is None:
            return None
        tokens = self.history.tokens()
        read, rates = min(tokens, self._warm_tokens), self.model.price.rates(tokens)
        return (read * rates.read + (tokens - read) * rates.input + self._summary_tokens * rates.output) / 1e6

    def checkpoint(self) -> str:
        history, budgets, summary = self.history, self.settings.budgets, self.summary_dollars()
        before, prefix = history.tokens(), history.scaled(history.prefix)
        if self.model.price is None or summary is None:
            return f"The window holds {show_tokens(before)} tokens. The price is unknown."
        said = min(history.scaled(size_of(history.branch.said)), budgets.kept_messages.of(history.window))
        files = budgets.kept_files.of(history.window) if history.branch.seen else 0
        kept = min(before - prefix, said + budgets.kept_steps.of(history.window) + files)
        after = prefix + kept + self._summary_tokens
        rates = self.model.price.rates(before)
        dollars, saving = summary + self._rewriting(after - prefix, rates), (before - after) * rates.read / 1e6
        if saving <= 0:
            return (
                f"About {show_dollars(dollars)}. With only {show_tokens(before)} tokens in view, it may save nothing."
            )
        return (
            f"About {show_dollars(dollars)}, to go from {show_tokens(before)} tokens to at most {show_tokens(after)}. "
            f"Each later step saves {show_dollars(saving)}, so it pays off "
            f"after about {math.ceil(dollars / saving)} steps."
        )

    def rewrite(self, items: Sequence[Item]) -> RewriteQuote:
        """The cache survives up to the fold point if the items are the same so far, and otherwise up to the first."""
        history, branch, price = self.history, self.history.branch, self.model.price
        before, after = history.tokens(), history.scaled(history.prefix + size_of(items))
        kept = items[: branch.cached_point] if common_start(branch.items, items) >= branch.cached_point else ()
        lost = max(0, min(after, self._warm_tokens) - history.scaled(history.prefix + size_of(kept)))
        rates = price.rates(after) if price and price.base.input else USUAL_RATES
        dollars, saving = self._rewriting(lost, rates), max(0, before - after) * rates.read / 1e6
        payback = dollars / saving if saving else None
        if rates is USUAL_RATES:
            free = 0.0 if price else None
            return RewriteQuote(before, after, free, free, payback)
        return RewriteQuote(before, after, dollars, saving, payback)

    def next_message(self, branch: Branch | None = None) -> str:
        """On the present branch, or on the one that a rewind would bring back."""
        held, tokens, now = cached(self.history, self.model.ref, branch), self.history.tokens(branch), self.now
        dollars = next_dollars(self.history, self.model, self.settings.cache, held, now, tokens)
        price = "an unknown price" if dollars is None else f"about {show_dollars(dollars)}"
        sends = f"next message sends {show_tokens(tokens)} tokens for {price}."
        if held.step is None:
            return f"The {sends}"
        if held.warm(now):
            if held.expires_at is None:
                return f"If the server still has its cache, the {sends}"
            return f"The cache is warm for {show_span(max(60, held.expires_at - now))} more: the {sends}"
        fresh = self.new_task_dollars()
        cheaper = fresh is not None and dollars is not None and fresh * 2 < dollars
        return f"The cache is cold: the {sends}" + (
            f" A /new session starts at {show_dollars(fresh)}." if cheaper else ""
        )

    def new_task_dollars(self) -> float | None:
        prefix = self.history.scaled(self.history.prefix)
        return prompt_dollars(self.model, prefix, long=self.settings.cache.lifetime == "1h")

    def _rewriting(self, tokens: int, rates: Rates) -> float:
        """What it costs to write `tokens` to the cache, beyond reading them."""
        return tokens * ((rates.write_long if self._writes_long else rates.write) - rates.read) / 1e6

    @property
    def _writes_long(self) -> bool:
        return writes_long(self.history, self.model, self.settings.cache, Cached(), self.now, self.history.tokens())

    @property
    def _warm_tokens(self) -> int:
        return cached(self.history, self.model.ref).readable(self.now)

    @property
    def _summary_tokens(self) -> int:
        return int(self.settings.budgets.kept_summary.of(self.history.window) * SUMMARY_SHARE)
