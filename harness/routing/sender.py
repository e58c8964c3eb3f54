"""Sends a session's requests, retries those worth retrying, and puts every one in the ledger."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from msgspec.structs import replace

from agent.events import Delta
from agent.model import Usage
from agent.provider import CachePlan, ProviderError, Reply, Request
from harness.events import ReplyDropped, Waiting
from harness.log.entries import Charge
from harness.log.tokens import message_tokens

if TYPE_CHECKING:
    from harness.session.session import Session


class Sender:
    def __init__(self, session: Session) -> None:
        self._session = session

    async def complete(self, request: Request, on_delta: Callable[[Delta], None]) -> Reply:
        session, retries = self._session, self._session.settings.retries
        step, last = session.history.branch.last_step, len(request.messages) - 1
        marks = {step.sent - 1} if step and step.sent <= last else set()
        request = replace(
            request, cache=CachePlan(tuple(sorted(marks | ({last} if request.purpose == "step" else set()))))
        )
        provider = (await session.connections.open(request.model.ref)).provider
        attempt = 0
        while True:
            started = session.clock()
            if request.purpose == "step":
                session.emit(Waiting("the model"))
            try:
                reply = await provider.complete(request, on_delta)
            except ProviderError as error:
                session.emit(ReplyDropped())
                attempt += 1
                if error.kind != "transient" or attempt >= retries.attempts:
                    raise
                wait = min(error.retry_after_s or retries.first_wait_s * 2 ** (attempt - 1), retries.longest_wait_s)
                session.emit(Waiting(f"retry {attempt}: {error}", time.time() + wait))
                await asyncio.sleep(wait)
            else:
                self._charge(request, reply, started)
                return reply

    def _charge(self, request: Request, reply: Reply, started: float) -> None:
        session, model = self._session, request.model
        usage = reply.usage or Usage(session.window.tokens, output=message_tokens(reply.message), estimated=True)
        session.append(
            Charge(
                request.purpose,
                model.ref,
                reply.served or model.id,
                usage,
                model.price.dollars(usage) if model.price else None,
                started,
                sent=len(request.messages),
                estimate=session.window.estimate,
                lifetime_s=model.cache.lifetime_s,
                response_id=reply.response_id,
            )
        )
