"""What the log says about the provider's cache."""

from typing import NamedTuple

from agent.model import Model
from agent.provider import CachePlan, Purpose
from harness.cost.lifetime import prefers_hour, terms_for
from harness.cost.prices import prompt_dollars
from harness.cost.totals import totals_of
from harness.log.entries import Charge, Item, Rewrite
from harness.log.history import Branch, History, size_of
from harness.settings.schema import CacheSettings

CACHE_KEY = "plimsoll"  # OpenAI shares nothing between keys, so every session and subagent uses the same one


class Cached(NamedTuple):
    """The longest prefix of the window that a model has been sent."""

    step: Charge | None = None  # None when no step of this epoch was sent to it
    tokens: int = 0
    touched: float = 0.0
    lifetime_s: int | None = None
    items: int = 0  # of the window; 0 when it is no more than the system text and tools

    @property
    def expires_at(self) -> float | None:
        return self.touched + self.lifetime_s if self.lifetime_s else None

    def warm(self, now: float) -> bool:
        return self.tokens > 0 and (self.expires_at is None or now < self.expires_at)

    def readable(self, now: float) -> int:
        return self.tokens if self.warm(now) else 0


def cached(history: History, ref: str | None = None, branch: Branch | None = None) -> Cached:
    """On the model `ref`; by default, on the one that answered last."""
    totals, branch = totals_of(history), branch or history.branch
    latest = branch.last_step or totals.step
    ref = ref or (latest.asked if latest else None)
    step, touches = _last_step(branch, ref)
    if step is None:
        touch = totals.touch
        if touch is None or touch.asked != ref:
            return Cached()
        tokens = history.scaled(history.prefix + size_of(branch.items[: branch.cached_point]))
        return Cached(None, tokens, touch.started, touch.lifetime_s, branch.cached_point)
    if (following := totals.following.get(step.id)) and following.asked == ref and following.sent > step.sent:
        touches.append(following)  # a rewind has taken it off the branch
    touched = max(touch.started for touch in [step, *touches])
    return Cached(step, step.usage.prompt, touched, step.lifetime_s, step.sent)


def _last_step(branch: Branch, ref: str | None) -> tuple[Charge | None, list[Charge]]:
    """This epoch's latest step on a model, and the requests that have renewed its entry, even while it ran."""
    step, touches = None, []
    for entry in reversed(branch.entries):
        if isinstance(entry, Rewrite) or (step and isinstance(entry, Item)):
            break
        if isinstance(entry, Charge) and not entry.agent and entry.asked == ref:
            if step is None and entry.purpose == "step" and not entry.error:
                step = entry
            elif entry.lifetime_s:
                touches.append(entry)
    return step, touches


def expires_at(history: History) -> float | None:
    """When this agent's cached prefix lapses. None before any request, or where no lifetime is documented."""
    return cached(history).expires_at


def is_long(model: Model, held: Cached) -> bool:
    return held.lifetime_s is not None and held.lifetime_s == model.cache.long_lifetime_s


def writes_long(history: History, model: Model, settings: CacheSettings, held: Cached, now: float, tokens: int) -> bool:
    """Whether the next step asks for the hour. `auto` changes its mind only when all must be written anyway."""
    if not model.cache.long_lifetime_s or settings.lifetime != "auto":
        return bool(model.cache.long_lifetime_s) and settings.lifetime == "1h"
    if held.items and held.warm(now):
        return is_long(model, held)
    if model.price is None:
        return False
    totals, rates = totals_of(history), model.price.rates(tokens)
    short, long = (terms_for(rates, model.cache, settings, long) for long in (False, True))
    return bool(short and long and prefers_hour(short, long, totals.pauses, totals.written, tokens))


def next_dollars(
    history: History, model: Model, settings: CacheSettings, held: Cached, now: float, tokens: int
) -> float | None:
    """The price of a step's prompt, if it were sent at `now`."""
    long = writes_long(history, model, settings, held, now, tokens)
    return prompt_dollars(model, tokens, held.readable(now), long=long)


def cache_plan(purpose: Purpose, shared: int, fold_point: int, held: Cached, now: float, long: bool) -> CachePlan:
    """Where a request that begins with the first `shared` items asks to be cached. Encoders mark the fixed prefix."""
    # The provider looks back only some blocks from a marker, and a step with many calls adds more than that.
    # A marker where the cached items end finds their entry, however much has come since. One at the fold point keeps
    # an entry there, for the request after the next fold.
    ends = {held.items, fold_point}
    if purpose in ("step", "refresh"):
        ends.add(shared)
    elif not (0 < held.items <= shared) or (purpose == "checkpoint" and not held.warm(now)):
        ends.clear()  # it would pay to write what nothing will extend
    else:
        ends = {end for end in ends if end <= held.items}
    marks = tuple(sorted(end - 1 for end in ends if 0 < end <= shared))
    previous = held.step.response_id if held.step and 0 < held.items <= shared else None
    return CachePlan(marks, long, CACHE_KEY, previous, now)
