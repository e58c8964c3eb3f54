"""A checkpoint's summary, written beside the turn as the line nears, so that nobody waits for it."""

import asyncio
from typing import NamedTuple

from agent.provider import ProviderError, Request
from harness.cost.cache import cached
from harness.cost.prices import prompt_dollars
from harness.errors import TurnStopped
from harness.log.entries import Item
from harness.log.history import common_start
from harness.log.tokens import text_tokens
from harness.requests.building import build_request
from harness.requests.sender import Sender
from harness.requests.summary import Summary, read_summary, summary_instruction, usable_text
from harness.window.progress import progress
from harness.window.size import Window

LEAD_STEPS = 12  # nine summaries in ten take under 90 s, and a usual step about 7
# A turn is as likely as not to go on for as long again. One that ends short of the line folds, and needs no summary.
LIKELY_TO_GO_ON = 2  # so it must have run this many times the steps that it still has to the line
CAP_REQUESTS = 4  # the cap must have room for this many uncached prompts, or the turn could stop before it is used


class Written(NamedTuple):
    summary: Summary
    items: int  # how many of the window's it covers


def nears_line(window: Window) -> bool:
    """The steps until then will all stay whole, so the lead is never more than a checkpoint keeps of steps."""
    lead = min(LEAD_STEPS * window.growth, window.budgets.kept_steps.of(window.size))
    return window.tokens + lead > window.line


class EarlySummary:
    def __init__(self, window: Window, sender: Sender) -> None:
        self._window, self._sender = window, sender
        self._task: asyncio.Task[Summary | None] | None = None
        self._covered: list[Item] = []

    @property
    def under_way(self) -> bool:
        return self._task is not None and not self._task.done() and self._stands

    @property
    def _stands(self) -> bool:
        """A rewrite or a rewind since has made it a summary of something else."""
        return common_start(self._covered, self._window.history.branch.items) == len(self._covered)

    async def start_if_worthwhile(self, remember: bool) -> None:
        window, history = self._window, self._window.history
        if self._task and self._stands:
            return
        await self.stop()
        instruction = summary_instruction(window, remember)
        if self._is_worthwhile(history.scaled(text_tokens(instruction))):
            self._covered = list(history.branch.items)
            request = build_request(window, self._covered, "checkpoint", instruction)
            self._task = asyncio.create_task(self._write(request, remember))

    async def take(self) -> Written | None:
        """Waits for it if need be. None if there is none of this window, or if it failed."""
        if not (self._task and self._stands):
            await self.stop()
            return None
        task, self._task = self._task, None
        summary = await task
        return summary and Written(summary, len(self._covered))

    async def stop(self) -> None:
        """One that is written is kept, since a later turn may still reach the line."""
        if self._task and not self._task.done():
            task, self._task = self._task, None
            task.cancel()
            await asyncio.wait([task])

    def _is_worthwhile(self, instruction: int) -> bool:
        window, history, model = self._window, self._window.history, self._sender.model
        held, budgets = cached(history, model.ref), window.budgets
        if model.local or not held.step or held.step is not history.branch.last_step:
            return False  # a server of one's own has one slot, and a standby has no warm prefix
        longest = window.tokens + instruction + budgets.kept_summary.of(window.size)
        if not held.warm(self._sender.quotes.now) or longest > history.hard_limit:
            return False
        to_line = (window.line - window.tokens) / max(1, window.growth)
        if progress(history.branch).steps < LIKELY_TO_GO_ON * max(1, to_line):
            return False
        return self._sender.cap.room > CAP_REQUESTS * (prompt_dollars(model, longest) or 0)

    async def _write(self, request: Request, remember: bool) -> Summary | None:
        try:
            text = usable_text(await self._sender.try_once(request))
        except (ProviderError, TurnStopped):  # the checkpoint will ask again, with retries
            return None
        return read_summary(text, remember) if text else None
