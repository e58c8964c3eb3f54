"""One try at one request: its cache plan, its place under the cap, and its line in the ledger however it ends."""

import asyncio
from collections.abc import Callable

from msgspec.structs import replace

from agent.events import CallDelta, Delta, ReplyBegan
from agent.model import Price, Usage
from agent.provider import Provider, ProviderError, Reply, Request
from agent.providers.effort import leading_effort
from agent.providers.messages import thinking_budget
from harness.cost.cache import Cached, cache_plan, is_long, writes_long
from harness.cost.misses import (
    NEVER_READ,
    UNEXPLAINED,
    diagnose,
    explain_no_reads,
    first_difference,
    forecast,
    unread_steps,
)
from harness.cost.prices import dollars_for, expected_usage
from harness.cost.quotes import LEAST_REPLY
from harness.cost.totals import totals_of
from harness.log.entries import Charge
from harness.log.history import History
from harness.log.journal import Journal
from harness.log.tokens import CHARACTERS_A_TOKEN, message_tokens
from harness.settings.schema import CacheSettings
from harness.window.size import Window

SEARCH_PROMPT = 10_000  # tokens; the pages that one search finds are billed as input
ESTIMATE_MARGIN = 2  # for the cap, text that no provider has counted yet may be this many times our estimate


class Attempt:
    def __init__(self, journal: Journal, window: Window, cache: CacheSettings, request: Request, sent: int) -> None:
        """`request` begins with the first `sent` items of the window."""
        history, model, now = journal.history, request.model, journal.clock()
        self._journal, self.sent, self.started = journal, sent, now
        self._forecast = forecast(history, model.ref)
        held = self._forecast.held
        self.estimate, self.tokens = window.estimate, window.tokens
        if request.purpose == "refresh" and held.step and held.step.sent == sent:
            self.tokens = held.tokens
        elif request.purpose == "search":
            self.tokens, held = SEARCH_PROMPT, Cached()
        if request.purpose != "step" and held.warm(now):
            long = is_long(model, held)
        else:
            long = writes_long(history, model, cache, held, now, self.tokens)
        plan = cache_plan(request.purpose, sent, history.branch.fold_point, held, now, long)
        self.request = replace(request, cache=plan)
        self.lifetime_s = model.cache.long_lifetime_s if long else model.cache.lifetime_s
        readable = self.tokens if self._repeats_a_broken_try() else held.readable(now)
        self._expected = expected_usage(model, self.tokens, readable, long=long)
        if request.purpose == "search":
            self._expected = Usage(self.tokens, estimated=True, searches=1)
        self._worst = replace(
            expected_usage(model, self._most_tokens(history), long=long), searches=self._expected.searches
        )  # nobody can promise a cache hit
        self._first_token_s: float | None = None
        self._reported: Usage | None = None
        self._streamed = 0  # characters
        # A thinking budget must fit the allowance whole, since changing it would cost the cache.
        self._least_reply = LEAST_REPLY + thinking_budget(model, leading_effort(request))

    @property
    def began(self) -> bool:
        return self._first_token_s is not None

    @property
    def least_dollars(self) -> float | None:
        """The room that makes it worth sending: the prompt at its worst, and a usual reply."""
        usual = totals_of(self._journal.history).usual_output
        return self._worst_dollars(min(self.request.max_output, max(self._least_reply, usual)))

    @property
    def most_dollars(self) -> float | None:
        return self._worst_dollars(self.request.max_output)

    def _worst_dollars(self, output: int) -> float | None:
        price, refresh = self.request.model.price, self.request.purpose == "refresh"
        return price.dollars(replace(self._worst, output=0 if refresh else output)) if price else None

    async def send(self, provider: Provider, on_delta: Callable[[Delta], None]) -> Reply:
        """A failure is charged here. A reply is for the caller to `settle`."""

        def watch(delta: Delta) -> None:
            if isinstance(delta, ReplyBegan):
                self._first_token_s, self._reported = round(self._journal.clock() - self.started, 3), delta.usage
            else:
                self._streamed += delta.size if isinstance(delta, CallDelta) else len(delta.text)
            on_delta(delta)

        try:
            return await provider.complete(self.request, watch)
        except ProviderError as error:
            self._failed(str(error))
            raise
        except asyncio.CancelledError:
            self._failed("interrupted")
            raise

    def keep_within(self, dollars: float) -> None:
        """Shorten the reply allowance, so that not even the longest reply takes the request past `dollars`."""
        price = self.request.model.price
        if price and (rate := price.rates(self._worst.prompt).output / 1e6):
            affordable = max(self._least_reply, (dollars - price.dollars(self._worst)) / rate)
            self.request = replace(self.request, max_output=int(min(self.request.max_output, affordable)))

    def settle(self, reply: Reply, price: Price | None, *, fallback: bool, cut: bool, before: Request | None) -> Charge:
        """`price` is that of the model that served. `before` is the step that this request should have extended."""
        usage = reply.usage or replace(self._expected, output=message_tokens(reply.message))
        charge = self._charge(usage, price)
        charge = replace(charge, served=reply.served or charge.served, response_id=reply.response_id, fallback=fallback)
        if cut:
            return self._journal.append(replace(charge, estimate=0))
        return self._log(charge, usage, price, before, reply.miss_reason)

    def _most_tokens(self, history: History) -> int:
        step, request = history.branch.anchor, self.request
        same_count = step and step.asked == request.model.ref and not step.usage.estimated
        counted = min(self.tokens, step.usage.prompt) if step and same_count and request.purpose != "search" else 0
        appended = sum(map(message_tokens, request.messages[self.sent :]))
        return counted + (self.tokens - counted + appended) * ESTIMATE_MARGIN

    def _repeats_a_broken_try(self) -> bool:
        """A reply that broke off has still left its whole prompt in the cache."""
        last = totals_of(self._journal.history).touch
        if last is None or not last.error or self.started >= last.started + (last.lifetime_s or 0):
            return False
        return (last.asked, last.sent, last.estimate) == (self.request.model.ref, self.sent, self.estimate)

    def _failed(self, error: str) -> None:
        """Once a reply has begun, its prompt and what it has said are billed, though the counts may never come."""
        price = self.request.model.price
        if not self.began:
            self._journal.append(replace(self._charge(Usage(), None), dollars=0.0, lifetime_s=None, error=error))
            return
        usage = known = self._reported or self._expected
        if (output := self._streamed // CHARACTERS_A_TOKEN) > known.output:
            usage = replace(known, output=output, estimated=True)
        self._log(replace(self._charge(usage, price), error=error), known, price, None, None)

    def _charge(self, usage: Usage, price: Price | None) -> Charge:
        request, model = self.request, self.request.model
        return Charge(
            request.purpose,
            model.ref,
            model.id,
            usage,
            dollars_for(usage, price),
            self.started,
            sent=self.sent,
            estimate=self.estimate if request.purpose == "step" else 0,
            lifetime_s=self.lifetime_s if request.cache.marks else None,
            first_token_s=self._first_token_s,
        )

    def _log(
        self, charge: Charge, known: Usage, price: Price | None, before: Request | None, provider_says: str | None
    ) -> Charge:
        """`known` is the usage before any estimate of output was added, which is what can show a miss."""
        journal, model = self._journal, self.request.model

        def difference() -> str | None:
            ours = first_difference(before, self.request) if before else None
            return ours or (f"the provider reports {provider_says.replace('_', ' ')}" if provider_says else None)

        miss = diagnose(self._forecast, replace(charge, usage=known), model, price, difference)
        charge = journal.append(replace(charge, miss=miss.cause, miss_dollars=miss.dollars) if miss else charge)
        unread = unread_steps(journal.history, charge) if miss and miss.cause == UNEXPLAINED else 0
        if unread == NEVER_READ:
            journal.notice(explain_no_reads(model), "warning", "miss")
        elif miss and miss.reason and unread < NEVER_READ:
            journal.notice(miss.line, topic="miss")
        return charge


def shared_items(history: History, request: Request) -> int:
    """How many items of the window a request begins with."""
    if request.purpose in ("step", "refresh"):
        return len(request.messages)
    pairs = list(zip(history.branch.items, request.messages, strict=False))
    return next((count for count, (item, message) in enumerate(pairs) if item.message is not message), len(pairs))
