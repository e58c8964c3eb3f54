"""Accepts connections, and copies bytes between two sockets."""

import asyncio
import functools
import socket
import threading
from collections.abc import Awaitable, Callable
from contextlib import suppress

from agent.tool import ToolError

_CHUNK_BYTES = 1 << 20


class Door:
    """A listening socket. `connect` gives the other end for each client, or None once it has answered by itself."""

    def __init__(self, listener: socket.socket, connect: Callable[[socket.socket], Awaitable[socket.socket | None]]):
        self._listener, self._connect = listener, connect
        self._loop = asyncio.get_running_loop()
        self._arriving: set[asyncio.Task[None]] = set()
        self.port: int = listener.getsockname()[1]
        listener.setblocking(False)
        listener.listen(socket.SOMAXCONN)
        self._loop.add_reader(listener, self._accept)

    def close(self) -> None:
        """Connections that are through go on."""
        if self._listener.fileno() >= 0:
            self._loop.remove_reader(self._listener)
            self._listener.close()
        for task in self._arriving:
            task.cancel()

    def _accept(self) -> None:
        with suppress(OSError):
            task = self._loop.create_task(self._serve(self._listener.accept()[0]))
            self._arriving.add(task)
            task.add_done_callback(self._arriving.discard)

    async def _serve(self, client: socket.socket) -> None:
        other = None
        try:
            client.setblocking(False)
            with suppress(OSError, ToolError):
                other = await self._connect(client)
        finally:
            if other is None:
                client.close()
        if other is not None:
            asyncio.run_coroutine_threadsafe(_relay(client, other), _copying_loop())


def bound(made: socket.socket, host: str, port: int) -> socket.socket:
    try:
        made.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        made.bind((host, port))
    except OSError:
        made.close()
        raise
    return made


async def connected(made: socket.socket, host: str, port: int) -> socket.socket:
    try:
        made.setblocking(False)
        await asyncio.get_running_loop().sock_connect(made, (host, port))
    except BaseException:
        made.close()
        raise
    return made


def family_of(host: str) -> socket.AddressFamily:
    return socket.AF_INET6 if ":" in host else socket.AF_INET


@functools.cache
def _copying_loop() -> asyncio.AbstractEventLoop:
    """One thread for every connection, so that a download neither waits for the screen nor holds it up."""
    loop = asyncio.SelectorEventLoop()
    threading.Thread(target=loop.run_forever, name="sandbox relay", daemon=True).start()
    return loop


async def _relay(one: socket.socket, other: socket.socket) -> None:
    with one, other:
        for each in (one, other):
            with suppress(OSError):
                each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        await asyncio.gather(_copy(one, other), _copy(other, one))


async def _copy(source: socket.socket, sink: socket.socket) -> None:
    loop = asyncio.get_running_loop()
    try:
        while data := await loop.sock_recv(source, _CHUNK_BYTES):
            await loop.sock_sendall(sink, data)
            if len(data) == _CHUNK_BYTES:  # neither call waited, and other connections need their turn
                await asyncio.sleep(0)
        sink.shutdown(socket.SHUT_WR)
    except OSError:
        for each in (source, sink):
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
