"""One WebSocket to OpenAI's Responses API. The server keeps its latest reply for as long as the socket is open."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import msgspec

from agent.messages import Json
from agent.provider import ProviderError
from agent.providers.errors import classify
from agent.providers.sdk import Client
from agent.providers.sse import parse
from agent.text import one_line

_LIFETIME_S = 45 * 60  # OpenAI ends one after an hour, even in the middle of a reply
_SIGN_OF_LIFE_S = 5  # after a laptop's sleep or a change of network, a socket can be dead and still look open


class SocketFailed(ProviderError):
    """The fault may be the socket's alone, so HTTP may still work."""


class Socket:
    """Making one starts to open it."""

    def __init__(self, client: Client, headers: dict[str, str]) -> None:
        self._client, self._ends_at = client, time.time() + _LIFETIME_S
        self._opening = asyncio.ensure_future(client.open_socket(headers))
        self._opening.add_done_callback(lambda task: task.cancelled() or task.exception())  # `send` reports it
        self._giving_up: asyncio.TimerHandle | None = None

    @property
    def worn_out(self) -> bool:
        return time.time() > self._ends_at

    async def send(self, body: Json) -> None:
        """Then receive up to the terminal event, or else close the socket."""
        fields = {name: value for name, value in body.items() if name != "stream"}
        with self._failures():
            await self._expect_life(connection := await self._opening)
            await connection.send_raw(msgspec.json.encode({"type": "response.create"} | fields).decode())

    async def receive(self) -> object:
        with self._failures():
            event: Any = parse(await self._opening.result().recv_bytes())
        name = str(event.get("type")) if isinstance(event, dict) else ""
        if name.startswith("response."):  # any other event may have been waiting here since the last reply
            self._is_alive()
        if name == "error" and type(event.get("status")) is int:
            raise classify(event["status"], event, _headers_in(event))
        return event

    async def close(self) -> None:
        self._opening.cancel()
        (opened,) = await asyncio.gather(self._opening, return_exceptions=True)
        if not isinstance(opened, BaseException):
            await opened.close()

    async def _expect_life(self, connection: Any) -> None:
        """The ping travels just ahead of the request, so it costs no round trip, and no upload holds it up."""
        websocket = connection._connection  # the SDK has no ping of its own
        pong = await websocket.ping()
        self._giving_up = asyncio.get_running_loop().call_later(_SIGN_OF_LIFE_S, websocket.transport.abort)
        pong.add_done_callback(lambda _: self._is_alive())

    def _is_alive(self) -> None:
        if self._giving_up:
            self._giving_up.cancel()

    @contextmanager
    def _failures(self) -> Iterator[None]:
        try:
            yield
        except ProviderError:
            raise
        except Exception as error:  # the SDK, websockets, TLS and a proxy each have errors of their own
            said = one_line(str(error) or type(error).__name__, 160)
            raise SocketFailed("transient", f"The connection to {self._client.host} broke ({said})") from None


def _headers_in(event: Any) -> dict[str, str]:
    """Those that HTTP would have sent with the error, such as `retry-after`."""
    headers = (isinstance(event.get("error"), dict) and event["error"].get("headers")) or event.get("headers")
    return {name.lower(): str(value) for name, value in headers.items()} if isinstance(headers, dict) else {}
