"""A session's way through an outage: which model goes first, and telling the person of every change."""

from __future__ import annotations

from typing import TYPE_CHECKING

from agent.provider import ProviderError
from agent.text import one_line
from harness.cost.books import books_of
from harness.cost.cache import cached
from harness.events import Option, Question
from harness.log.entries import Charge
from harness.routing.endpoints import tier_refs
from harness.routing.standby import Outage, dialect_of, goes_back, standbys

if TYPE_CHECKING:
    from harness.session.session import Session


class Fallback:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._outage: Outage | None = None
        self._chosen: list[str] = []  # standbys that the person picked during an outage

    @property
    def _pinned(self) -> str:
        return self._session.window.pin.model.ref

    def order(self) -> list[str]:
        session, outage = self._session, self._outage
        refs = list(dict.fromkeys([self._pinned, *standbys(session.settings, self._pinned), *self._chosen]))
        if outage is None:
            return refs
        now, history = session.clock(), session.history
        back = goes_back(
            outage,
            now,
            session.settings.retries.cooldown_s,
            pinned_warm=cached(history, self._pinned).warm(now),
            at_boundary=books_of(history).turn_ended or history.branch.last_step is None,
        )
        return refs if back else list(dict.fromkeys([outage.standby, *refs]))

    def turn_to(self, ref: str, why: str) -> None:
        if ref == self._pinned:
            return
        known = self._outage and self._outage.standby == ref
        self._outage = Outage(ref, self._session.clock())
        if not known:
            self._warn(f"Falling back to {ref}: {why}")

    def rule_out(self, ref: str, error: Exception) -> None:
        self._outage = None
        self._warn(f"The standby {ref} cannot be used. {error}")

    def answered(self, charge: Charge, step_before: Charge | None, swapped: bool) -> None:
        stood_in = step_before.served if step_before and step_before.fallback else None
        if swapped and charge.served != stood_in:
            self._warn(f"The gateway answered with {charge.served} in place of {charge.asked}.")
        if charge.purpose == "step" and charge.asked == self._pinned:
            self._outage = None
            if stood_in and not swapped:
                self._session.notice(f"{charge.asked} answers again.", topic="fallback")

    async def person_goes_on(self, error: ProviderError) -> bool:
        session, settings = self._session, self._session.settings
        if not session.frontend.interactive or session.parent:
            return False
        others = [
            ref
            for ref in dict.fromkeys(tier_refs(settings, self._pinned).values())
            if ref != self._pinned and dialect_of(settings, ref) == session.window.pin.model.dialect
        ]
        options = (
            Option("retry", "Keep trying"),
            *(Option(ref, f"Use {ref} until it is back", "pays for the whole prompt again") for ref in others),
            Option("stop", "Stop", "your message is kept", kind="no"),
        )
        answer = await session.ask(Question(f"{self._pinned} is unavailable", options, one_line(str(error), 400)))
        if answer and answer.key in others:
            self._chosen.append(answer.key)
            self.turn_to(answer.key, "your choice.")
        return bool(answer and answer.key in ("retry", *others))

    def _warn(self, text: str) -> None:
        self._session.notice(text, "warning", "fallback")
