"""An official SDK's client for one address, built off the main thread because its import takes seconds."""

import asyncio
import contextlib
import functools
import importlib
import os
import ssl
import sys
import threading
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeVar

from agent.model import Dialect
from agent.provider import ProviderError
from agent.providers.routes import Route
from agent.text import one_line

if TYPE_CHECKING:
    import httpx2

T = TypeVar("T")

_CONNECT_S = 10  # enough for a slow handshake; the waits for a reply are the transport's
_UPGRADE_S = 5  # for a WebSocket's handshake. Some company networks never answer one, and HTTP is then used
_GOODBYE_S = 0.2  # for the server's answer to our closing a WebSocket, which may hold up the exit
_SAID = 320  # characters of a library's complaint, which names the variable to set near its end
_HEAD_START_S = 0.3  # for a first request that is already waiting
_one_import = threading.Lock()


@dataclass(frozen=True)
class Address:
    route: Route
    base_url: str  # empty where a cloud's client works it out
    key: Callable[[], str | None]  # called on the loader thread, since a keyring can be slow
    vendor_headers: bool = False  # whether the SDK's header variables are meant for this address
    headers: Mapping[str, str] = field(default_factory=dict)
    increments: Dialect | None = None  # the protocol in which a step may send only what is new
    gzip: bool = False  # it takes a compressed body
    # For a key that expires. Called before each request, and once more with the key if that is refused.
    fresh_key: Callable[[str | None], Awaitable[str]] | None = None
    advice: Mapping[str, str] = field(default_factory=dict)  # by words in an error's message, or by `kind=KIND`


class StatusError(Exception):
    """In place of the SDK's own, to make which it loads 400 more modules. We read the response ourselves."""

    def __init__(self, message: str, *, body: object, response: "httpx2.Response") -> None:
        super().__init__(message)
        self.response, self.status_code = response, response.status_code


def in_background(work: Callable[[], T]) -> Future[T]:
    """Run on a thread that does not hold up the program's exit. Cancelling a waiter leaves the work running."""
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, name="plimsoll-loader", daemon=True).start()
    return future


async def result_of(future: Future[T]) -> T:
    return future.result() if future.done() else await asyncio.wrap_future(future)


class Client:
    """Building one imports the SDK, so do it with `in_background`. The SDKs are untyped here: either may be absent."""

    def __init__(self, address: Address) -> None:
        self._address, self.key = address, address.key()
        if self.key and not (self.key.isascii() and self.key.isprintable()):
            raise ProviderError("auth", "The key holds a character that no key has; copy it again")
        with _one_import:
            self._build(address)

    def _build(self, address: Address) -> None:
        import anyio
        import httpx2

        from agent.network import ProxyChooser

        route = address.route
        sdk: Any = _import_lazily(route.vendor)
        self.status_errors: tuple[type[Any], ...] = (StatusError, sdk.APIStatusError)
        self.connection_errors: tuple[type[Exception], ...] = (sdk.APIConnectionError, httpx2.HTTPError, ssl.SSLError)
        self.connect_errors = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError)
        self.proxy_error, self._damaged, self._response = httpx2.ProxyError, httpx2.DecodingError, httpx2.Response
        arguments, self._network = route.arguments(address.base_url, self.key), ProxyChooser()
        self._http = sdk.DefaultAsyncHttpxClient(transport=self._network)
        try:
            self._sdk = getattr(sdk, route.client)(
                **arguments,
                max_retries=0,
                timeout=httpx2.Timeout(None, connect=_CONNECT_S),
                http_client=self._http,
            )
        except Exception as error:  # each cloud's library has errors of its own
            raise ProviderError(
                "invalid", f"The endpoint is not set up right ({one_line(str(error), _SAID)})"
            ) from error
        self._sdk._make_status_error = StatusError
        self.host: str = self._sdk.base_url.netloc.decode()
        unwanted = [] if self.key or route.finds_credentials else ["Authorization"]
        lines = (
            line.partition(":") for line in os.environ.get(f"{route.vendor.upper()}_CUSTOM_HEADERS", "").split("\n")
        )
        custom = {name.strip().lower(): value.strip() for name, colon, value in lines if colon}
        self.users_betas = custom.get("anthropic-beta", "") if address.vendor_headers else ""
        if not address.vendor_headers:
            unwanted += [name for name in custom if name != "anthropic-version"]  # no request may go without
            unwanted += ["OpenAI-Organization", "OpenAI-Project"]
        self._omitted = dict.fromkeys(map(str.lower, unwanted), sdk.omit)
        anyio.run(anyio.sleep, 0)  # loads the async backend here and not in the first request
        if address.increments == "responses":  # and so for these
            importlib.import_module("websockets.asyncio.client")
            self._responses = self._sdk.responses
        _rehearse_soon(sdk)

    async def open_connection(self) -> None:
        """For the next request to use. The pool opens one only for a request, so this makes one with no key or text."""
        with contextlib.suppress(*self.connection_errors):
            await self._http.head(self._sdk.base_url.join("/"), timeout=_CONNECT_S, follow_redirects=False)

    async def open_socket(self, headers: dict[str, str]) -> Any:
        if self._address.fresh_key:
            self.key = await self._address.fresh_key(None)
        options = {
            "compression": "deflate",
            "open_timeout": _UPGRADE_S,
            "close_timeout": _GOODBYE_S,
            "ping_timeout": None,  # a server may answer no ping while the model thinks, and that reply is paid for
        }
        return await self._responses.connect(
            extra_headers=self._headers(self.key) | headers,
            websocket_connection_options=options | self._network.socket_options(self._sdk.base_url),
        ).enter()

    async def post(self, path: str, body: bytes, headers: dict[str, str]) -> "httpx2.Response":
        """Returns once the headers are in. The caller reads and closes the response."""
        return await self._send(self._sdk.post, path, headers, stream=True, **self._address.route.payload(body))

    async def chunks(self, response: "httpx2.Response") -> AsyncIterator[bytes]:
        """The body. A cloud's client unwraps its own framing here, and has no one error for damage to that."""
        try:
            async for chunk in response.aiter_bytes():
                yield chunk
        except self.connection_errors:
            raise
        except Exception as error:
            raise self._damaged("the stream is damaged") from error

    async def get(self, path: str) -> "httpx2.Response":
        return await self._send(self._sdk.get, path, {})

    async def close(self) -> None:
        await self._sdk.close()

    async def _send(self, method: Any, path: str, headers: dict[str, str], **more: Any) -> "httpx2.Response":
        refused = None
        while True:
            if self._address.fresh_key:
                self.key = await self._address.fresh_key(refused)
            key = self.key
            options = {"headers": self._headers(key) | headers}
            try:
                response: httpx2.Response = await method(path, cast_to=self._response, options=options, **more)
                return response
            except self.status_errors as error:
                if error.status_code != 401 or refused or not self._address.fresh_key:
                    raise
                refused = key
            except self.connection_errors:
                raise
            except Exception as error:  # a cloud's library, as it looks for credentials
                if key or not self._address.route.finds_credentials:
                    raise
                raise ProviderError("auth", f"No credentials worked ({one_line(str(error), _SAID)})") from None

    def _headers(self, key: str | None) -> dict[str, object]:
        address = self._address
        # The client sends the key by itself, unless a header variable, which may be meant to, takes its place.
        own = {**address.headers, **(address.route.auth(key) if key and not address.vendor_headers else {})}
        return self._omitted | {name.lower(): value for name, value in own.items()}


def _import_lazily(vendor: str) -> Any:
    """From Python 3.15 an SDK loads only the parts that are used, in a quarter of the time.

    Only the SDKs' own imports are put off. Ours stay eager, so a missing package still fails at once.
    """
    if sys.version_info >= (3, 15):
        sys.set_lazy_imports_filter(lambda importer, *_: (importer or "").partition(".")[0] in ("anthropic", "openai"))
        sys.set_lazy_imports("all")
    return importlib.import_module(vendor)


@functools.cache
def _rehearse_soon(sdk: Any) -> Future[None]:
    """Play one reply and one error through the SDK, so that its lazy imports never run in the middle of a step."""
    import httpx2

    async def rehearse() -> None:
        stand_in = httpx2.MockTransport(lambda request: httpx2.Response(int(request.content), json={}))
        kind = sdk.AsyncAnthropic if sdk.__name__ == "anthropic" else sdk.AsyncOpenAI
        async with kind(api_key="none", http_client=httpx2.AsyncClient(transport=stand_in)) as client:
            client._make_status_error = StatusError
            for status in (b"200", b"400"):
                with contextlib.suppress(StatusError):
                    await client.post("/", content=status, cast_to=httpx2.Response, stream=True)

    def later() -> None:
        time.sleep(_HEAD_START_S)
        asyncio.run(rehearse())

    return in_background(later)
