"""A provider that reads from a script, and simulates a prompt cache and its bill."""

import asyncio
import itertools
import re
from collections.abc import Callable

import msgspec

from agent.events import Delta, ReplyBegan, TextDelta
from agent.messages import Block, Message, Text, ToolCall
from agent.model import CacheRules, Model, Price, Rates, Usage
from agent.provider import Reply, Request
from harness.log.tokens import message_tokens, prefix_tokens
from plimsoll.demo.script import AFTERWARDS, SUMMARY, Script, ScriptedReply

LIFETIME_S = 300
READING_S = 1.2  # before each reply, so that a person can follow
WORD_S = 0.06


def scripted_model(name: str, input_price: float) -> Model:
    """Priced in the proportions of real models."""
    rates = Rates(input_price, input_price * 5, input_price * 0.05, input_price * 1.25, input_price * 2)
    return Model("demo", name, "messages", 200_000, 8_000, price=Price(rates), cache=CacheRules("markers", LIFETIME_S))


class ScriptedProvider:
    def __init__(self, script: Script, clock: Callable[[], float], pace: float) -> None:
        self._script, self._clock, self._pace = script, clock, pace
        self._begun = False
        self._call_numbers = itertools.count(1)
        self._cached: list[Message] = []
        self._expires = 0.0

    async def complete(self, request: Request, on_delta: Callable[[Delta], None]) -> Reply:
        read, prompt = self._use_cache(request)
        await asyncio.sleep(READING_S * self._pace)
        on_delta(ReplyBegan())
        line = self._next_line(request)
        for word in re.findall(r"\S+\s*", line.text):
            on_delta(TextDelta(word))
            await asyncio.sleep(WORD_S * self._pace)
        blocks: list[Block] = [Text(line.text)] if line.text else []
        for name, arguments in line.calls:
            blocks.append(ToolCall(f"call_{next(self._call_numbers)}", name, msgspec.json.encode(arguments).decode()))
        message = Message("assistant", tuple(blocks))
        written = prompt - read if request.purpose == "step" else 0
        return Reply(message, "end", Usage(prompt - read - written, read, written, 0, message_tokens(message)))

    def _next_line(self, request: Request) -> ScriptedReply:
        if request.purpose != "step":
            return ScriptedReply(SUMMARY if request.purpose == "checkpoint" else AFTERWARDS)
        latest = itertools.takewhile(lambda message: message.role == "user", reversed(request.messages))
        results = "\n".join(message.text for message in latest if message.result)
        begun, self._begun = self._begun, True
        try:
            return self._script.send(results) if begun else next(self._script)
        except StopIteration:
            return ScriptedReply(AFTERWARDS)

    def _use_cache(self, request: Request) -> tuple[int, int]:
        """Tokens read from the cache, and in the whole prompt."""
        prefix, messages = prefix_tokens(request.system, request.tools), list(request.messages)
        extends = messages[: len(self._cached)] == self._cached
        read = prefix + sum(map(message_tokens, self._cached)) * extends if self._clock() < self._expires else 0
        self._expires = self._clock() + LIFETIME_S
        if request.purpose == "step":
            self._cached = messages
        return read, prefix + sum(map(message_tokens, messages))
