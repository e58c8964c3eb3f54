"""Sends a session's requests: to the pinned model, again when that may help, and to a standby when it does not."""

import asyncio
import random
from collections.abc import Callable

from msgspec.structs import replace

from agent.events import Delta
from agent.model import Model, Price
from agent.provider import Provider, ProviderError, Reply, Request
from agent.providers.messages import thinking_budget
from agent.providers.services import at_service, price_at
from harness.cost.prices import repriced, same_model
from harness.cost.quotes import Quotes
from harness.cost.totals import totals_of
from harness.errors import TurnStopped, UserError
from harness.events import EventBus, ReplyDropped, Show, Waiting
from harness.log.entries import Limit
from harness.log.journal import Journal
from harness.requests import standby
from harness.requests.attempt import Attempt, shared_items
from harness.requests.cap import Cap
from harness.requests.connections import Connections
from harness.requests.fallback import Fallback
from harness.requests.refusals import Refusals
from harness.requests.resets import MOST_WAITS, Reset, names_reset
from harness.requests.retries import after_failure, for_flex, is_outage
from harness.requests.truncation import explain_cut, was_cut
from harness.settings.choices import Choices
from harness.settings.schema import SMALLEST_WINDOW
from harness.window.size import Window


class Sender:
    def __init__(
        self,
        journal: Journal,
        window: Window,
        choices: Choices,
        connections: Connections,
        events: EventBus,
        parent_cap: Cap | None,
    ) -> None:
        self._journal, self._window, self.choices, self._events = journal, window, choices, events
        self.connections, self.cap = connections, Cap(journal, choices, events, parent_cap)
        self.flight: Attempt | None = None  # the step under way
        self._may_ask = parent_cap is None  # a subagent that cannot go on reports that, and holds nobody up
        self._fallback = Fallback(journal, window, choices.launched, events)
        self._refusals = Refusals(choices.launched, journal.clock, self._tell_adapted)
        self._previous: tuple[int, Request] | None = None  # the last step's charge id and request
        self._listed: Model | None = None  # the pinned model, as its connection describes it today
        self._proven = self._told_cut = False
        self._told: set[str] = set()  # lines, and reasons for withheld reasoning

    @property
    def model(self) -> Model:
        """The pinned model, at today's prices and without what its endpoint refuses."""
        return self._refusals.adapted(self._pinned)

    @property
    def _pinned(self) -> Model:
        pin = self._window.pin
        listed = self._listed if self._listed and self._listed.ref == pin.model.ref else pin.model
        price, factor = listed.price or pin.model.price, listed.fast_factor or pin.model.fast_factor
        model = replace(pin.model, price=price, fast_factor=factor, without=listed.without)
        if thinking_budget(model, pin.effort):  # the API refuses a refresh that has one
            model = replace(model, cache=replace(model.cache, can_refresh=False))
        return repriced(model, self.choices.settings)

    @property
    def quotes(self) -> Quotes:
        return Quotes(self._journal.history, self.model, self.choices.settings, self._journal.clock())

    async def complete(self, request: Request, on_delta: Callable[[Delta], None]) -> Reply:
        if request.purpose == "refresh":  # a late one is worthless, and a standby has nothing to renew
            return await self.try_once(request)
        waits = 0
        while True:
            try:
                return await self._persist(request, on_delta)
            except ProviderError as error:
                if request.purpose not in ("step", "checkpoint"):
                    raise
                if waits < MOST_WAITS and names_reset(error, self.choices.settings.retries):
                    waits += 1
                    await self._sit_out(error)
                elif not (self._asks and is_outage(error) and await self._fallback.person_goes_on(error)):
                    raise

    async def _sit_out(self, error: ProviderError) -> None:
        """Raises the error, with the time of the reset, unless the user wants to wait."""
        reset = Reset(error, self._events, self._journal.clock)
        if self.choices.settings.wait_for_reset or (self._asks and await reset.person_waits()):
            return await reset.wait()
        flag = "; --wait-for-reset waits for that" if self._may_ask and not self._asks else ""
        raise ProviderError(error.kind, f"{error}. {reset.line}{flag}") from None

    async def try_once(self, request: Request) -> Reply:
        """For a request that nobody waits for: it is not retried, goes to no standby and asks nothing."""
        return await self._try(request.model.ref, request, lambda delta: None, urgent=False)

    @property
    def _asks(self) -> bool:
        return self._may_ask and self._events.interactive

    async def _persist(self, request: Request, on_delta: Callable[[Delta], None]) -> Reply:
        pinned, retries = request.model.ref, self.choices.settings.retries
        refs, failures, here = [pinned] if request.purpose == "search" else self._fallback.order(), 0, 0
        while True:
            try:
                return await self._try(refs[0], request, on_delta)
            except TurnStopped:
                raise
            except (ProviderError, UserError) as error:
                if request.purpose == "step":
                    self._events.emit(ReplyDropped())
                if not (isinstance(error, ProviderError) and is_outage(error)):
                    if refs[0] == pinned:
                        raise
                    # A standby's complaint is no reason to change the history or the window.
                    self._fallback.rule_out(refs.pop(0), error)
                    continue
                failures, here = failures + 1, here + 1
                retry = after_failure(
                    error,
                    for_flex(retries) if request.model.service == "flex" else retries,
                    failures=failures,
                    here=here,
                    models=len(refs),
                    proven=self._proven,
                    luck=random.random(),
                )
                may_sit_out = self._asks or self.choices.settings.wait_for_reset
                if retry is None or (may_sit_out and not retry.next_model and names_reset(error, retries)):
                    raise
                if retry.next_model:
                    refs, here = [*refs[1:], refs[0]], 0
                    self._fallback.turn_to(refs[0], f"{refs[-1]} is unavailable. {error}")
                else:
                    await self._wait(request, f"retry {failures}: {error}", retry.wait_s)

    async def _try(self, ref: str, request: Request, on_delta: Callable[[Delta], None], urgent: bool = True) -> Reply:
        purpose, pinned = request.purpose, request.model
        if purpose == "step":
            self._events.emit(Waiting("the model"))
        provider, model = await self.connections.open(ref)
        sent = shared_items(self._journal.history, request)
        if ref != pinned.ref:
            request = standby.for_standby(request, model)
        elif purpose != "search":
            self._listed = at_service(model, pinned.service)
            request = replace(request, model=self._pinned)
        reply = await self._refusals.send(
            request, lambda lighter: self._send(provider, lighter, sent, on_delta, urgent)
        )
        message = replace(reply.message, effort=request.effort_now)
        foreign = ref != pinned.ref and not standby.shares_thinking(pinned, model)
        return replace(reply, message=message.without_thinking() if foreign else message)

    async def _send(
        self, provider: Provider, request: Request, sent: int, on_delta: Callable[[Delta], None], urgent: bool
    ) -> Reply:
        purpose, attempt = request.purpose, self._attempt(request, sent)
        while not await self.cap.admit(attempt, may_ask=self._asks, may_wait=urgent):
            attempt = self._attempt(request, sent)  # the cache may have lapsed meanwhile
        attempt.keep_within(self.cap.room)
        with self.cap.holding(attempt.most_dollars or 0):
            self.flight = attempt if purpose == "step" else self.flight
            try:
                reply = await attempt.send(provider, on_delta)
            finally:
                self.flight = None if self.flight is attempt else self.flight
            await self._settle(attempt, reply)
        self.cap.warn(attempt.least_dollars or 0)
        return reply

    def _attempt(self, request: Request, sent: int) -> Attempt:
        return Attempt(self._journal, self._window, self.choices.settings.cache, request, sent)

    async def _settle(self, attempt: Attempt, reply: Reply) -> None:
        history, request, model = self._journal.history, attempt.request, attempt.request.model
        self._proven = True
        last, shown = history.branch.last_step, totals_of(history).step
        swapped = standby.was_swapped(model, reply, totals_of(history).usual_name.get(model.ref))
        stood_in = model.ref != self._window.pin.model.ref and request.purpose != "search"
        cut = request.purpose == "step" and was_cut(request, reply.usage, attempt.estimate)
        before = self._previous[1] if self._previous and last and self._previous[0] == last.id else None
        price = None if swapped else model.price
        if price and model.first_party and reply.service not in (None, model.service):
            price = price_at(model, reply.service)
            self._tell_once(f"The {reply.service} service answered, at its own price, in place of {model.service}.")
        try:
            if swapped:
                price = await self._price_as_served(model, reply.served)
        finally:  # an interrupt must not lose the charge
            charge = attempt.settle(reply, price, fallback=swapped or stood_in, cut=cut, before=before)
        if charge.dollars is None and model.price:  # an unpriced substitute must not be a way round the cap
            self.cap.assume(model.price.dollars(charge.usage))
        self._fallback.answered(charge, shown, swapped)
        if request.purpose == "step":
            self._previous = charge.id, request
            self._report_withheld(reply.withheld)
        if cut:
            self._report_cut(model, charge.usage.prompt, attempt.estimate)

    async def _price_as_served(self, asked: Model, served: str) -> Price | None:
        if same_model(asked.id, served):
            return asked.price
        model = await self.connections.describe(f"{asked.endpoint}/{served}")
        return model.price if model else None

    def _tell_adapted(self, line: str) -> None:
        self._journal.notice(line, "warning", "adapted")

    def _tell_once(self, line: str) -> None:
        if line not in self._told:
            self._told.add(line)
            self._tell_adapted(line)

    def _report_withheld(self, reasons: tuple[str, ...]) -> None:
        """Each later step lists them again, so only another reason is news."""
        if new := set(reasons) - self._told:
            self._told |= new
            why = ", ".join(sorted(new)).replace("_", " ")
            self._tell_adapted(
                f"The provider withheld {len(reasons)} piece(s) of earlier reasoning from the model ({why}), "
                "so it may think some things through again."
            )

    def _report_cut(self, model: Model, read: int, sent: int) -> None:
        history = self._journal.history
        limit = max(read, SMALLEST_WINDOW)
        adopts = model.limit_guessed and history.hard_limit >= model.input_limit > limit
        if adopts:
            self._journal.append(Limit(min(limit, history.window), hard=True))
        if not self._told_cut:
            self._told_cut = True
            meanwhile = " Until then the window fits that." if adopts else ""
            self._journal.notice(explain_cut(read, sent) + meanwhile, "warning", "cut")

    async def _wait(self, request: Request, reason: str, seconds: float) -> None:
        aside = request.purpose == "aside"  # the status line belongs to the turn, if there is one
        self._events.emit(Show(reason, level="warning") if aside else Waiting(reason, self._journal.clock() + seconds))
        await asyncio.sleep(seconds)
