"""The browser's part in a sign-in: opening it, and getting its redirect on loopback or from a paste."""

import asyncio
import os
import subprocess
import sys
from collections.abc import Awaitable, Callable
from contextlib import closing, suppress
from typing import Any, Self
from urllib.parse import parse_qsl, urljoin

from agent.providers.sdk import in_background

Paste = Callable[[str], Awaitable[str]]  # asks for the address, given what was wrong with the last; it is cancelled

_BACK = "You can close this page and go back to Plimsoll."
_NOT_OURS = "That is not the address that this sign-in led to."


def has_desktop() -> bool:
    return sys.platform == "darwin" or any(map(os.environ.get, ("BROWSER", "DISPLAY", "WAYLAND_DISPLAY")))


def open_browser(url: str) -> None:
    """Only where there is a desktop: a text browser would take over the terminal."""
    if has_desktop() and url.startswith(("https://", "http://")):  # a server chose it, and other schemes start programs
        command, null = [sys.executable, "-I", "-m", "webbrowser", url], subprocess.DEVNULL
        in_background(lambda: subprocess.run(command, stdin=null, stdout=null, stderr=null, start_new_session=True))


def query_of(url: str) -> dict[str, str]:
    return dict(parse_qsl(url.partition("?")[2].partition("#")[0]))


class Redirect:
    """Listens while it is entered, on `port` if that is free."""

    def __init__(self, path: str, port: int) -> None:
        self._path, self._port = path, port
        self._state: str | None = None

    async def __aenter__(self) -> Self:
        self._answer: asyncio.Future[str] = asyncio.get_running_loop().create_future()
        try:
            self._server = await asyncio.start_server(self._serve, "127.0.0.1", self._port)
        except OSError:
            self._server = await asyncio.start_server(self._serve, "127.0.0.1", 0)
        self.uri = f"http://127.0.0.1:{self._server.sockets[0].getsockname()[1]}{self._path}"
        return self

    async def __aexit__(self, *error: object) -> None:
        self._server.close()

    async def answer(self, state: str, paste: Paste | None) -> str:
        """The address of the redirect that carries `state`. Any other, such as an old tab's, is turned away."""
        self._state = state
        if paste is None:
            return await self._answer
        pasting = asyncio.create_task(self._take_pasted(paste))
        try:
            either: list[asyncio.Future[Any]] = [pasting, self._answer]
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
            if not self._answer.done():
                await pasting  # it has failed
            return self._answer.result()
        finally:
            pasting.cancel()

    async def _take_pasted(self, paste: Paste) -> None:
        problem = ""
        while not self._take("".join((await paste(problem)).split())):  # a terminal may have wrapped it
            problem = _NOT_OURS

    def _take(self, url: str) -> bool:
        ours = self._state is not None and query_of(url).get("state") == self._state
        if ours and not self._answer.done():
            self._answer.set_result(urljoin(self.uri, url))
        return ours

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        # A browser opens spare connections, and one may still be waiting when the loop ends.
        with closing(writer), suppress(OSError, EOFError, asyncio.LimitOverrunError, asyncio.CancelledError):
            head = (await reader.readuntil(b"\r\n\r\n")).decode("latin-1")
            status, text = (
                ("200 OK", _BACK) if self._take(head.partition(" ")[2].partition(" ")[0]) else ("400 No", _NOT_OURS)
            )
            fields = f"Content-Type: text/plain\r\nContent-Length: {len(text)}\r\nConnection: close"
            writer.write(f"HTTP/1.1 {status}\r\n{fields}\r\n\r\n{text}".encode())
