"""A plan's or a rate limit that names its reset: the offer to wait for it, and the wait."""

import asyncio
import time
from collections.abc import Callable

from agent.figures import show_seconds
from agent.provider import ProviderError
from agent.text import one_line
from harness.events import EventBus, Option, Question, Waiting
from harness.settings.schema import Retries

MOST_WAITS = 3  # for one request. A limit that outlasts that many of its own resets is not telling the truth
MARGIN_S = 5  # the server's clock is not ours
GLANCE_S = 0.25  # at the wall clock, since a timer stands still while the machine sleeps


def names_reset(error: ProviderError, retries: Retries) -> bool:
    """Whether it names a time that the usual retries would not reach. A spent quota gets none of those."""
    reach_s = {"quota": 0, "transient": retries.attempts * retries.longest_wait_s}
    return error.kind in reach_s and (error.retry_after_s or 0) > reach_s[error.kind]


class Reset:
    def __init__(self, error: ProviderError, events: EventBus, clock: Callable[[], float]) -> None:
        self._error, self._events, self._clock = error, events, clock
        seconds = error.retry_after_s or 0
        self._until = clock() + seconds + MARGIN_S
        moment = time.localtime(clock() + seconds)
        is_today = moment[:3] == time.localtime(clock())[:3]
        self.when = time.strftime("at %H:%M" if is_today else "at %H:%M on %a %d %b", moment)
        self.line = f"The limit resets {self.when}, in {show_seconds(seconds)}"

    async def person_waits(self) -> bool:
        """Someone who is away until then has not stopped the task, so it goes on."""
        options = (
            Option("wait", f"Wait, and go on {self.when}", "also if you do not answer"),
            Option("stop", "Stop", "your message is kept", kind="no"),
        )
        asking = asyncio.create_task(self._events.ask(Question(self.line, options, one_line(str(self._error), 400))))
        try:
            while not asking.done() and self._clock() < self._until:
                await asyncio.wait([asking], timeout=GLANCE_S)
        finally:
            asking.cancel()
            await asyncio.wait([asking])
        return asking.cancelled() or bool((answer := asking.result()) and answer.key == "wait")

    async def wait(self) -> None:
        self._events.emit(Waiting(f"Going on {self.when}, when the limit resets. {self._error}", self._until))
        while self._clock() < self._until:
            await asyncio.sleep(GLANCE_S)
