"""The lifetime policy: when a refresh pays, and when the hour does. Pure, so the benchmark plays this very code."""

from collections.abc import Iterable
from typing import NamedTuple

from agent.model import CacheRules, Rates
from harness.settings.schema import CacheSettings

MARGIN_S = 10  # a refresh starts this long before the expiry, to cover the timer's beat and a slow connection

# How long people stay away. Of those who have been gone for some time, half are back before twice that time is up.
# Besides, one in three people who leave a finished turn for five minutes have left for good.
GONE_SHARE = 1 / 3
GONE_AFTER_S = 300


class Terms(NamedTuple):
    rates: Rates
    lifetime_s: int
    long: bool
    refresh: bool
    idle_s: float

    @property
    def write(self) -> float:
        return self.rates.write_long if self.long else self.rates.write


class Pause(NamedTuple):
    seconds: float  # from the start of one request to the start of the next
    tokens: int  # what the next one could have read
    working: bool  # a command or an approval held the turn up, so another request was sure to come


def terms_for(rates: Rates, rules: CacheRules, settings: CacheSettings, long: bool) -> Terms | None:
    lifetime = rules.long_lifetime_s if long else rules.lifetime_s
    refresh = settings.refresh and rules.can_refresh
    return Terms(rates, lifetime, long, refresh, settings.idle_minutes * 60) if lifetime else None


def next_refresh(terms: Terms, touched_s: float, spent: float, working: bool) -> float | None:
    """When to refresh, or None to let the cache go.

    Times count from the start of the last real request. `spent` is what refreshes have cost since, in dollars for
    each million tokens that they kept warm.
    """
    expiry = touched_s + terms.lifetime_s
    due = expiry - MARGIN_S
    if not terms.refresh or due > terms.idle_s or spent + terms.rates.read > terms.write:
        return None
    chance = 1 - _still_away(due + terms.lifetime_s, working) / _still_away(expiry, working)
    return due if chance * (terms.write - terms.rates.read) > terms.rates.read else None


def _still_away(seconds: float, working: bool) -> float:
    gone = 0 if working else GONE_SHARE
    return gone + (1 - gone) * min(1, GONE_AFTER_S / seconds)


def play(terms: Terms, seconds: float, working: bool) -> tuple[int, bool]:
    """The refreshes made during a pause, and whether the cache is warm at its end."""
    refreshes, touched = 0, 0.0
    while (due := next_refresh(terms, touched, refreshes * terms.rates.read, working)) and due < seconds:
        refreshes, touched = refreshes + 1, due
    return refreshes, seconds < touched + terms.lifetime_s


def prefers_hour(short: Terms, long: Terms, pauses: Iterable[Pause], written: int, prompt: int) -> bool:
    """Whether the hour would have saved this session so much that it covers the premium on the prompt in hand.

    Asked only when the whole prompt is about to be written anyway. A session with no pauses never says yes.
    """
    saving = sum(_pause_cost(short, pause) - _pause_cost(long, pause) for pause in pauses)
    return saving > (written + prompt) * (long.write - short.write)


def _pause_cost(terms: Terms, pause: Pause) -> float:
    refreshes, warm = play(terms, pause.seconds, pause.working)
    return pause.tokens * (refreshes * terms.rates.read + (0 if warm else terms.write - terms.rates.read))
