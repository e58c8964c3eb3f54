"""One command's way to other hosts, and to the user's own servers."""

import asyncio
import errno
import os
import re
import socket
from collections.abc import Callable, Coroutine, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Protocol

from harness.paths import real, within
from harness.policy.rules import Rules, address, spells_out_address
from harness.sandbox.denials import MOST_LINES, Attempts
from harness.sandbox.ports import Ports, listening_ports, loopback_of
from harness.sandbox.proxy import Proxy
from harness.sandbox.relay import Door, bound
from harness.sandbox.sandbox import Sandbox
from harness.sandbox.tripwires import as_meant
from tools.process_table import program_of

# The C library and the desktop's libraries try these in passing, and do without.
_TRIED_IN_PASSING = re.compile(
    r"/dev/log|/tmp/\.(?:X11|ICE)-unix/.*|/var/lib/(?:sss|samba)/.*|/run/(?:\.?nscd|nslcd|systemd|dbus|avahi-daemon|cups"
    r"|samba|uuidd|setrans|pcscd|nvidia-\w+|user/\d+/(?:bus|systemd|wayland|pulse|pipewire|at-spi|keyring|gvfs)).*"
)


class Permission(Protocol):
    async def to_connect(self, host: str, port: int, *, private: bool) -> str:
        """Why not, or nothing."""

    async def to_use_socket(self, path: Path) -> str: ...


class Connections:
    def __init__(
        self,
        sandbox: Sandbox,
        permission: Permission,
        attempts: Attempts,
        from_thread: Callable[[Coroutine[Any, Any, Any]], Any],
    ) -> None:
        """The `on_` methods run in the observer's thread, and `from_thread` has the event loop do their asking."""
        self._sandbox, self._permission, self._attempts, self._from_thread = sandbox, permission, attempts, from_thread
        self._admitted: set[tuple[str, int]] = set()

    def open(self, listener: socket.socket) -> int:
        """Starts the proxy on a socket of the sandbox's network, and gives its port."""
        proxy = Proxy(self._permit, self.refuse, self._sign, self._reach_own)
        self._door = Door(bound(listener, "127.0.0.1", 0), proxy.connect)
        self._sandbox.doors.add(self._door)
        return self._door.port

    def close(self) -> None:
        self._door.close()
        self._sandbox.doors.discard(self._door)
        if self._admitted:
            self._ports.release(self)

    async def admit_allowed(self, allow: Rules, barred: Sequence[Rules]) -> None:
        """With no report of a connection, nothing can ask. It joins the servers that rules allow beforehand."""
        for port in await asyncio.to_thread(listening_ports, "self") if allow.of("net") else ():
            subject = address("127.0.0.1", port)
            is_open = spells_out_address(allow, subject) and not any(rules.match("net", subject) for rules in barred)
            if is_open and not self._ports.is_served_inside(port):
                with suppress(OSError):  # a server of the sandbox's has that port
                    await self._ports.admit(self, "127.0.0.1", port)
                    self._admitted.add(("127.0.0.1", port))

    @property
    def _ports(self) -> Ports:
        assert self._sandbox.ports, "only a sandbox with a network of its own has any to join"
        return self._sandbox.ports

    def refuse(self, why: str) -> None:
        if len(self._attempts.refusals) < MOST_LINES:
            self._attempts.refusals[why] = None

    def on_connect(self, host: str, port: int, pid: int) -> int | None:
        if (local := loopback_of(host)) is None:
            self._attempts.unproxied[program_of(pid)] = f"{host}:{port}"
            return None
        if port == self._door.port:
            self._attempts.proxied.add(program_of(pid))
            return None
        ports = self._ports
        is_known = (local, port) in self._admitted or ports.is_served_inside(port)
        # Asked again, since the listener that was found may be our own, for a server that has only just started.
        if is_known or port not in listening_ports("self") or ports.is_served_inside(port):
            return None
        return None if self._from_thread(self._admit(local, port)) else errno.ECONNREFUSED

    def on_lookup(self, pid: int) -> None:
        self._attempts.unproxied.setdefault(program_of(pid), "a name server")

    def on_foreign_socket(self, name: str, theirs: socket.socket) -> int | None:
        """We connect the command's own socket from outside, so nothing has to be shown to it, or copied."""
        path = real(as_meant(name))
        if _TRIED_IN_PASSING.fullmatch(str(path)) or not os.access(path, os.W_OK) or not path.is_socket():
            return None
        if within(path, *self._sandbox.places.own):  # through ours, a command could answer its own questions
            self.refuse("Plimsoll's own sockets are closed to commands.")
            return errno.EACCES
        self._attempts.sockets.add(path)
        if (why := self._from_thread(self._permission.to_use_socket(path))) != "":
            self.refuse(why or f"{path} was not reached.")
            return errno.EACCES
        self._attempts.reached_service = True
        return theirs.connect_ex(str(path))

    async def _permit(self, host: str, port: int, *, private: bool) -> str:
        self._attempts.proxied.add("")  # which program it was is known only where connections are reported
        if _is_local(host) and port not in listening_ports("self"):
            way = "It ignores $no_proxy, so for a server on this machine, unset $http_proxy and $https_proxy."
            return f"a program asked the proxy for {host}:{port}, where nothing listens. {way}"
        if why := await self._permission.to_connect(host, port, private=private):
            self._attempts.hosts[why] = host
        return why

    async def _reach_own(self, host: str, port: int) -> socket.socket | None:
        ports = self._sandbox.ports
        return await ports.reach_inside(port) if ports and _is_local(host) else None

    async def _admit(self, host: str, port: int) -> bool:
        if why := await self._permission.to_connect(host, port, private=True):
            self.refuse(why)
            return False
        await self._ports.admit(self, host, port)
        self._admitted.add((host, port))
        self._attempts.reached_service = True
        return True

    async def _sign(self, client: socket.socket, request: bytes) -> None:
        if why := await self._sandbox.signer.serve(client, request):
            self.refuse(why)


def _is_local(host: str) -> bool:
    return host == "localhost" or bool(loopback_of(host))
