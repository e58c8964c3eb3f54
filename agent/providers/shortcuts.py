"""The ways to send a request, shortest first: only what is new, then compressed, then whole and plain."""

import asyncio
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from agent.messages import Json
from agent.model import Dialect
from agent.provider import ProviderError, Reply, Request
from agent.providers.increments import Held, can_be_continued, increment
from agent.providers.sdk import Address
from agent.providers.websocket import Socket, SocketFailed

THREADS_BETA = "message-threads-2026-08-12"
_MOST_HELD = 16  # conversations: enough for a session and its subagents, whose ends we are not told of
_REST_GROWTH = 4  # a shortcut that keeps failing is left out for 0, 3, 15, 63, ... requests
_NOT_THE_SHORTCUT = ("transient", "unreachable", "quota", "overflow", "refused")  # no reason to send again at once


@dataclass
class Backoff:
    """Counts requests and not seconds, so a network that is back gets its shortcut back."""

    failures: int = 0  # in a row
    rest: int = 0

    def allows(self) -> bool:
        self.rest -= 1
        return self.rest < 0

    def failed(self) -> None:
        if self.rest <= 0:  # requests that were already under way tell nothing new
            self.rest, self.failures = _REST_GROWTH**self.failures - 1, self.failures + 1


class Way(NamedTuple):
    body: Json
    compressed: bool = False
    kept: bool = False  # the server will hold the reply
    continues: Held | None = None
    socket: Socket | None = None

    @property
    def is_shortcut(self) -> bool:
        return self.compressed or self.kept

    def is_suspect(self, error: ProviderError) -> bool:
        """Whether a longer way might not have met this error."""
        return self.is_shortcut and (isinstance(error, SocketFailed) or error.kind not in _NOT_THE_SHORTCUT)


class Shortcuts:
    """For one endpoint. A conversation's state is taken out while its step is in flight, so a failure drops it."""

    def __init__(self, address: Address, new_socket: Callable[[], Socket]) -> None:
        self._address, self._new_socket = address, new_socket
        self._held: dict[int, tuple[Held | None, Socket | None]] = {}  # by conversation, the longest unused first
        self._spare: Socket | None = None
        self._closing: set[asyncio.Task[None]] = set()
        self._increments, self._compression = Backoff(), Backoff()

    def open_spare(self, dialect: Dialect) -> bool:
        """For the first step. False where steps go over HTTP."""
        if dialect == self._address.increments == "responses":
            self._spare = self._spare or self._new_socket()
            return True
        return False

    def ways(self, request: Request, body: Json) -> Iterator[Way]:
        """Ask for the next only when the one before was turned down."""
        compressed = self._address.gzip and self._compression.allows()
        if request.purpose == "step" and request.model.dialect == self._address.increments:
            held, socket = self._held.pop(request.conversation, (None, None))
            if not self._increments.allows():
                self._close(socket)
            elif request.model.dialect == "responses":
                yield from self._over_socket(request, body, held, socket)
            else:
                yield from _in_thread(request, body, held, compressed)
        if compressed:
            yield Way(body, compressed=True)
        yield Way(body)

    def answered(self, way: Way, request: Request, body: Json, reply: Reply, verbatim: bool) -> None:
        if way.compressed:
            self._compression.failures = 0
        if way.continues:
            self._increments.failures = 0
        if way.kept:
            held = Held(request, body, reply, way.continues.whole if way.continues else request)
            self._forget(request.conversation)
            self._held[request.conversation] = (
                held if verbatim and can_be_continued(request, reply) else None,
                way.socket,
            )
            if len(self._held) > _MOST_HELD:
                self._forget(next(iter(self._held)))

    def abandon(self, way: Way) -> None:
        """Its reply did not end, so more of that could still arrive on the socket."""
        self._close(way.socket)

    def blame(self, failed: list[Way]) -> None:
        """Once for a request. Any error counts, since a company's proxy may answer a shortcut with a 502 or a reset.

        So the retries soon go plain. If that fails too, the shortcuts were not the cause.
        """
        if not all(way.is_shortcut for way in failed):
            self._increments, self._compression = Backoff(), Backoff()
            return
        if any(way.kept for way in failed):
            self._increments.failed()
        if any(way.compressed and not way.kept for way in failed):
            self._compression.failed()

    async def close(self) -> None:
        self._close(self._spare)
        self._spare = None
        for conversation in list(self._held):
            self._forget(conversation)
        await asyncio.gather(*self._closing, return_exceptions=True)

    def _over_socket(self, request: Request, body: Json, held: Held | None, socket: Socket | None) -> Iterator[Way]:
        if socket is None:
            socket, self._spare = self._spare, None
        if socket is None or socket.worn_out:
            self._close(socket)
        elif held and (new := increment(held, request, body)):
            shorter = body | {"input": new, "previous_response_id": held.reply.response_id}
            yield Way(shorter, kept=True, continues=held, socket=socket)
        else:
            yield Way(body, kept=True, socket=socket)
            if held is None:  # a spare that has never worked, so another would do no better
                return
        yield Way(body, kept=True, socket=self._new_socket())

    def _forget(self, conversation: int) -> None:
        self._close(self._held.pop(conversation, (None, None))[1])

    def _close(self, socket: Socket | None) -> None:
        """Nobody waits for the server's goodbye."""
        if socket:
            self._closing.add(task := asyncio.create_task(socket.close()))
            task.add_done_callback(self._closing.discard)


def _in_thread(request: Request, body: Json, held: Held | None, compressed: bool) -> Iterator[Way]:
    if held and (new := increment(held, request, body)):
        rest = {name: value for name, value in body.items() if name not in ("system", "tools")}  # the thread has them
        thread = {"type": "continue", "previous_message_id": held.reply.response_id}
        yield Way(rest | {"messages": new, "thread": thread}, compressed, kept=True, continues=held)
    yield Way(body | {"thread": {"type": "create"}}, compressed, kept=True)
