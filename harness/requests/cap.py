"""The cost cap. Each request first reserves its worst case, under this agent's cap and its parent's."""

import asyncio
import contextlib
import math
from collections.abc import Iterator

from agent.figures import show_dollars
from agent.model import Model
from harness.cost.totals import totals_of
from harness.errors import TurnStopped, UserError
from harness.events import EventBus, Option, Question
from harness.log.journal import Journal
from harness.requests.attempt import Attempt
from harness.settings.choices import Choices

WARNING_SHARE = 0.8


def parse_dollars(text: str) -> float:
    with contextlib.suppress(ValueError):
        if 0 < (dollars := float(text.strip().removeprefix("$"))) < math.inf:
            return dollars
    raise UserError(f"{text!r} is not an amount of dollars, such as 2.50.")


class Cap:
    def __init__(self, journal: Journal, choices: Choices, events: EventBus, parent: "Cap | None") -> None:
        self._journal, self._choices, self._events = journal, choices, events
        self._chain: list[Cap] = [self, *(parent._chain if parent else ())]
        self._held: dict[asyncio.Future[None], float] = {}  # the worst case of each request under way, subagents' too
        self._assumed = 0.0  # for requests that the ledger cannot price
        self._warned_of: float | None = None
        self._told_unpriced = False

    @property
    def limit(self) -> float | None:
        return self._choices.settings.max_cost

    @property
    def room(self) -> float:
        """Dollars that may still be spent."""
        return min(cap._own_room for cap in self._chain)

    @property
    def _own_room(self) -> float:
        return self._unspent - sum(self._held.values())

    @property
    def _unspent(self) -> float:
        return math.inf if self.limit is None else self.limit - self._spent

    @property
    def _spent(self) -> float:
        return totals_of(self._journal.history).known_dollars + self._assumed

    def assume(self, dollars: float) -> None:
        for cap in self._chain:
            cap._assumed += dollars

    async def admit(self, attempt: Attempt, *, may_ask: bool, may_wait: bool) -> bool:
        """True if it may go now; False after a wait or a question, to be asked again. Otherwise raises TurnStopped."""
        least, most = attempt.least_dollars, attempt.most_dollars
        if least is None or most is None:
            self._admit_unpriced(attempt.request.model)
            return True
        # What others hold mostly comes back, so it is no reason to stop or to shorten a reply.
        wanted = min(most, *(cap._unspent for cap in self._chain))
        if may_wait and (held := next((cap for cap in self._chain if cap._held and wanted > cap._own_room), None)):
            await asyncio.wait(held._held, return_when=asyncio.FIRST_COMPLETED)
            return False
        if not (full := next((cap for cap in self._chain if least > cap._own_room), None)):
            return True
        of_subagent = len(full._chain) > 1
        whose = "this subagent's" if of_subagent else "the"
        facts = (
            f"{show_dollars(full._spent)} is spent, and the next request, at up to {show_dollars(least)}, "
            f"could pass {whose} cap of {show_dollars(full.limit)}."
        )
        if may_wait and may_ask and await self._raised(facts, least):
            return False
        way_out = "Raise agents.max_cost." if of_subagent else "Go on with a higher --max-cost or /cap."
        raise TurnStopped("max_cost", f"Stopped: {facts} {way_out}")

    @contextlib.contextmanager
    def holding(self, dollars: float) -> Iterator[None]:
        released: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        for cap in self._chain:
            cap._held[released] = dollars
        try:
            yield
        finally:
            for cap in self._chain:
                del cap._held[released]
            released.set_result(None)

    def warn(self, reserve: float) -> None:
        """`reserve` is what a request needs, and so can never be spent."""
        for cap in self._chain:
            limit = cap.limit
            if limit and cap._warned_of != limit and cap._spent >= (limit - reserve) * WARNING_SHARE:
                cap._warned_of = limit
                share = f"{cap._spent / limit:.0%} of the {show_dollars(limit)} cap"
                needs = f"A request needs room for {show_dollars(reserve)}, in case the cache misses."
                cap._journal.notice(f"{show_dollars(cap._spent)} is spent: {share}. {needs}", "warning", "cap")

    def _admit_unpriced(self, model: Model) -> None:
        """A cap that cannot be kept must not look as if it were. A local gateway may state its prices later."""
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
            self._journal.notice(f"{unknown}, so the cap counts only what its server states. {fix}.", "warning", "cap")

    async def _raised(self, facts: str, dollars: float) -> bool:
        higher = math.ceil(200 * max(self.limit or 0, self._spent + dollars)) / 100
        options = (
            Option("raise", f"Raise it to {show_dollars(higher)}"),
            Option("other", "Set another cap", asks="dollars"),
            Option("stop", "Stop here", kind="no"),
        )
        answer = await self._events.ask(Question("The cost cap is reached", options, facts))
        if answer is None or answer.key not in ("raise", "other"):
            return False
        self._choices.choose(max_cost=higher if answer.key == "raise" else parse_dollars(answer.text))
        return True
