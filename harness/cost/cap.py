"""The cost cap. A request goes out only if it fits under this agent's cap and its parent's, beside those in flight."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

from msgspec.structs import replace

from agent.model import Model
from agent.text import show_dollars
from harness.cost.books import books_of
from harness.errors import TurnStopped, UserError
from harness.events import MetersChanged, Option, Question

if TYPE_CHECKING:
    from harness.session.session import Session

WARNING_SHARE = 0.8
LEAST_REPLY = 800  # tokens; a request that cannot afford a usual reply is not worth its prompt


def parse_dollars(text: str) -> float:
    with contextlib.suppress(ValueError):
        if 0 < (dollars := float(text.strip().removeprefix("$"))) < math.inf:
            return dollars
    raise UserError(f"{text!r} is not an amount of dollars, such as 2.50.")


class Cap:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._in_flight: list[float] = []  # the expected price of each request under way, subagents' too
        self._assumed = 0.0  # for requests that the ledger cannot price
        self._warned_of: float | None = None
        self._told_unpriced = False

    @property
    def _chain(self) -> list[Cap]:
        parent = self._session.parent
        return [self, *parent.sender.cap._chain] if parent else [self]

    @property
    def room(self) -> float:
        """Dollars that may still be spent."""
        return min(cap._own_room for cap in self._chain)

    @property
    def _own_room(self) -> float:
        limit = self._session.settings.max_cost
        return math.inf if limit is None else limit - self._spent - sum(self._in_flight)

    @property
    def _spent(self) -> float:
        return books_of(self._session.history).known_dollars + self._assumed

    def assume(self, dollars: float) -> None:
        for cap in self._chain:
            cap._assumed += dollars

    def set(self, limit: float | None) -> None:
        self._session.settings = replace(self._session.settings, max_cost=limit)
        self._session.emit(MetersChanged())

    async def admit(self, model: Model, dollars: float | None, *, may_ask: bool) -> None:
        """Raises TurnStopped unless a request of about `dollars` fits, or the person makes room for it."""
        if dollars is None:
            return self._admit_unpriced(model)
        while full := next((cap for cap in self._chain if dollars > cap._own_room), None):
            session = full._session
            whose = "this subagent's" if session.parent else "the"
            facts = (
                f"{show_dollars(full._spent)} is spent, and the next request, at about {show_dollars(dollars)}, "
                f"would pass {whose} cap of {show_dollars(session.settings.max_cost)}."
            )
            asks = may_ask and session.frontend.interactive and not self._session.parent
            if not (asks and await self._raised(facts, dollars)):
                way_out = "Raise agents.max_cost." if session.parent else "Go on with a higher --max-cost or /cap."
                raise TurnStopped("max_cost", f"Stopped: {facts} {way_out}")
        return None

    @contextlib.contextmanager
    def holding(self, dollars: float) -> Iterator[None]:
        chain = self._chain
        for cap in chain:
            cap._in_flight.append(dollars)
        try:
            yield
        finally:
            for cap in chain:
                cap._in_flight.remove(dollars)

    def warn(self) -> None:
        for cap in self._chain:
            session, limit = cap._session, cap._session.settings.max_cost
            if limit and cap._warned_of != limit and cap._spent >= limit * WARNING_SHARE:
                cap._warned_of = limit
                share = f"{cap._spent / limit:.0%} of the {show_dollars(limit)} cap"
                session.notice(f"{show_dollars(cap._spent)} is spent: {share}.", "warning", "cap")

    def _admit_unpriced(self, model: Model) -> None:
        """A cap that cannot be kept must not look as if it were. A local server is taken to be free."""
        if self.room == math.inf:
            return
        unknown = f"The price of {model.ref} is unknown"
        fix = f'Set models."{model.ref}".price in the settings'
        if not model.local:
            raise TurnStopped("max_cost", f"{unknown}, so the cap cannot be kept. {fix}, or go without a cap.")
        if self.room <= 0:  # a gateway on this machine has stated its prices after the fact
            raise TurnStopped("max_cost", "Stopped at the cap. Go on with a higher --max-cost or /cap.")
        if not self._told_unpriced:
            self._told_unpriced = True
            self._session.notice(f"{unknown}, so the cap counts only what its server states. {fix}.", "warning", "cap")

    async def _raised(self, facts: str, dollars: float) -> bool:
        higher = math.ceil(200 * max(self._session.settings.max_cost or 0, self._spent + dollars)) / 100
        options = (
            Option("raise", f"Raise it to {show_dollars(higher)}"),
            Option("other", "Set another cap", asks="dollars"),
            Option("stop", "Stop here", kind="no"),
        )
        answer = await self._session.ask(Question("The cost cap is reached", options, facts))
        if answer is None or answer.key not in ("raise", "other"):
            return False
        self.set(higher if answer.key == "raise" else parse_dollars(answer.text))
        return True
