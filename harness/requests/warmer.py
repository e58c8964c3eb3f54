"""The timer that carries out the lifetime policy."""

import asyncio
from collections.abc import Callable
from typing import NamedTuple

from agent.provider import ProviderError
from harness.cost.cache import Cached, cached, is_long
from harness.cost.lifetime import next_refresh, terms_for
from harness.cost.totals import totals_of
from harness.errors import TurnStopped, UserError
from harness.log.journal import Journal
from harness.requests.building import build_request
from harness.requests.retries import is_outage
from harness.requests.sender import Sender
from harness.window.size import Window

BEAT_S = 2  # a long sleep would not notice that the laptop was shut meanwhile


class Refresh(NamedTuple):
    due: float
    items: int


class Warmer:
    def __init__(self, journal: Journal, window: Window, sender: Sender, working: Callable[[], bool]) -> None:
        """`working` says whether a turn is under way, so that another request is sure to come."""
        self._journal, self._window, self._sender, self._working = journal, window, sender, working
        self._timer: asyncio.Task[None] | None = None
        self._refused = False

    async def start(self) -> None:
        """Only a session that has made a request is kept warm: opening one to read it costs nothing."""
        if self._timer is None:
            self._timer = asyncio.create_task(self._beat())

    async def stop(self) -> None:
        if self._timer:
            self._timer.cancel()
            await asyncio.wait([self._timer])

    def held(self) -> Cached:
        """A step that is still generating has already started the clock on its own entry."""
        history, flight = self._journal.history, self._sender.flight
        if flight is None or not flight.began:
            return cached(history)
        touch = totals_of(history).touch
        return Cached(None, flight.tokens, max(flight.started, touch.started if touch else 0), flight.lifetime_s)

    def plan(self) -> Refresh | None:
        totals, flight = totals_of(self._journal.history), self._sender.flight
        if self._timer is None or self._refused or totals.refresh_failed:
            return None
        held, model = self.held(), self._sender.model
        if flight and flight.began and flight.request.model.ref == model.ref:
            since, items = flight.started, flight.sent
        elif held.step and totals.step and not held.step.fallback:
            since, items = totals.step.started, held.step.sent
        else:
            return None
        if model.price is None or held.tokens < model.cache.minimum or not held.warm(self._journal.clock()):
            return None
        rates = model.price.rates(held.tokens)
        terms = terms_for(rates, model.cache, self._sender.choices.settings.cache, is_long(model, held))
        if terms is None or held.tokens * rates.write / 1e6 > self._sender.cap.room:
            return None
        due = next_refresh(terms, held.touched - since, totals.refresh_dollars * 1e6 / held.tokens, self._working())
        return None if due is None else Refresh(since + due, items)

    async def tick(self) -> None:
        plan = self.plan()
        if plan is None or self._journal.clock() < plan.due:
            return
        request = build_request(self._window, self._journal.history.branch.items[: plan.items], "refresh")
        try:
            await self._sender.complete(request, lambda delta: None)
        except TurnStopped:  # no room under the cap just now
            pass
        except ProviderError as error:
            self._refused = not is_outage(error)
            until = "in this session" if self._refused else "until the next request"
            self._journal.notice(f"A cache refresh failed, so there will be no more {until}. {error}", topic="refresh")

    async def _beat(self) -> None:
        try:
            while True:
                await asyncio.sleep(BEAT_S)
                await self.tick()
        except UserError:  # the log cannot be written; the next message will say so
            self._refused = True
