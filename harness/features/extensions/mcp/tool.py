"""The one fixed entry point to every server's tools."""

import asyncio
import contextlib
import difflib
import json
import re
from typing import Annotated, Any

from msgspec import Meta, Struct

from agent.text import one_line
from agent.tool import Effects, Output, Scope, Tool, ToolError
from harness.features.extensions.mcp import tool_list
from harness.features.extensions.mcp.hub import Hub
from harness.features.extensions.mcp.resources import ReadWithResources
from harness.features.extensions.mcp.results import to_output, with_stored_values
from harness.features.extensions.mcp.server import Server
from harness.log.tokens import text_tokens
from harness.session.seams import Loaded
from harness.session.session import Session

NAMES_TOKENS = 100  # with the tool itself, this keeps MCP under 300 tokens of prefix


class McpArguments(Struct):
    find: Annotated[str, Meta(description="Keywords, or a server or tool name")] = ""
    tool: Annotated[str, Meta(description="server.tool to call")] = ""
    arguments: dict[str, Any] = {}


class McpTool(Tool[McpArguments]):
    name = "mcp"
    description = (
        "Use the tools of MCP servers. First give find, to get names and schemas; then tool and arguments, to call. "
        "A pointer as a value passes its content (base64 if binary)."
    )
    arguments = McpArguments
    pointer_arguments = ("arguments",)
    small_description = "Use the tools of MCP servers. First give find; then tool and arguments."
    small_arguments = ("find", "tool", "arguments")

    def __init__(self, session: Session, hub: Hub) -> None:
        self._session, self._hub = session, hub

    def mend(self, raw: dict[str, Any]) -> dict[str, Any]:
        tool, server = raw.get("tool"), raw.pop("server", None)
        if isinstance(tool, str) and tool:
            tool = re.sub(r"^mcp__(.+?)__", r"\1.", tool.strip())
            raw["tool"] = f"{server}.{tool}" if server and not tool.startswith(f"{server}.") else tool
        elif server:
            raw["find"] = f"{server} {raw.get('find', '')}".strip()
        if isinstance(raw.get("arguments"), str):
            with contextlib.suppress(ValueError):
                raw["arguments"] = json.loads(raw["arguments"] or "{}")
        return raw

    def effects(self, arguments: McpArguments) -> Effects:
        if not arguments.tool:
            return Effects(f"find {arguments.find}".strip())
        self._server(arguments.tool)
        given = one_line(json.dumps(arguments.arguments, ensure_ascii=False)) if arguments.arguments else ""
        return Effects(f"{arguments.tool} {given}".strip(), external=arguments.tool)

    def preview(self, arguments: McpArguments) -> str:
        return json.dumps(arguments.arguments, ensure_ascii=False, indent=2) if arguments.arguments else ""

    async def run(self, arguments: McpArguments, scope: Scope) -> Output:
        if arguments.tool:
            return await self._call(arguments.tool, arguments.arguments, scope)
        servers, query = self._hub.servers, arguments.find.strip()
        named = servers.get(query.partition(".")[0])
        await self._hub.refresh([named] if named else servers.values())
        return Output(tool_list.find(servers.values(), query) or "No MCP server is configured any more.")

    async def section(self, window: int) -> str:
        names = list(self._hub.servers)
        while text_tokens(", ".join(names)) > NAMES_TOKENS:
            names.pop()
        more = ["and more"] if len(names) < len(self._hub.servers) else []
        return f"MCP servers: {', '.join(names + more)}" if self._hub.servers else ""

    async def _call(self, full_name: str, given: dict[str, Any], scope: Scope) -> Output:
        server, name = self._server(full_name), full_name.partition(".")[2]
        if name not in server.tools:
            await server.refresh()
        if name not in server.tools:
            nearest = ", ".join(difflib.get_close_matches(name, server.tools, tool_list.DESCRIBED, 0))
            raise ToolError(f"{server.name} has no tool {name!r}. The nearest are: {nearest or 'none'}.")
        required = server.tools[name].input_schema.get("required")
        if missing := [str(key) for key in required if key not in given] if isinstance(required, list) else []:
            usage = tool_list.describe(full_name, server.tools[name])
            raise ToolError(f"Not run: the arguments lack {', '.join(missing)}.\n{usage}")
        values = await asyncio.to_thread(with_stored_values, given)
        result = await server.call(name, values, self._session.settings.timeouts.command_s, scope.progress)
        return await to_output(result, self._session.store, full_name)

    def _server(self, full_name: str) -> Server:
        """Names are matched exactly, so that what a permission rule sees is what runs."""
        name, _, tool = full_name.partition(".")
        if name not in self._hub.servers or not tool:
            raise ToolError(f"Give tool as server.tool. The servers are: {', '.join(self._hub.servers) or 'none'}.")
        return self._hub.servers[name]


def install(session: Session, hub: Hub) -> None:
    """A pinned session keeps the tool list that it began with, whatever is configured now."""
    tool, pin = McpTool(session, hub), session.history.pin
    session.seams.system.append(tool.section)
    session.seams.loaded.append(lambda: [Loaded("servers", name, text_tokens(f"{name}, ")) for name in hub.servers])
    if any(spec.name == tool.name for spec in pin.tools) if pin else hub.servers:
        session.add_tool(tool)
    if hub.servers:
        session.add_tool(ReadWithResources(session, hub.servers))
