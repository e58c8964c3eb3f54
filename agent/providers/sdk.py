"""An official SDK's client for one address, built off the main thread because its import takes seconds."""

import asyncio
import importlib
import os
import ssl
import threading
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from agent.provider import ProviderError

if TYPE_CHECKING:
    import httpx2

T = TypeVar("T")
Vendor = Literal["anthropic", "openai"]

_CONNECT_S = 10  # enough for a slow handshake; the waits for a reply are the transport's
_KEEP_ALIVE_S = 120  # the default of 5 s would cost a new handshake after most commands
_one_import = threading.Lock()


@dataclass(frozen=True)
class Address:
    vendor: Vendor
    base_url: str
    key: Callable[[], str | None]  # called on the loader thread, since a keyring can be slow
    vendor_headers: bool = False  # whether the SDK's header variables are meant for this address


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
        self.key = address.key()
        if self.key and not (self.key.isascii() and self.key.isprintable()):
            raise ProviderError("auth", "The key holds a character that no key has; copy it again")
        with _one_import:
            self._build(address)

    def _build(self, address: Address) -> None:
        import anyio
        import httpx2

        sdk: Any = importlib.import_module(address.vendor)
        self.status_error: type[Any] = sdk.APIStatusError
        self.connection_errors: tuple[type[Exception], ...] = (sdk.APIConnectionError, httpx2.HTTPError, ssl.SSLError)
        self.connect_errors = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError)
        self._response = httpx2.Response
        try:
            self._sdk = (sdk.AsyncAnthropic if address.vendor == "anthropic" else sdk.AsyncOpenAI)(
                api_key=self.key or "none",  # with no key at all, the SDK would look for its vendor's
                base_url=address.base_url,
                max_retries=0,
                timeout=httpx2.Timeout(None, connect=_CONNECT_S),
                http_client=sdk.DefaultAsyncHttpxClient(limits=httpx2.Limits(keepalive_expiry=_KEEP_ALIVE_S)),
            )
        except (ValueError, ImportError, OSError, httpx2.InvalidURL) as error:
            raise ProviderError("invalid", f"Check the base URL and the proxy variables ({error})") from error
        self._headers: dict[str, object] = {}
        if not address.vendor_headers:
            lines = os.environ.get(f"{address.vendor.upper()}_CUSTOM_HEADERS", "").split("\n")
            names = [line.partition(":")[0].strip() for line in lines if ":" in line]
            names = [name for name in names if name.lower() != "anthropic-version"]  # no request may go without
            self._headers = dict.fromkeys([*names, "OpenAI-Organization", "OpenAI-Project"], sdk.omit)
            self._headers["Authorization"] = f"Bearer {self.key}"
        if not self.key:
            self._headers["Authorization"] = sdk.omit
        anyio.run(anyio.sleep, 0)  # loads the async backend here and not in the first request

    async def post(self, path: str, content: bytes, headers: dict[str, str]) -> "httpx2.Response":
        """Returns once the headers are in. The caller reads and closes the response."""
        options = {"headers": self._headers | headers}
        response: httpx2.Response = await self._sdk.post(
            path, content=content, cast_to=self._response, stream=True, options=options
        )
        return response

    async def get(self, path: str) -> "httpx2.Response":
        options = {"headers": self._headers}
        response: httpx2.Response = await self._sdk.get(path, cast_to=self._response, options=options)
        return response

    async def close(self) -> None:
        await self._sdk.close()
