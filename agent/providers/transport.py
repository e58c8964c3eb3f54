"""One request and its reply, over an official SDK. Retries are the harness's business."""

import asyncio
import gzip
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

import msgspec

from agent.events import Delta
from agent.messages import Json
from agent.model import Dialect
from agent.provider import ProviderError, Reply, Request
from agent.providers import chat, messages, responses
from agent.providers.decoding import Decoder
from agent.providers.errors import classify
from agent.providers.sdk import Address, Client, in_background, result_of
from agent.providers.services import FLEX_WAIT_S
from agent.providers.shortcuts import THREADS_BETA, Shortcuts, Way
from agent.providers.sse import EventReader, parse
from agent.providers.websocket import Socket
from agent.text import one_line

if TYPE_CHECKING:
    import httpx2

PROTOCOLS: dict[Dialect, tuple[str, Callable[[Request], Json], type[Decoder]]] = {
    "messages": (messages.PATH, messages.encode, messages.MessagesDecoder),
    "responses": (responses.PATH, responses.encode, responses.ResponsesDecoder),
    "chat": (chat.PATH, chat.encode, chat.ChatDecoder),
}
_PURPOSE = "x-plimsoll-purpose"
_GZIP_LEVEL = 4  # real sessions shrink 4.8 times; higher levels take as long as they save at 20 Mbit/s
_LINGER_S = 2  # after the terminal event only usage and the end of the body are due
_SHORTEST_KEY = 8  # a shorter one is a placeholder such as `x`, and masking it would garble the message


class Transport:
    """Making one starts the SDK's import, and contacts nothing."""

    def __init__(self, address: Address, *, first_token_s: float, idle_s: float) -> None:
        self.address = address
        self._first_token_s, self._idle_s = first_token_s, idle_s
        self._client = in_background(lambda: Client(address))
        self._shortcuts = Shortcuts(address, lambda: Socket(self._client.result(), {_PURPOSE: "step"}))
        self._connecting: asyncio.Task[None] | None = None

    def connect(self, dialect: Dialect) -> None:
        """Start to open the connection that the first step will use. What goes wrong is for that step to report."""

        async def connect() -> None:
            with suppress(ProviderError):
                client = await result_of(self._client)
                if not self._shortcuts.open_spare(dialect):
                    await client.open_connection()

        if not self._connecting or self._connecting.done():  # a session after /new needs a socket of its own
            self._connecting = asyncio.create_task(connect())

    async def complete(self, request: Request, on_delta: Callable[[Delta], None]) -> Reply:
        """A shortcut that is turned down gives way to a longer one. Once a reply has begun, nothing is sent again."""
        _, encode, decoder_type = PROTOCOLS[request.model.dialect]
        body, client = encode(request), await result_of(self._client)
        failed: list[Way] = []
        try:
            for way in self._shortcuts.ways(request, body):
                decoder = decoder_type(request)
                try:
                    reply = await self._exchange(client, way, decoder, on_delta)
                except BaseException as error:
                    self._shortcuts.abandon(way)
                    if not isinstance(error, ProviderError):
                        raise
                    if way.is_suspect(error) or not way.continues:  # an increment's retry goes whole anyway
                        failed.append(way)
                    if decoder.began or not way.is_suspect(error):
                        raise
                else:
                    self._shortcuts.answered(way, request, body, reply, decoder.is_verbatim(reply))
                    return reply
        finally:
            self._shortcuts.blame(failed)
        raise AssertionError("the last way is no shortcut, so its error is raised")

    async def ask(self, url: str, body: Json | None = None, *, wait_s: float) -> object:
        """A small JSON exchange with the same server, for discovery."""
        client = await result_of(self._client)
        with self._failures(client):
            try:
                async with asyncio.timeout(wait_s):
                    response = await (client.post(url, msgspec.json.encode(body), {}) if body else client.get(url))
                    return _json_or_text(await response.aread())
            except TimeoutError:
                raise ProviderError("transient", f"{client.host} gave no answer in {wait_s:g} s") from None

    async def close(self) -> None:
        if self._connecting:
            self._connecting.cancel()
        await self._shortcuts.close()
        if self._client.done() and not self._client.exception():
            await self._client.result().close()

    async def _exchange(self, client: Client, way: Way, decoder: Decoder, on_delta: Callable[[Delta], None]) -> Reply:
        headers: Mapping[str, str] = {}
        now = asyncio.get_running_loop().time

        def take(events: Iterable[object], whole: bool = False) -> None:
            for event in events:
                for delta in decoder.feed_whole(event) if whole else decoder.feed(event):
                    on_delta(delta)
                decoder.refuse_repetition()
            if decoder.ended or decoder.generating:
                deadline.reschedule(now() + (_LINGER_S if decoder.ended else self._silence_s(decoder)))

        with self._failures(client):
            try:
                async with asyncio.timeout(self._first_token_s) as deadline:
                    if way.socket:
                        await way.socket.send(way.body)
                        while not decoder.ended:
                            take([await way.socket.receive()])
                    else:
                        response = await _post(client, way, decoder.request)
                        headers = response.headers
                        try:
                            await _read(client, response, take)
                        finally:
                            with suppress(OSError):
                                await response.aclose()
            except TimeoutError:
                if not decoder.ended:
                    raise self._stalled(decoder) from None
            except client.connection_errors:
                if not decoder.ended:
                    raise
            return _with_gateway_news(decoder.reply(), headers)

    def _silence_s(self, decoder: Decoder) -> float:
        return max(self._idle_s, FLEX_WAIT_S) if decoder.request.model.service == "flex" else self._idle_s

    def _stalled(self, decoder: Decoder) -> ProviderError:
        if decoder.generating:
            return ProviderError("transient", f"The reply stalled for {self._silence_s(decoder):g} s (timeouts.idle_s)")
        return ProviderError("transient", f"No reply began in {self._first_token_s:g} s (timeouts.first_token_s)")

    @contextmanager
    def _failures(self, client: Client) -> Iterator[None]:
        """Whatever goes wrong leaves as a ProviderError, without the key and without a cause that may hold it."""
        try:
            yield
            return
        except ProviderError as error:
            failure = error
        except client.status_errors as error:
            body = _json_or_text(_masked(error.response.text, client.key).encode())
            failure = classify(error.status_code, body, error.response.headers)
            if proxy := error.response.extensions.get("proxy"):
                failure.args = (f"{failure}. This came from or through {proxy}; no_proxy exempts a host",)
        except client.connection_errors as error:
            cause = error.__cause__ if isinstance(error.__cause__, client.connect_errors) else None
            said = one_line(str(error.__cause__ or error) or type(error.__cause__ or error).__name__, 160)
            if cause:
                advice = "check the address, and that the server is running"
                if "certificate" in said.lower():
                    advice = "its certificate is not trusted, so name your company's authority in SSL_CERT_FILE"
                elif isinstance(cause, client.proxy_error):
                    advice = "check the proxy, or exempt the host in no_proxy"
                failure = ProviderError("unreachable", f"Cannot reach {client.host}; {advice} ({said})")
            else:
                failure = ProviderError("transient", f"The connection to {client.host} broke ({said})")
        said = _masked(str(failure), client.key)
        told = (text for sign, text in self.address.advice.items() if sign in f"kind={failure.kind} {said}")
        failure.args = (f"{said}. {advised}" if (advised := next(told, "")) else said,)
        raise failure from None


async def _post(client: Client, way: Way, request: Request) -> "httpx2.Response":
    content = msgspec.json.encode(way.body)
    headers: dict[str, str] = {_PURPOSE: "aside" if request.purpose == "refresh" else request.purpose}
    if betas := messages.betas(request) + [THREADS_BETA] * way.kept:
        headers["anthropic-beta"] = ",".join(filter(None, [client.users_betas, *betas]))
    if way.compressed:
        content = await asyncio.to_thread(gzip.compress, content, _GZIP_LEVEL)
        headers["Content-Encoding"] = "gzip"
    if request.model.local:  # llama.cpp hangs up just after a stream, under a quick next request
        headers["Connection"] = "close"
    return await client.post(PROTOCOLS[request.model.dialect][0], content, headers)


async def _read(client: Client, response: "httpx2.Response", take: Callable[..., None]) -> None:
    media = response.headers.get("content-type", "")
    if media.startswith("text/html"):
        raise ProviderError("invalid", f"{response.url.host} answered with a web page; check the base URL")
    if media.startswith("application/json"):
        take([parse(await response.aread())], whole=True)
        return
    reader = EventReader()
    async for chunk in client.chunks(response):  # to its end, so that the connection can be used again
        take(reader.feed(chunk))
    take(reader.feed(b""))


def _masked(text: str, key: str | None) -> str:
    return text.replace(key, "[key]") if key and len(key) >= _SHORTEST_KEY else text


def _json_or_text(body: bytes) -> object:
    try:
        return parse(body)
    except ProviderError:
        return body.decode(errors="replace")


def _with_gateway_news(reply: Reply, headers: Mapping[str, str]) -> Reply:
    """LiteLLM tells of its fallbacks and its price in headers. Its price for a stream is not yet known there."""
    if headers.get("x-litellm-attempted-fallbacks", "0") != "0":
        served = one_line(headers.get("x-litellm-model-group", "")) or reply.served
        reply = msgspec.structs.replace(reply, served=served, gateway_fallback=True)
    if reply.usage and (stated := headers.get("x-litellm-response-cost")):
        with suppress(ValueError):
            if float(stated) > 0:
                reply = msgspec.structs.replace(reply, usage=msgspec.structs.replace(reply.usage, billed=float(stated)))
    return reply
