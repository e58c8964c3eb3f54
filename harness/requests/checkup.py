"""Checks that an endpoint can carry an agent, with three small requests."""

import asyncio
import secrets
import time
from collections.abc import AsyncIterator
from typing import Literal

from msgspec import Struct

from agent.figures import show_tokens
from agent.messages import Message, user_text
from agent.model import FREE, Model, Usage
from agent.provider import CachePlan, ProviderError, Reply, Request
from agent.providers.text_calls import PARSER_FIX, WRITTEN, wrote_call_as_text
from agent.text import one_line
from agent.tool import ToolSpec
from harness.cost.prices import dollars_for, total
from harness.errors import UserError
from harness.log.tokens import message_tokens, text_tokens
from harness.requests.connections import Connection, Connections
from harness.requests.refusals import Refusals
from harness.requests.standby import standbys, was_swapped
from harness.requests.truncation import FIX, explain_cut, was_cut
from harness.settings.schema import Settings

REQUESTS = 3
LONG_PROMPT = 10_000  # tokens: over twice Ollama's default window, and over every cache minimum
REPLY = 2_000  # room to think before the call
CACHED_SHARE = 0.5
SETTLE_S = 1  # an automatic cache may take a moment to be readable
BALLAST_LINE = "The harbour master wrote down the draught of each ship that came in with the tide.\n"
ECHO = ToolSpec(
    "echo", "Show a text.", {"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]}
)


class Finding(Struct, frozen=True):
    check: str
    status: Literal["ok", "skipped", "warning", "failed"]
    detail: str


class Checkup:
    def __init__(self, settings: Settings, connections: Connections, ref: str) -> None:
        self._settings, self._connections, self._ref = settings, connections, ref
        self._prices: list[float | None] = []
        self._adapted: list[str] = []
        self._refusals = Refusals(settings, time.time, self._adapted.append)

    @property
    def dollars(self) -> float | None:
        return total(self._prices)

    @property
    def answered(self) -> bool:
        return bool(self._prices)

    async def run(self) -> AsyncIterator[Finding]:
        try:
            connection = await self._connections.open(self._ref)
            self._refusals.forget(connection.model)  # so that whatever it takes by now is used again
            _, reply = await self._ask(connection, user_text('Call the echo tool with the text "ping".'))
        except (ProviderError, UserError) as error:
            if "tool-call-parser" in str(error) or "--jinja" in str(error):
                yield Finding("tool calls", "failed", f"{error} {PARSER_FIX} llama.cpp needs --jinja.")
            else:
                keyed = not isinstance(error, ProviderError) or error.kind == "auth"
                yield Finding("key" if keyed else "endpoint", "failed", str(error))
            return
        model = connection.model
        yield Finding("key", "ok", "the endpoint accepts our requests")
        if was_swapped(model, reply, None):
            yield Finding("model", "warning", f"{reply.served} answered in place of {model.id}")
        yield _window(model)
        yield _price(model)
        yield _tool_calls(model, reply)
        if refs := standbys(self._settings, self._ref):
            yield Finding("standby", "ok", f"{', '.join(refs)}: the same tool-call format; not contacted")
        try:
            for finding in await self._long_prompt(connection):
                yield finding
        except ProviderError as error:
            advice = f' Set models."{model.ref}".window to what it takes.' if error.kind == "overflow" else ""
            yield Finding("long prompt", "failed", f"{error}{advice}")
        for line in self._adapted:
            yield Finding("requests", "warning", line)

    async def _long_prompt(self, connection: Connection) -> list[Finding]:
        model = connection.model
        size = min(LONG_PROMPT, model.input_limit * 2 // 3)
        # Starting with a fresh word keeps an earlier check from warming this one.
        lines = size // text_tokens(BALLAST_LINE)
        message = user_text(f"{secrets.token_hex(4)}\n{BALLAST_LINE * lines}Answer only: ok")
        request, first = await self._ask(connection, message)
        if first.usage is None:
            return [Finding("usage", "warning", "none is reported, so sizes are estimates, and cuts go unseen")]
        if was_cut(request, first.usage, message_tokens(message)):
            return [Finding("truncation", "failed", explain_cut(first.usage.prompt, message_tokens(message)))]
        await pause_for_cache(model)
        _, second = await self._ask(connection, message)
        whole = Finding("truncation", "ok", f"a prompt of {show_tokens(first.usage.prompt)} tokens was read whole")
        return [whole, _caching(second.usage)]

    async def _ask(self, connection: Connection, message: Message) -> tuple[Request, Reply]:
        provider, model = connection
        longest = min(REPLY, model.max_output, model.input_limit // 8)
        system = ("You are checking a connection. Do as the user says.",)
        request = Request(model, system, (ECHO,), [message], longest, purpose="aside", cache=CachePlan((0,)))
        reply = await self._refusals.send(request, lambda lighter: provider.complete(lighter, lambda delta: None))
        self._prices.append(dollars_for(reply.usage, model.price) if reply.usage else None)
        return request, reply


async def pause_for_cache(model: Model) -> None:
    await asyncio.sleep(SETTLE_S * (model.cache.style == "automatic" and not model.local))


def expected_dollars(model: Model) -> float | None:
    return model.price.dollars(Usage(0, LONG_PROMPT, LONG_PROMPT, output=REPLY // 2)) if model.price else None


def _window(model: Model) -> Finding:
    size = f"{show_tokens(model.input_limit)} tokens"
    if model.limit_guessed:
        return Finding("window", "warning", f'{size} is a guess. Set models."{model.ref}".window in the settings.')
    if model.input_limit < LONG_PROMPT:
        return Finding("window", "warning", f"{size} leaves little room to work. {FIX}")
    return Finding("window", "ok", size)


def _price(model: Model) -> Finding:
    if model.price is None:
        return Finding("price", "warning", f'unknown. Set models."{model.ref}".price to see costs.')
    if model.price == FREE:
        return Finding("price", "ok", "free")
    rates = model.price.base
    return Finding(
        "price", "ok", f"${rates.input:g} in, ${rates.read:g} cached, ${rates.output:g} out a million tokens"
    )


def _tool_calls(model: Model, reply: Reply) -> Finding:
    calls, text = reply.message.calls, reply.message.text
    if any(call.name == ECHO.name and call.broken is None for call in calls):
        return Finding(
            "tool calls",
            "ok",
            "they come as text, which Plimsoll reads" if calls[0].id.startswith(WRITTEN) else "they parse",
        )
    if calls:
        return Finding("tool calls", "failed", f"the call came back malformed. {PARSER_FIX}")
    if wrote_call_as_text(model, [ECHO], reply.message):
        return Finding("tool calls", "failed", f"the call came back as text. {PARSER_FIX}")
    return Finding("tool calls", "failed", f"the model made no call, and said {one_line(text, 60)!r}. {PARSER_FIX}")


def _caching(usage: Usage | None) -> Finding:
    if usage is None or usage.read is None:
        return Finding("caching", "warning", "no cached count is reported; vLLM needs --enable-prompt-tokens-details")
    said = f"{usage.read / usage.prompt:.0%} of a repeated prompt came from the cache"
    if usage.read >= usage.prompt * CACHED_SHARE:
        return Finding("caching", "ok", said)
    return Finding("caching", "warning", f"{said}, so each step pays for its whole prompt")
