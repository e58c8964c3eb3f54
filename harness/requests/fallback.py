"""A session's way through an outage: which model goes first, and telling the person of every change."""

from agent.provider import ProviderError
from agent.text import one_line
from harness.cost.cache import cached
from harness.cost.totals import totals_of
from harness.events import EventBus, Option, Question
from harness.log.entries import Charge
from harness.log.journal import Journal
from harness.requests.endpoints import dialect_of, tier_refs
from harness.requests.standby import Outage, goes_back, standbys
from harness.settings.schema import Settings
from harness.window.size import Window


class Fallback:
    def __init__(self, journal: Journal, window: Window, settings: Settings, events: EventBus) -> None:
        self._journal, self._window, self._settings, self._events = journal, window, settings, events
        self._outage: Outage | None = None
        self._chosen: list[str] = []  # standbys that the person picked during an outage

    @property
    def _pinned(self) -> str:
        return self._window.pin.model.ref

    def order(self) -> list[str]:
        outage = self._outage
        refs = list(dict.fromkeys([self._pinned, *standbys(self._settings, self._pinned), *self._chosen]))
        if outage is None:
            return refs
        now, history = self._journal.clock(), self._journal.history
        back = goes_back(
            outage,
            now,
            self._settings.retries.cooldown_s,
            pinned_warm=cached(history, self._pinned).warm(now),
            at_boundary=totals_of(history).turn_ended or history.branch.last_step is None,
        )
        return refs if back else list(dict.fromkeys([outage.standby, *refs]))

    def turn_to(self, ref: str, why: str) -> None:
        if ref == self._pinned:
            return
        known = self._outage and self._outage.standby == ref
        self._outage = Outage(ref, self._journal.clock())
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
                self._journal.notice(f"{charge.asked} answers again.", topic="fallback")

    async def person_goes_on(self, error: ProviderError) -> bool:
        settings = self._settings
        others = [
            ref
            for ref in dict.fromkeys(tier_refs(settings, self._pinned).values())
            if ref != self._pinned and dialect_of(settings, ref) == self._window.pin.model.dialect
        ]
        options = (
            Option("retry", "Keep trying"),
            *(Option(ref, f"Use {ref} until it is back", "pays for the whole prompt again") for ref in others),
            Option("stop", "Stop", "your message is kept", kind="no"),
        )
        answer = await self._events.ask(Question(f"{self._pinned} is unavailable", options, one_line(str(error), 400)))
        if answer and answer.key in others:
            self._chosen.append(answer.key)
            self.turn_to(answer.key, "your choice.")
        return bool(answer and answer.key in ("retry", *others))

    def _warn(self, text: str) -> None:
        self._journal.notice(text, "warning", "fallback")
