"""A session's servers, which its subagents share, and the user's /mcp."""

from __future__ import annotations

import asyncio
from collections.abc import Iterable
from typing import TYPE_CHECKING

from agent.events import ReplyBegan
from agent.tool import ToolError
from harness.errors import UserError
from harness.events import Event, Show
from harness.extensions.mcp.catalogue import summary
from harness.extensions.mcp.config import Origin, ServerConfig, configured_servers
from harness.extensions.mcp.limits import HEAD_START_S, PATIENCE_S
from harness.extensions.mcp.server import Server
from harness.settings.trust import PROJECT_MCP

if TYPE_CHECKING:
    from harness.session.session import Session

USAGE = "[tools [SERVER] | restart [SERVER]]"


class Hub:
    def __init__(self, session: Session) -> None:
        self._session = session
        self.servers: dict[str, Server] = {}
        self._timer: asyncio.TimerHandle | None = None

    def add(self, more: dict[str, tuple[Origin, ServerConfig]]) -> None:
        """A name that is taken keeps its server."""
        for name, (origin, config) in more.items():
            if name not in self.servers and not config.disabled:
                self.servers[name] = Server(name, origin, config, self._session.workspace, self._warn)
        self.servers = dict(sorted(self.servers.items()))
        if self.servers and not self._timer:
            self._timer = asyncio.get_running_loop().call_later(HEAD_START_S, self._boot)
            self._session.seams.listeners.append(self._follow)

    def add_configured(self) -> None:
        self.add(configured_servers(self._session.trusted.get(PROJECT_MCP, b""), self._warn))

    async def refresh(self, servers: Iterable[Server]) -> None:
        """Bring the lists up to date, as far as the servers answer soon."""

        async def refresh_one(server: Server) -> None:
            try:
                await asyncio.wait_for(server.refresh(), PATIENCE_S)
            except TimeoutError:
                pass
            except ToolError:
                server.tools = {}

        await asyncio.gather(*map(refresh_one, servers))

    async def command(self, line: str) -> None:
        session = self._session
        verb, name = [*line.split(), "", ""][:2]
        if verb.lower() not in ("", "status", "list", "tools", "restart"):
            raise UserError(f"Use /mcp {USAGE}")
        if not self.servers:
            return session.emit(Show("No MCP server is configured. `plimsoll mcp add` adds one for new sessions."))
        if name and name not in self.servers:
            raise UserError(f"There is no MCP server {name}. There are: {', '.join(self.servers)}.")
        chosen = [self.servers[name]] if name else list(self.servers.values())
        if verb.lower() == "restart":
            await asyncio.gather(*(server.stop() for server in chosen))
        await self.refresh(chosen)
        lines = []
        for server in chosen:
            lines.append(f"{server.name} ({server.origin}): {server.status}")
            if verb.lower() == "tools":
                lines += (f"  {summary(name, tool)}" for name, tool in server.tools.items())
        pin = session.history.pin
        if pin and all(spec.name != "mcp" for spec in pin.tools):
            lines.append("This session began with no server, so the model has no mcp tool. A new session has it.")
        return session.emit(Show("\n".join(lines), "MCP servers"))

    async def close(self) -> None:
        if self._timer:
            self._timer.cancel()
        await asyncio.gather(*(server.stop() for server in self.servers.values()))

    def _follow(self, event: Event) -> None:
        if isinstance(event, ReplyBegan):  # the first request is out
            self._boot()

    def _boot(self) -> None:
        for server in self.servers.values():
            server.boot()

    def _warn(self, text: str) -> None:
        self._session.emit(Show(text, level="warning"))
