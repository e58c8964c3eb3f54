"""Joins the sandbox's loopback to the user's, a port at a time, in either direction."""

import asyncio
import errno
import os
import socket
from collections.abc import Awaitable, Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from agent.tool import ToolError
from harness.sandbox.relay import Door, bound, connected, family_of
from tools.process_table import all_processes, listeners, port_owners, program_of

CHECK_S = 0.5  # nothing reports that a server has closed its port, so the user's side is freed within this

_LOOPBACKS = ("127.0.0.1", "::1")
_ANY = {"0.0.0.0": "127.0.0.1", "::": "::1"}


def loopback_of(host: str) -> str | None:
    """The address on this machine that it stands for, if any."""
    return _ANY.get(host) or (host if host == "::1" or host.startswith("127.") else None)


def listening_ports(pid: int | str) -> set[int]:
    """In that process's network."""
    return set(listeners(pid).values())


def users_servers() -> list[str]:
    """What listens on the machine, apart from our own doors. It blocks."""
    owners = port_owners(all_processes())
    return [
        f"{port} ({program_of(owners[port])}, pid {owners[port]})" if port in owners else str(port)
        for port in sorted(listening_ports("self"))
        if owners.get(port) != os.getpid()
    ]


@dataclass
class _Server:
    owner: object
    hosts: list[str] = field(default_factory=list)
    doors: list[Door] = field(default_factory=list)  # none, if the user's port is taken
    is_new: bool = True


class Ports:
    def __init__(self, new_socket: Callable[[int], Awaitable[socket.socket]], holder: Callable[[], int]) -> None:
        self._new_socket, self._holder = new_socket, holder
        self._servers: dict[int, _Server] = {}
        self._services: dict[tuple[str, int], tuple[Door, set[object]]] = {}  # and the commands that use each
        self._opening = asyncio.Lock()
        self._checking: asyncio.Task[None] | None = None

    def is_served_inside(self, port: int) -> bool:
        return port in self._servers

    def published(self) -> list[int]:
        return [port for port, server in self._servers.items() if server.doors]

    def urls(self, owner: object) -> list[str]:
        served = self._servers.items()
        return [f"http://localhost:{port}" for port, server in served if server.owner is owner and server.doors]

    async def publish(self, owner: object, host: str, port: int) -> bool:
        """Lets the user reach a server in the sandbox. False if something of theirs has that port."""
        server = self._servers.setdefault(port, _Server(owner))
        server.owner, server.is_new = owner, True
        server.hosts.insert(0, loopback_of(host) or host)
        if not server.doors:
            server.doors = self._doors(port)
        if self._checking is None or self._checking.done():
            self._checking = asyncio.create_task(self._free_closed())
        return bool(server.doors)

    async def publish_unreported(self, doors: Collection[Door]) -> list[int]:
        """Looks for new servers, apart from our own `doors`. Returns the ports among them that the user has."""
        ours = self._own_ports(doors)
        found = await asyncio.to_thread(listening_ports, self._holder()) - ours - self._own_ports(doors)
        taken = []
        for port in sorted(found - self._servers.keys()):
            await self.publish(None, "::1", port)
            taken += [] if await self.publish(None, "127.0.0.1", port) else [port]
        return taken

    def _own_ports(self, doors: Collection[Door]) -> set[int]:
        return {door.port for door in doors} | {port for _, port in self._services}

    async def admit(self, owner: object, host: str, port: int) -> None:
        """Lets a command reach a server of the user's."""
        async with self._opening:
            if (host, port) not in self._services:
                listener = bound(await self._new_socket(family_of(host)), host, port)
                self._services[host, port] = Door(listener, partial(_reach_outside, host, port)), set()
            self._services[host, port][1].add(owner)

    def release(self, owner: object) -> None:
        for key, (door, owners) in list(self._services.items()):
            owners.discard(owner)
            if not owners:
                door.close()
                del self._services[key]

    def close(self) -> None:
        if self._checking:
            self._checking.cancel()
        for door, _ in self._services.values():
            door.close()
        for port in list(self._servers):
            self._withdraw(port)

    def _doors(self, port: int) -> list[Door]:
        doors: list[Door] = []
        for host in _LOOPBACKS:
            try:
                listener = bound(socket.socket(family_of(host)), host, port)
                doors.append(Door(listener, partial(self.reach_inside, port)))
            except OSError as error:
                if error.errno == errno.EADDRINUSE:  # `localhost` would lead to either server
                    for door in doors:
                        door.close()
                    return []
        return doors

    async def reach_inside(self, port: int, client: socket.socket | None = None) -> socket.socket | None:
        """A connection to the sandbox's server on that port, if it has one."""
        for host in dict.fromkeys(self._servers[port].hosts if port in self._servers else ()):
            with suppress(OSError, ToolError):
                return await connected(await self._new_socket(family_of(host)), host, port)
        return None

    async def _free_closed(self) -> None:
        while self._servers:
            await asyncio.sleep(CHECK_S)
            settled = [port for port, server in self._servers.items() if not server.is_new]
            for server in self._servers.values():
                server.is_new = False
            still = await asyncio.to_thread(listening_ports, self._holder())
            for port in settled:
                if port not in still and not self._servers[port].is_new:
                    self._withdraw(port)

    def _withdraw(self, port: int) -> None:
        for door in self._servers.pop(port).doors:
            door.close()


async def _reach_outside(host: str, port: int, client: socket.socket) -> socket.socket | None:
    for each in dict.fromkeys([host, *_LOOPBACKS]):
        with suppress(OSError):
            return await connected(socket.socket(family_of(each)), each, port)
    return None
