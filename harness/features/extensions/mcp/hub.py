"""A session's servers, which its subagents share, and the user's /mcp."""

import asyncio
from collections.abc import Iterable
from pathlib import Path

import msgspec

from agent.events import ReplyBegan
from agent.messages import Json
from agent.tool import ToolError
from harness.errors import UserError
from harness.events import Event, Show
from harness.features.extensions.mcp.config import Origin, ServerConfig, configured_servers, server_name
from harness.features.extensions.mcp.limits import HEAD_START_S, PATIENCE_S
from harness.features.extensions.mcp.server import Server
from harness.features.extensions.mcp.tool_list import summary
from harness.session.commands import Command
from harness.session.session import Session

USAGE = "[tools [SERVER] | restart [SERVER]]"


class Hub:
    def __init__(self, session: Session, files: dict[Path, bytes], from_editor: dict[str, Json]) -> None:
        self._session = session
        configs: dict[str, tuple[Origin, ServerConfig]] = {
            server_name(name): ("editor", msgspec.convert(entry, ServerConfig)) for name, entry in from_editor.items()
        }
        here = {session.checkout.counterpart(folder): data for folder, data in files.items()}
        configured = configured_servers(here, session.events.warn)
        configs |= {name: each for name, each in configured.items() if not each[1].disabled}
        self.servers = {
            name: Server(name, *configs[name], session.workspace, session.events.warn) for name in sorted(configs)
        }
        self._timer = asyncio.get_running_loop().call_later(HEAD_START_S, self._boot)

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
        self._timer.cancel()
        await asyncio.gather(*(server.stop() for server in self.servers.values()))

    def follow(self, event: Event) -> None:
        if isinstance(event, ReplyBegan):  # the first request is out
            self._boot()

    def _boot(self) -> None:
        for server in self.servers.values():
            server.boot()


def install(session: Session, hub: Hub) -> None:
    session.events.subscribers.append(hub.follow)
    session.seams.on_close.append(hub.close)
    session.commands.add(Command("mcp", "Show or restart MCP servers", hub.command, usage=USAGE))
