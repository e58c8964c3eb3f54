"""The miss doctor: compares what a request read from the cache with what it should have, and names the cause."""

from collections.abc import Callable
from typing import NamedTuple

from agent.figures import counted, show_dollars, show_tokens
from agent.model import Model, Price, Usage
from agent.provider import Request
from agent.providers.effort import leading_effort
from agent.text import one_line
from harness.cost.cache import Cached, cached
from harness.cost.prices import same_model
from harness.cost.totals import totals_of
from harness.log.entries import Charge, Rewrite
from harness.log.history import History

# Tokens that a full hit may still leave unread: the framing after a marker, or a server's unit of caching.
SLACK = {"markers": 128, "breakpoints": 256, "automatic": 2_048}
UNEXPLAINED = "provider-side"
NEVER_READ = 3  # unexplained misses with no read at all. One or two can be chance
Difference = Callable[[], str | None]  # compares two whole requests, so it runs only after a miss


class Miss(NamedTuple):
    cause: str  # one of a few names, for the ledger
    tokens: int
    dollars: float | None  # beyond what reading them would have cost
    reason: str = ""  # empty when the transcript has already said it

    @property
    def line(self) -> str:
        extra = f"for {show_dollars(self.dollars)} extra" if self.dollars else "for free"
        cost = "at an unknown price" if self.dollars is None else extra
        return f"Cache miss: {self.reason}. {show_tokens(self.tokens)} tokens were sent again {cost}."


class Forecast(NamedTuple):
    """What the log said when a request started. Others may be logged before it ends."""

    held: Cached
    last: Charge | None  # the step that it extends, on whichever model
    rewrite: Rewrite | None
    earlier: Charge | None  # the latest step of any epoch


def forecast(history: History, ref: str) -> Forecast:
    return Forecast(cached(history, ref), history.branch.last_step, history.branch.rewrite, totals_of(history).step)


def diagnose(
    expected: Forecast, charge: Charge, model: Model, price: Price | None, difference: Difference
) -> Miss | None:
    usage, (held, last, rewrite, earlier) = charge.usage, expected
    if usage.read is None or usage.estimated or earlier is None:
        return None
    if last is None:
        could = rewrite.after if rewrite and charge.purpose == "step" else 0
    else:
        could = last.usage.prompt if charge.sent >= last.sent and last.estimate and not last.usage.estimated else 0
    tokens = min(could, usage.prompt) - usage.read
    if could < model.cache.minimum or tokens <= SLACK[model.cache.style]:
        return None
    dollars = extra_dollars(price, usage, tokens)
    if last is None:  # planned, and priced in the rewrite's receipt
        assert rewrite
        return Miss(rewrite.reason if earlier.asked == charge.asked else "model changed", tokens, dollars)
    cause, reason = _cause(charge, last, held, difference)
    repeated = cause == last.miss == UNEXPLAINED and not model.first_party  # such a server may have no cache at all
    return Miss(cause, tokens, dollars, "" if repeated else reason)


def unread_steps(history: History, charge: Charge) -> int:
    """How many unexplained misses this model has had, if it has never read from its cache. Otherwise 0."""
    own = [each for each in history.charges if each.asked == charge.asked]
    return 0 if any(each.usage.read for each in own) else sum(each.miss == UNEXPLAINED for each in own)


def explain_no_reads(model: Model) -> str:
    loss = "reads the whole prompt again" if model.local else "pays for the whole prompt, at many times a read's price"
    return (
        f"{model.ref} has not once read from its cache in this session, so each step {loss}. The server may have "
        "no cache, or a gateway may drop the cache markers or spread requests over servers. `plimsoll doctor` tests it."
    )


def extra_dollars(price: Price | None, usage: Usage, tokens: int) -> float | None:
    """What a request paid for `tokens` that it missed, beyond what reading them would have cost."""
    if price is None:
        return None
    rates, written = price.rates(usage.prompt), min(tokens, usage.write or 0)
    write = rates.write_long if usage.write_long else rates.write
    return (written * write + (tokens - written) * rates.input - tokens * rates.read) / 1e6


def _cause(charge: Charge, last: Charge, held: Cached, difference: Difference) -> tuple[str, str]:
    if charge.asked != last.asked:
        return "model changed", f"the model changed from {last.asked} to {charge.asked}"
    if (charge.fallback or last.fallback) and not same_model(charge.served, last.served):
        return "model changed", f"the model changed from {last.served} to {charge.served}"
    if held.lifetime_s and not held.warm(charge.started):
        return "expired", f"it expired after {show_span(charge.started - held.touched)} unused"
    if found := difference():
        return "prefix changed", found
    in_time = " and within its lifetime" if held.lifetime_s else ""
    return UNEXPLAINED, f"provider-side; the prompt was unchanged{in_time}"


def first_difference(before: Request, after: Request) -> str | None:
    """The first block, in the cache's order, at which a request stops extending the one before."""
    if before.tools != after.tools:
        changed = [new.name for old, new in zip(before.tools, after.tools, strict=False) if old != new]
        return f"the tool {changed[0]} changed" if changed else "the list of tools changed"
    if before.system != after.system:
        return "the system text changed"
    if leading_effort(before) != leading_effort(after):
        return "the effort changed"
    for number, (old, new) in enumerate(zip(before.messages, after.messages, strict=False), 1):
        if old is not new and old != new:
            return f"message {number} ({one_line(old.text, 40) or old.role}) changed"
    return None


def show_span(seconds: float) -> str:
    minutes = round(seconds / 60)
    if minutes < 120:
        return counted(minutes, "minute")
    return f"{round(minutes / 60)} hours" if minutes < 48 * 60 else f"{round(minutes / 1440)} days"
