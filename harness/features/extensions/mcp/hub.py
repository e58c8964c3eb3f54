"""A session's servers, which its subagents share, and the user's /mcp."""

import asyncio
import os
from collections.abc import Iterable
from functools import partial
from pathlib import Path

import msgspec

from agent.events import ReplyBegan
from agent.messages import Json
from agent.text import one_line
from agent.tool import ToolError
from harness.errors import UserError
from harness.events import CANCEL, Event, Option, Question, Show
from harness.features.extensions.mcp.config import Origin, ServerConfig, configured_servers, server_name
from harness.features.extensions.mcp.foreign import offer, on_offer, take_over
from harness.features.extensions.mcp.limits import HEAD_START_S, PATIENCE_S
from harness.features.extensions.mcp.logins import sign_in, sign_out
from harness.features.extensions.mcp.prompt_commands import PromptCommands
from harness.features.extensions.mcp.resources import attach_mentioned
from harness.features.extensions.mcp.server import Server
from harness.features.extensions.mcp.tool_list import summary
from harness.log.entries import Record
from harness.log.records import CHOICES
from harness.paths import real
from harness.session.commands import Command
from harness.session.session import Session
from harness.settings.findings import Findings

USAGE = "[tools | resources | restart | login | logout | import] [SERVER]"


class Hub:
    def __init__(
        self, session: Session, files: dict[Path, bytes], from_editor: dict[str, Json], findings: Findings
    ) -> None:
        self._session = session
        offer(session.checkout, findings)
        configs: dict[str, tuple[Origin, ServerConfig]] = {
            server_name(name): ("editor", msgspec.convert(entry, ServerConfig)) for name, entry in from_editor.items()
        }
        here = {session.checkout.counterpart(folder): data for folder, data in files.items()}
        configured = configured_servers(here, session.events.warn)
        configs |= {name: each for name, each in configured.items() if not each[1].disabled}
        place = session.workspace.root, session.workspace.secret_variables
        self.servers = {name: Server(name, *configs[name], *place, session.events.warn) for name in sorted(configs)}
        for server in self.servers.values():
            server.roots = self._roots
        self._timer = asyncio.get_running_loop().call_later(HEAD_START_S, self._boot)

    async def refresh(self, servers: Iterable[Server]) -> None:
        """Bring the lists up to date, as far as the servers answer soon."""

        async def refresh_one(server: Server) -> None:
            try:
                async with asyncio.timeout(PATIENCE_S):
                    await server.refresh()
                    await server.refresh_offers()
            except TimeoutError:
                pass
            except ToolError:
                server.tools = {}

        await asyncio.gather(*map(refresh_one, servers))

    async def command(self, line: str) -> None:
        session = self._session
        verb, name = [*line.split(), "", ""][:2]
        verb = verb.lower()
        if verb == "import":
            return await self._import(line.split()[1:])
        if verb not in ("", "status", "list", "tools", "resources", "restart", "login", "logout"):
            raise UserError(f"Use /mcp {USAGE}")
        if not self.servers:
            return session.emit(Show("No MCP server is configured. `plimsoll mcp add` or /mcp import adds some."))
        if name and name not in self.servers:
            raise UserError(f"There is no MCP server {name}. There are: {', '.join(self.servers)}.")
        chosen = [self.servers[name]] if name else list(self.servers.values())
        if verb in ("login", "logout"):
            if len(chosen) > 1:
                raise UserError(f"Name the server: /mcp {verb} SERVER. There are: {', '.join(self.servers)}.")
            said = await (sign_in(chosen[0], self._show_url) if verb == "login" else sign_out(chosen[0]))
            session.emit(Show(said))
        if verb in ("restart", "login", "logout"):
            await asyncio.gather(*(server.stop() for server in chosen))
        await self.refresh(chosen)
        lines = []
        for server in chosen:
            lines.append(f"{server.name} ({server.origin}): {server.status}")
            if verb == "tools":
                lines += (f"  {summary(name, tool)}" for name, tool in server.tools.items())
            elif verb == "resources":
                offered = server.resources | server.templates
                lines += (f"  @{server.name}:{uri}  {one_line(about)}" for uri, about in offered.items())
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
        elif isinstance(event, Record) and event.topic == CHOICES.name and "add_dirs" in event.data:
            for server in self.servers.values():
                self._session.spawn(server.announce_roots())

    def _roots(self) -> list[Path]:
        root = self._session.root
        return [root, *(real(root / os.path.expanduser(name)) for name in self._session.settings.add_dirs)]

    async def _import(self, names: list[str]) -> None:
        session = self._session
        servers = on_offer(session.checkout, names, session.events.warn)
        left_out = tuple(server.name for server in servers if server.caveat and not names)
        if session.events.interactive:
            rows = tuple(
                Option(
                    each.name,
                    each.name,
                    each.caveat or each.config.target,
                    kind="no" if each.name in left_out else "yes",
                )
                for each in servers
            )
            reason = "They are copied, with their variables and headers. Logins are not: /mcp login signs in."
            options = Option("yes", "Import them"), CANCEL
            answer = await session.ask(Question("Import these MCP servers?", options, reason, checklist=rows))
            if not answer or answer.key != "yes":
                return
            left_out = left_out if answer.left_out is None else answer.left_out
        session.emit(Show(take_over(servers, left_out)))

    def _show_url(self, url: str) -> None:
        self._session.emit(
            Show(f"Open this address, if your browser has not. Over SSH, use `plimsoll mcp login`.\n{url}")
        )

    def _boot(self) -> None:
        for server in self.servers.values():
            server.boot()


def install(session: Session, hub: Hub) -> None:
    session.events.subscribers.append(hub.follow)
    session.seams.on_close.append(hub.close)
    session.commands.add(Command("mcp", "Show, restart or sign in to MCP servers", hub.command, usage=USAGE))
    if hub.servers:
        session.seams.on_prompt += (
            PromptCommands(session, hub.servers).attach,
            partial(attach_mentioned, session, hub.servers),
        )
