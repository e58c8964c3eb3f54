"""Sends a session's requests: to the pinned model, again when that may help, and to a standby when it does not."""

from __future__ import annotations

import asyncio
import random
from collections.abc import Callable
from typing import TYPE_CHECKING

from msgspec.structs import replace

from agent.events import Delta
from agent.model import Model, Price
from agent.provider import ProviderError, Reply, Request
from agent.text import one_line
from harness.cost.attempt import Attempt, shared_items
from harness.cost.books import books_of
from harness.cost.cache import cached
from harness.cost.cap import Cap
from harness.cost.prices import repriced, same_model
from harness.errors import TurnStopped, UserError
from harness.events import Option, Question, ReplyDropped, Show, Waiting
from harness.log.entries import Limit
from harness.routing import standby
from harness.routing.endpoints import tier_refs
from harness.routing.retries import after_failure, is_outage
from harness.routing.truncation import explain_cut, was_cut

if TYPE_CHECKING:
    from harness.session.session import Session

SMALLEST_WINDOW = 4_000  # the least that the settings accept


class Sender:
    def __init__(self, session: Session) -> None:
        self._session = session
        self.cap = Cap(session)
        self.flight: Attempt | None = None  # the step under way
        self._outage: standby.Outage | None = None
        self._chosen: list[str] = []  # standbys that the person picked during an outage
        self._previous: tuple[int, Request] | None = None  # the last step's charge id and request
        self._listed_price: Price | None = None
        self._proven = self._told_cut = False

    @property
    def model(self) -> Model:
        """The pinned model, at today's prices."""
        pinned = self._session.window.pin.model
        return repriced(replace(pinned, price=self._listed_price or pinned.price), self._session.settings)

    async def complete(self, request: Request, on_delta: Callable[[Delta], None]) -> Reply:
        if request.purpose == "refresh":  # a late one is worthless, and a standby has nothing to renew
            return await self._try(request.model.ref, request, on_delta)
        while True:
            try:
                return await self._persist(request, on_delta)
            except ProviderError as error:
                if not (is_outage(error) and request.purpose != "aside" and await self._person_goes_on(error)):
                    raise

    async def _persist(self, request: Request, on_delta: Callable[[Delta], None]) -> Reply:
        session, pinned = self._session, request.model.ref
        refs, failures, here = self._order(pinned), 0, 0
        while True:
            try:
                return await self._try(refs[0], request, on_delta)
            except TurnStopped:
                raise
            except (ProviderError, UserError) as error:
                if request.purpose == "step":
                    session.emit(ReplyDropped())
                if not (isinstance(error, ProviderError) and is_outage(error)):
                    if refs[0] == pinned:
                        raise
                    # A standby's complaint is no reason to change the history or the window.
                    session.notice(f"The standby {refs.pop(0)} cannot be used. {error}", "warning", "fallback")
                    self._outage = None
                    continue
                failures, here = failures + 1, here + 1
                retry = after_failure(
                    error,
                    session.settings.retries,
                    failures=failures,
                    here=here,
                    models=len(refs),
                    proven=self._proven,
                    luck=random.random(),
                )
                if retry is None:
                    raise
                if retry.next_model:
                    refs, here = [*refs[1:], refs[0]], 0
                    self._turn_to(refs[0], f"{refs[-1]} is unavailable. {error}")
                else:
                    await self._wait(request, f"retry {failures}: {error}", retry.wait_s)

    async def _try(self, ref: str, request: Request, on_delta: Callable[[Delta], None]) -> Reply:
        session, purpose, pinned = self._session, request.purpose, request.model
        if purpose == "step":
            session.emit(Waiting("the model"))
        provider, model = await session.connections.open(ref)
        sent = shared_items(session, request)
        if ref == pinned.ref:
            self._listed_price = model.price
            request = replace(request, model=self.model)
        else:
            request = standby.for_standby(request, model)
        attempt = Attempt(session, request, sent)
        while (dollars := attempt.expected_dollars) is not None and dollars > self.cap.room:
            await self.cap.admit(request.model, dollars, may_ask=purpose != "refresh")
            attempt = Attempt(session, request, sent)  # the cache may have lapsed while the person thought
        if dollars is None:
            await self.cap.admit(request.model, None, may_ask=False)
        attempt.keep_within(self.cap.room)
        with self.cap.holding(dollars or 0):
            self.flight = attempt if purpose == "step" else self.flight
            try:
                reply = await attempt.send(provider, on_delta)
            finally:
                self.flight = None if self.flight is attempt else self.flight
            await self._settle(attempt, reply)
        self.cap.warn()
        if ref != pinned.ref and not standby.shares_thinking(pinned, model):
            return replace(reply, message=standby.thoughtless(reply.message))
        return reply

    async def _settle(self, attempt: Attempt, reply: Reply) -> None:
        session, request, model = self._session, attempt.request, attempt.request.model
        self._proven = True
        last, shown = session.history.branch.last_step, books_of(session.history).step
        swapped = standby.was_swapped(model, reply, books_of(session.history).usual_name.get(model.ref))
        stood_in = model.ref != session.window.pin.model.ref
        cut = request.purpose == "step" and was_cut(request, reply.usage, attempt.estimate)
        before = self._previous[1] if self._previous and last and self._previous[0] == last.id else None
        price = None if swapped else model.price
        try:
            if swapped:
                price = await self._price_as_served(model, reply.served)
        finally:  # an interrupt must not lose the charge
            charge = attempt.settle(reply, price, fallback=swapped or stood_in, cut=cut, before=before)
        if swapped and not (shown and shown.fallback and shown.served == charge.served):
            told = f"The gateway answered with {charge.served} in place of {model.id}."
            session.notice(told, "warning", "fallback")
        if request.purpose == "step":
            self._previous = charge.id, request
            if not stood_in:
                self._outage = None
            if shown and shown.fallback and not charge.fallback:
                session.notice(f"{model.ref} answers again.", topic="fallback")
        if cut:
            self._report_cut(model, charge.usage.prompt, attempt.estimate)

    async def _price_as_served(self, asked: Model, served: str) -> Price | None:
        if same_model(asked.id, served):
            return asked.price
        model = await self._session.connections.describe(f"{asked.endpoint}/{served}")
        return model.price if model else None

    def _report_cut(self, model: Model, read: int, sent: int) -> None:
        session, history = self._session, self._session.history
        limit = max(read, SMALLEST_WINDOW)
        adopts = model.limit_guessed and history.hard_limit >= model.input_limit > limit
        if adopts:
            session.append(Limit(min(limit, history.window), hard=True))
        if not self._told_cut:
            self._told_cut = True
            session.notice(explain_cut(read, sent) + " Until then the window fits that." * adopts, "warning", "cut")

    def _order(self, pinned: str) -> list[str]:
        session, outage = self._session, self._outage
        refs = list(dict.fromkeys([pinned, *standby.standbys(session.settings, pinned), *self._chosen]))
        if outage is None or outage.standby not in refs:
            return refs
        now, history = session.clock(), session.history
        back = standby.goes_back(
            outage,
            now,
            session.settings.retries.cooldown_s,
            pinned_warm=cached(history, pinned).warm(now),
            at_boundary=books_of(history).turn_ended or history.branch.last_step is None,
        )
        return refs if back else list(dict.fromkeys([outage.standby, *refs]))

    def _turn_to(self, ref: str, why: str) -> None:
        session = self._session
        if ref == session.window.pin.model.ref:
            return
        known = self._outage and self._outage.standby == ref
        self._outage = standby.Outage(ref, session.clock())
        if not known:
            session.notice(f"Falling back to {ref}: {why}", "warning", "fallback")

    async def _wait(self, request: Request, reason: str, seconds: float) -> None:
        session = self._session
        aside = request.purpose == "aside"  # the status line belongs to the turn, if there is one
        session.emit(Show(reason, level="warning") if aside else Waiting(reason, session.clock() + seconds))
        await asyncio.sleep(seconds)

    async def _person_goes_on(self, error: ProviderError) -> bool:
        session, pinned = self._session, self.model
        if not session.frontend.interactive or session.parent:
            return False
        others = [
            ref
            for ref in dict.fromkeys(tier_refs(session.settings, pinned.ref).values())
            if ref != pinned.ref and standby.dialect_of(session.settings, ref) == pinned.dialect
        ]
        options = [
            Option("retry", "Keep trying"),
            *(Option(ref, f"Use {ref} until it is back", "pays for the whole prompt again") for ref in others),
            Option("stop", "Stop", "your message is kept", kind="no"),
        ]
        answer = await session.ask(Question(f"{pinned.ref} is unavailable", tuple(options), one_line(str(error), 400)))
        if answer and answer.key in others:
            self._chosen.append(answer.key)
            self._turn_to(answer.key, "your choice.")
        return bool(answer and answer.key in ("retry", *others))
