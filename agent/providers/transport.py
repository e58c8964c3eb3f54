"""One request and its reply, over an official SDK. Retries are the harness's business."""

import asyncio
import hashlib
from collections.abc import Callable, Iterator, Mapping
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
from agent.providers.sse import EventReader, parse
from agent.text import one_line

if TYPE_CHECKING:
    import httpx2

PROTOCOLS: dict[Dialect, tuple[str, Callable[[Request], bytes], type[Decoder]]] = {
    "messages": (messages.PATH, messages.encode, messages.MessagesDecoder),
    "responses": (responses.PATH, responses.encode, responses.ResponsesDecoder),
    "chat": (chat.PATH, chat.encode, chat.ChatDecoder),
}
_LINGER_S = 2  # after the terminal event only usage and the end of the body are due
_SHORTEST_KEY = 8  # a shorter one is a placeholder such as `x`, and masking it would garble the message


class Transport:
    """Making one starts the SDK's import and contacts nothing."""

    def __init__(self, address: Address, *, first_token_s: float, idle_s: float) -> None:
        self.address = address
        self._first_token_s, self._idle_s = first_token_s, idle_s
        self._client = in_background(lambda: Client(address))

    async def complete(self, request: Request, on_delta: Callable[[Delta], None]) -> Reply:
        path, encode, decoder_type = PROTOCOLS[request.model.dialect]
        body, decoder = encode(request), decoder_type(request)
        headers: dict[str, str] = {"x-plimsoll-purpose": "aside" if request.purpose == "refresh" else request.purpose}
        headers |= messages.beta_headers(request)
        if request.model.local:  # llama.cpp hangs up just after a stream, under a quick next request
            headers["Connection"] = "close"
        for name in self.address.session_headers:  # one id for all requests that share a prefix, after a resume too
            headers[name] = hashlib.sha256(repr(request.system).encode()).hexdigest()[:32]
        client = await result_of(self._client)
        with self._failures(client):
            try:
                async with asyncio.timeout(self._first_token_s) as deadline:
                    response = await client.post(path, body, headers)
                    try:
                        await self._read(client, response, decoder, deadline, on_delta)
                    finally:
                        with suppress(OSError):
                            await response.aclose()
            except TimeoutError:
                if not decoder.ended:
                    raise self._stalled(decoder) from None
            except client.connection_errors:
                if not decoder.ended:
                    raise
            return _with_gateway_news(decoder.reply(), response.headers)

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
        if self._client.done() and not self._client.exception():
            await self._client.result().close()

    async def _read(
        self,
        client: Client,
        response: "httpx2.Response",
        decoder: Decoder,
        deadline: asyncio.Timeout,
        on_delta: Callable[[Delta], None],
    ) -> None:
        media = response.headers.get("content-type", "")
        if media.startswith("text/html"):
            raise ProviderError("invalid", f"{response.url.host} answered with a web page; check the base URL")
        if media.startswith("application/json"):
            for delta in decoder.feed_whole(parse(await response.aread())):
                on_delta(delta)
            decoder.refuse_repetition()
            return
        reader, now = EventReader(), asyncio.get_running_loop().time

        def take(chunk: bytes) -> None:
            for event in reader.feed(chunk):
                for delta in decoder.feed(event):
                    on_delta(delta)
                decoder.refuse_repetition()

        async for chunk in client.chunks(response):  # to its end, so that the connection can be used again
            take(chunk)
            if decoder.ended or decoder.generating:
                deadline.reschedule(now() + (_LINGER_S if decoder.ended else self._silence_s(decoder)))
        take(b"")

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
        except client.status_error as error:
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
