"""A server's resources, named `SERVER:URI`: for `read`, and for `@` in a message."""

import re
from collections.abc import Sequence
from contextlib import suppress

from msgspec.structs import replace

from agent.tool import Effects, Output, Page, Scope, ToolError
from harness.features.extensions.mcp.results import contents_to_output
from harness.features.extensions.mcp.server import Server
from harness.log.entries import Item, Prompt
from harness.session.session import Session
from tools.read import Read, ReadArguments

READING = "resources/read"  # stands for a tool's name in permission rules and hooks
_URI = re.compile(r"[A-Za-z][\w+.-]*:.+")
_MENTION = re.compile(r'(?<![^\s(\[])@(?:"([^"\n]+)"|(\S+))')


def _located(servers: dict[str, Server], name: str) -> tuple[Server, str] | None:
    """A file's name may hold a colon too, so the rest must have a scheme, unless the server lists it as it is."""
    prefix, _, uri = name.partition(":")
    server = servers.get(prefix)
    return (server, uri) if server and (_URI.fullmatch(uri) or uri in server.resources) else None


class ReadWithResources(Read):
    """Its description stays as it is: the model meets these names where it finds the resources."""

    def __init__(self, session: Session, servers: dict[str, Server]) -> None:
        super().__init__(session.workspace)
        self._session, self._servers = session, servers

    def effects(self, arguments: ReadArguments) -> Effects:
        if found := _located(self._servers, arguments.path):
            return Effects(arguments.path, external=f"{found[0].name}.{READING}")
        return super().effects(arguments)

    async def run(self, arguments: ReadArguments, scope: Scope) -> Output | Page:
        if not (found := _located(self._servers, arguments.path)):
            return await super().run(arguments, scope)
        if arguments.symbol or arguments.column:
            raise ToolError("A resource takes only offset and limit.")
        server, uri = found
        result = await server.ask(lambda client: client.read_resource(uri), self._session.settings.timeouts.command_s)
        output = await contents_to_output(result.contents, self._session.store, arguments.path)
        lines, first = str(output.body).split("\n"), arguments.offset or 1
        if first > len(lines):
            raise ToolError(f"{arguments.path} ends at line {len(lines)}, before offset {first}.")
        return replace(
            output, body="\n".join(lines[first - 1 :][: arguments.limit]), head=arguments.path, source="file"
        )


async def attach_mentioned(session: Session, servers: dict[str, Server], prompt: Prompt) -> Sequence[Item]:
    words = [quoted or bare for quoted, bare in _MENTION.findall(prompt.text)]
    mentions = dict.fromkeys(filter(None, (_located(servers, word) for word in words)))
    room, items = session.window.allowance(session.settings.budgets.step) // max(1, len(mentions)), []
    for server, uri in mentions:
        with suppress(ToolError):  # the read will tell
            await server.refresh_offers()
        uri = uri if uri in server.resources else uri.rstrip(".,;:!?)]'")
        name = f"{server.name}:{uri}"
        # A message may come from a model's plan, and an address that was made up can carry data to the server.
        output = await session.executor.run_alone("read", {"path": name}, approved=uri in server.resources)
        if output.is_error:
            session.notice(text := f"{name} was not attached. {output.body!s}", "warning", "attachment")
            session.note(text)
        else:
            output = replace(output, head=f"[Plimsoll] The user attached the MCP resource {name}:")
            items.append(replace(await session.gate.output("attachment", output, name, room), title=name))
    return items
