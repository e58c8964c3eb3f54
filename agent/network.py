"""The proxy variables, read one way for every request that Plimsoll makes. Importing this loads httpx2."""

import ipaddress
import os
import socket
import ssl
import time
import urllib.request
from contextlib import suppress
from typing import Any

import httpx2

_AUTHORITIES = ("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS")
_KEEP_ALIVE_S = 120  # the default of 5 s would cost a new handshake after most commands
# A router forgets a connection that is silent for minutes, as one is while a server reads a long prompt.
_PROBES = [(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)] + [
    (socket.IPPROTO_TCP, getattr(socket, name), 60)
    for name in ("TCP_KEEPIDLE", "TCP_KEEPALIVE")
    if hasattr(socket, name)
]


class ProxyChooser(httpx2.AsyncBaseTransport):
    """Chooses for each address, where httpx2 sets up every proxy at once and sends loopback through them too."""

    def __init__(self) -> None:
        self._tls = _tls_context()
        self._proxies = urllib.request.getproxies()
        self._pools: dict[str | None, httpx2.AsyncHTTPTransport] = {}
        self._asleep_s = _asleep_s()

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        before, self._asleep_s = self._asleep_s, _asleep_s()
        if self._asleep_s - before > _KEEP_ALIVE_S:  # the pools would take their dead connections for fresh ones
            await self.aclose()
        scheme = self._proxy_for(request.url)
        try:
            response = await self._pool(scheme).handle_async_request(request)
        except (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError) as error:
            if scheme is None:
                raise
            raise httpx2.ProxyError(f"{self._named(scheme)} failed: {str(error) or 'no answer'}") from None
        if scheme and request.url.scheme == "http":  # with no tunnel, the answer may be the proxy's own
            response.extensions["proxy"] = self._named(scheme)
        return response

    def socket_options(self, url: httpx2.URL) -> dict[str, object]:
        """For websockets' `connect`, so that it takes the proxy and trusts the authorities that a request would."""
        scheme = self._proxy_for(url)
        proxy = _proxy_url(self._proxies[scheme]) if scheme else None
        secure = {"ssl": url.scheme == "https", "proxy_ssl": proxy and proxy.startswith("https:")}
        return {"proxy": proxy} | {name: self._tls for name, wanted in secure.items() if wanted}

    async def aclose(self) -> None:
        pools, self._pools = self._pools, {}
        for pool in pools.values():
            await pool.aclose()

    def _proxy_for(self, url: httpx2.URL) -> str | None:
        """`http`, `https` or `all`, as the variables are named. None for a direct connection."""
        scheme = next((name for name in (url.scheme, "all") if name in self._proxies), None)
        return None if scheme is None or _is_exempt(url, self._proxies.get("no", "")) else scheme

    def _pool(self, scheme: str | None) -> httpx2.AsyncHTTPTransport:
        if scheme not in self._pools:
            options: dict[str, Any] = {"limits": httpx2.Limits(keepalive_expiry=_KEEP_ALIVE_S)}
            try:
                options |= {"proxy": _proxy_url(self._proxies[scheme])} if scheme else {"socket_options": _PROBES}
                self._pools[scheme] = httpx2.AsyncHTTPTransport(self._tls, **options)
            except (ValueError, httpx2.InvalidURL):
                raise httpx2.ProxyError("it is not an http, https or socks5 address") from None
        return self._pools[scheme]

    def _named(self, scheme: str) -> str:
        return f"the proxy {self._proxies[scheme].rpartition('@')[2].rpartition('//')[2].rstrip('/')} ({scheme}_proxy)"


def _asleep_s() -> float:
    """It grows while the machine sleeps, since the monotonic clock then stands still."""
    return time.time() - time.monotonic()


def _tls_context() -> ssl.SSLContext:
    """It trusts what the system does, and what the usual variables name."""
    context = httpx2.create_ssl_context(trust_env=False)
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # a company's authority often lacks key usage, which curl accepts
    for path in filter(None, set(map(os.environ.get, _AUTHORITIES))):  # they often name one bundle
        with suppress(OSError):  # a stale variable must not cut off every other host
            context.load_verify_locations(*((None, path) if os.path.isdir(path) else (path, None)))
    return context


def _proxy_url(value: str) -> str:
    """People leave the scheme out, and GNOME writes `socks://`."""
    scheme, _, address = value.strip().rpartition("://")
    return f"{'socks5' if scheme == 'socks' else scheme or 'http'}://{address}"


def _is_exempt(url: httpx2.URL, no_proxy: str) -> bool:
    entries = no_proxy.lower().replace(",", " ").split()
    with suppress(ValueError):
        address = ipaddress.ip_address(url.host)
        if address.is_loopback or address.is_unspecified:
            return True
        for entry in entries:
            with suppress(ValueError):
                if address in ipaddress.ip_network(entry, strict=False):
                    return True
    suffixes = [entry[1:] for entry in entries if entry.startswith("*")]  # the standard library knows no `*.corp`
    return f".{url.host}".endswith((".localhost", *suffixes)) or bool(urllib.request.proxy_bypass(url.netloc.decode()))
