"""The agent loop: ask the model, run its calls, and ask again until it is done."""

from collections.abc import Callable, Sequence
from typing import Protocol

from agent.events import Delta
from agent.messages import ToolCall
from agent.provider import Provider, ProviderError, Reply, Request


class Context(Protocol):
    async def next_request(self) -> Request:
        """Bring the window up to date and under its line, and return what to send."""

    async def recover(self, error: ProviderError) -> bool:
        """Mend what the provider rejected. False if that cannot be done."""

    def record(self, reply: Reply) -> Sequence[ToolCall]:
        """Keep the reply, and return the calls that are to run."""

    async def goes_on(self, reply: Reply) -> bool:
        """Whether a reply without calls needs another request."""


class CallRunner(Protocol):
    async def run(self, calls: Sequence[ToolCall]) -> None:
        """Give each call exactly one result, also when cancelled."""


async def run_turn(
    context: Context, provider: Provider, executor: CallRunner, on_delta: Callable[[Delta], None]
) -> None:
    while True:
        request = await context.next_request()
        try:
            reply = await provider.complete(request, on_delta)
        except ProviderError as error:
            if await context.recover(error):
                continue
            raise
        if calls := context.record(reply):
            await executor.run(calls)
        elif not await context.goes_on(reply):
            return
