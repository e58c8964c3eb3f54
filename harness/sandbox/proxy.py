"""The HTTP proxy through which a sandboxed command reaches other hosts. It never looks inside TLS."""

import asyncio
import base64
import ipaddress
import re
import socket
from collections.abc import Awaitable, Callable
from typing import Protocol
from urllib.parse import SplitResult, unquote, urlsplit

from harness.sandbox.relay import connected, family_of

CONNECT_S = 20  # then the next of the host's addresses is tried
HEAD_BYTES = 65_536

_HOST = re.compile(r"[\w.-]{1,253}|[\da-f:.]+", re.ASCII)
_FOR_THIS_HOP = re.compile(rb"(?:proxy-[\w-]+|connection|keep-alive|host):", re.IGNORECASE)
# Maven 3.9 and 4 ignore the properties for a proxy without these.
_MAVEN_OBEYS = "-Daether.connector.http.useSystemProperties=true -Daether.transport.apache.useSystemProperties=true"
_LOOPBACK = "localhost,.localhost,127.0.0.1,0.0.0.0,::1"


class Permit(Protocol):
    def __call__(self, host: str, port: int, *, private: bool) -> Awaitable[str]:
        """Why not, or nothing."""


class Refused(Exception):
    def __init__(self, status: str, why: str) -> None:
        self.status, self.why = status, why


def proxy_variables(port: int, env: dict[str, str]) -> dict[str, str]:
    """Loopback is left out: it is the sandbox's own."""
    url = f"http://127.0.0.1:{port}"
    names = ("http_proxy", "https_proxy", "all_proxy")
    java = " ".join(f"-D{scheme}.proxyHost=127.0.0.1 -D{scheme}.proxyPort={port}" for scheme in ("http", "https"))
    return {
        **dict.fromkeys((*names, *map(str.upper, names), "npm_config_proxy", "npm_config_https_proxy"), url),
        **dict.fromkeys(("YARN_HTTP_PROXY", "YARN_HTTPS_PROXY", "CARGO_HTTP_PROXY"), url),
        **dict.fromkeys(("no_proxy", "NO_PROXY", "npm_config_noproxy"), _LOOPBACK),
        "GRADLE_OPTS": f"{env.get('GRADLE_OPTS', '')} {java}".strip(),
        "MAVEN_OPTS": f"{env.get('MAVEN_OPTS', '')} {java} {_MAVEN_OBEYS}".strip(),
    }


def is_private(host: str) -> bool:
    try:
        parsed = ipaddress.ip_address(host)
    except ValueError:
        return False
    return not (getattr(parsed, "ipv4_mapped", None) or parsed).is_global


class Proxy:
    """For one command."""

    def __init__(
        self,
        permit: Permit,
        report: Callable[[str], None],
        sign: Callable[[socket.socket, bytes], Awaitable[None]],
        reach_own: Callable[[str, int], Awaitable[socket.socket | None]],
    ) -> None:
        """`reach_own` connects to a server inside the sandbox, for a client that ignores $no_proxy."""
        self._permit, self._report, self._sign, self._reach_own = permit, report, sign, reach_own

    async def connect(self, client: socket.socket) -> socket.socket | None:
        loop = asyncio.get_running_loop()
        head, rest = await _read_head(client)
        if head == b"SIGN":
            await self._sign(client, rest)
            return None
        try:
            return await self._open(client, head, rest)
        except Refused as refused:
            self._report(refused.why)
            body = f"Sandbox: {refused.why}\n".encode()
            start = f"HTTP/1.1 {refused.status}\r\nContent-Length: {len(body)}\r\nConnection: close\r\n\r\n"
            await loop.sock_sendall(client, start.encode() + body)
            return None

    async def _open(self, client: socket.socket, head: bytes, rest: bytes) -> socket.socket:
        loop = asyncio.get_running_loop()
        line, *headers = head.split(b"\r\n")
        method, url, host, port = _target(line)
        tunnel = method == "CONNECT"
        server, upstream = await self._reach_own(host, port), None
        if server is None:
            addresses = await self._permitted(host, port)
            if upstream := _users_proxy("https" if tunnel else "http", host, port):
                addresses = await _resolve(upstream.hostname or "")
            name = f"the user's proxy, {upstream.hostname}," if upstream else f"{host}:{port}"
            server = await _dial(addresses, (upstream.port or 80) if upstream else port, name)
        try:
            if tunnel and not upstream:
                await loop.sock_sendall(client, b"HTTP/1.1 200 Connected\r\n\r\n")
            else:
                rest = _onward_head(method, url, headers, upstream) + rest
            await loop.sock_sendall(server, rest)
        except BaseException:
            server.close()
            raise
        return server

    async def _permitted(self, host: str, port: int) -> list[str]:
        """The name is looked up only once it is allowed, since a look-up can carry data out too."""
        if why := await self._permit(host, port, private=is_private(host) or host == "localhost"):
            raise Refused("403 Forbidden", why)
        usable, why = [], ""
        for found in await _resolve(host):
            refusal = await self._permit(found, port, private=True) if is_private(found) else ""
            why = why or (refusal and f"{host} leads to a private address. {refusal}")
            usable += [] if refusal else [found]
            if is_private(found):
                break  # one question is enough
        if why and not usable:
            raise Refused("403 Forbidden", why)
        return usable


async def _read_head(client: socket.socket) -> tuple[bytes, bytes]:
    data = b""
    while b"\r\n\r\n" not in data:
        more = await asyncio.get_running_loop().sock_recv(client, HEAD_BYTES)
        if not more or len(data) > HEAD_BYTES:
            raise ConnectionError
        data += more
    head, _, rest = data.partition(b"\r\n\r\n")
    return head, rest


def _target(line: bytes) -> tuple[str, SplitResult, str, int]:
    try:
        method, target, _ = line.decode("ascii").split(" ")
        url = urlsplit(f"//{target}" if method == "CONNECT" else target)
        host, port = (url.hostname or "").rstrip("."), url.port or 80
        host.encode("idna")
        if not _HOST.fullmatch(host) or url.scheme != ("" if method == "CONNECT" else "http"):
            raise ValueError(host)
    except ValueError:
        raise Refused("400 Bad Request", "the proxy takes only CONNECT and http:// requests.") from None
    return method, url, host, port


def _onward_head(method: str, url: SplitResult, headers: list[bytes], upstream: SplitResult | None) -> bytes:
    """A connection serves one request, since the next one might be for another host."""
    authority = url.netloc.rpartition("@")[2]
    path = (url.path or "/") + (f"?{url.query}" if url.query else "")
    target = authority if method == "CONNECT" else f"http://{authority}{path}" if upstream else path
    lines = [
        f"{method} {target} HTTP/1.1",
        f"Host: {authority}",
        *(["Connection: close"] if method != "CONNECT" else []),
    ]
    if upstream and upstream.username:
        login = f"{unquote(upstream.username)}:{unquote(upstream.password or '')}"
        lines.append(f"Proxy-Authorization: Basic {base64.b64encode(login.encode()).decode()}")
    kept = [header for header in headers if not _FOR_THIS_HOP.match(header)]
    return b"\r\n".join([*map(str.encode, lines), *kept, b"", b""])


def _users_proxy(scheme: str, host: str, port: int) -> SplitResult | None:
    from urllib.request import getproxies, proxy_bypass

    proxies = getproxies()
    if not (given := proxies.get(scheme) or proxies.get("all")) or proxy_bypass(f"{host}:{port}"):
        return None
    url = urlsplit(given if "://" in given else f"http://{given}")
    if url.scheme != "http":
        raise Refused("502 Bad Gateway", f"the user's proxy is {url.scheme}://, and only an http:// one can be used.")
    return url


async def _resolve(host: str) -> list[str]:
    """Nothing for an unknown name, which the user's own proxy may still know."""
    try:
        found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    except OSError:
        return []
    return sorted({str(each[4][0]) for each in found}, key=lambda each: ":" in each)


async def _dial(addresses: list[str], port: int, name: str) -> socket.socket:
    why = "its name is not known"
    for each in addresses:
        try:
            return await asyncio.wait_for(connected(socket.socket(family_of(each)), each, port), CONNECT_S)
        except OSError as error:
            why = "it refused" if isinstance(error, ConnectionRefusedError) else error.strerror or "it did not answer"
    raise Refused("502 Bad Gateway", f"{name} is allowed but could not be reached: {why}.")
