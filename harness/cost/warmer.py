"""The timer that carries out the lifetime policy."""

from __future__ import annotations

import asyncio
from typing import TYPE_CHECKING, NamedTuple

from agent.provider import ProviderError
from harness.cost.books import books_of
from harness.cost.cache import Cached, cached, is_long
from harness.cost.lifetime import next_refresh, terms_for
from harness.errors import UserError

if TYPE_CHECKING:
    from harness.session.session import Session

BEAT_S = 2  # a long sleep would not notice that the laptop was shut meanwhile


class Refresh(NamedTuple):
    due: float
    items: int


class Warmer:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._timer: asyncio.Task[None] | None = None
        self._refused = False

    async def start(self) -> None:
        """Only a session that has made a request is kept warm: opening one to read it costs nothing."""
        if self._timer is None and self._session.parent is None:
            self._timer = asyncio.create_task(self._beat())

    async def stop(self) -> None:
        if self._timer:
            self._timer.cancel()
            await asyncio.wait([self._timer])

    def held(self) -> Cached:
        """A step that is still generating has already started the clock on its own entry."""
        history, flight = self._session.history, self._session.sender.flight
        if flight is None or not flight.began:
            return cached(history)
        touch = books_of(history).touch
        return Cached(None, flight.tokens, max(flight.started, touch.started if touch else 0), flight.lifetime_s)

    def plan(self) -> Refresh | None:
        session = self._session
        books, flight = books_of(session.history), session.sender.flight
        if self._timer is None or self._refused or books.refresh_failed:
            return None
        held, model = self.held(), session.sender.model
        if flight and flight.began and flight.request.model.ref == model.ref:
            since, items = flight.started, flight.sent
        elif held.step and books.step and not held.step.fallback:
            since, items = books.step.started, held.step.sent
        else:
            return None
        if model.price is None or held.tokens < model.cache.minimum or not held.warm(session.clock()):
            return None
        rates = model.price.rates(held.tokens)
        terms = terms_for(rates, model.cache, session.settings.cache, is_long(model, held))
        if terms is None or held.tokens * rates.read / 1e6 > session.sender.cap.room:
            return None
        working = session.turns.busy or any(child.turns.busy for child in session.children.values())
        due = next_refresh(terms, held.touched - since, books.refresh_dollars * 1e6 / held.tokens, working)
        return None if due is None else Refresh(since + due, items)

    async def tick(self) -> None:
        session, plan = self._session, self.plan()
        if plan is None or session.clock() < plan.due:
            return
        request = session.conversation.request(session.history.branch.items[: plan.items], "refresh")
        try:
            await session.sender.complete(request, lambda delta: None)
        except ProviderError as error:
            self._refused = error.kind not in ("transient", "unreachable")
            until = "in this session" if self._refused else "until the next request"
            session.notice(f"A cache refresh failed, so there will be no more {until}. {error}", topic="refresh")

    async def _beat(self) -> None:
        try:
            while True:
                await asyncio.sleep(BEAT_S)
                await self.tick()
        except UserError:  # the log cannot be written; the next message will say so
            self._refused = True
