"""A server's prompts, as `/SERVER:PROMPT`. The line is the user's message, and the server's text goes ahead of it."""

from __future__ import annotations

import functools
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from msgspec.structs import replace

from agent.text import one_line
from agent.tool import ToolError
from harness.errors import TurnStopped, UserError
from harness.events import Show
from harness.features.extensions.mcp.results import contents_to_output
from harness.features.extensions.mcp.server import Server
from harness.log.entries import Item, Prompt
from harness.session.commands import SHAPE, Command
from harness.session.session import Session

if TYPE_CHECKING:
    import mcp_types

_WORD = re.compile(r'(?:"[^"]*"|\S)+')


class PromptCommands:
    """A server's prompts are known only once it is connected. Until then `/SERVER:` stands for them all."""

    def __init__(self, session: Session, servers: dict[str, Server]) -> None:
        self._session, self._servers = session, servers
        for name, server in servers.items():
            about = f"Run or list the prompts of the MCP server {name}"
            session.commands.add(Command(f"{name}:", about, functools.partial(self._any, server), usage="[PROMPT]"))
            server.on_offers = functools.partial(self._add_commands, server)

    async def attach(self, message: Prompt) -> Sequence[Item]:
        line = SHAPE.fullmatch(message.text)
        server_name, _, name = line[1].partition(":") if line else ("", "", "")
        if not (line and name and (server := self._servers.get(server_name))):
            return []
        session = self._session
        try:
            await server.refresh_offers()
            if (prompt := server.prompts.get(name)) is None:
                raise ToolError(f"{server.name} has no prompt {name}. {_listing(server)}")
            values = _arguments(line[1], prompt, line[2] or "")
            wait_s = session.settings.timeouts.command_s
            result = await server.ask(lambda client: client.get_prompt(prompt.name, values), wait_s)
        except ToolError as error:
            raise TurnStopped("blocked", str(error)) from None
        roles = [each.role for each in result.messages]
        labels = [f"{role}:\n" for role in roles] if "assistant" in roles else []
        output = await contents_to_output([each.content for each in result.messages], session.store, line[1], labels)
        output = replace(
            output, head=f"[Plimsoll] The user's next message runs this MCP prompt, /{line[1]}. Follow it:"
        )
        item = await session.gate.output("attachment", output, line[1])
        return [replace(item, title=f"/{line[1]}", kind="instructions")]

    async def _any(self, server: Server, line: str) -> None:
        if line:
            return self._session.turns.prompt(f"/{server.name}:{line}", after_turn=True)
        try:
            await server.refresh_offers()
        except ToolError as error:
            raise UserError(str(error)) from None
        return self._session.emit(Show(_listing(server), "MCP prompts"))

    async def _one(self, server: Server, name: str, arguments: str) -> None:
        await self._any(server, f"{name} {arguments}".strip())

    def _add_commands(self, server: Server) -> None:
        for name, prompt in server.prompts.items():
            if (full_name := f"{server.name}:{name}") not in self._session.commands:
                run = functools.partial(self._one, server, name)
                about = one_line(prompt.description or "")
                self._session.commands.add(Command(full_name, about, run, usage=_usage(prompt)))


def _listing(server: Server) -> str:
    lines = [
        f"/{server.name}:{name} {_usage(prompt)}".strip() + f"  {one_line(prompt.description or '')}"
        for name, prompt in server.prompts.items()
    ]
    return "\n".join(["Its prompts are:", *lines]) if lines else f"{server.name} offers no prompts."


def _usage(prompt: mcp_types.Prompt) -> str:
    return one_line(" ".join(each.name if each.required else f"[{each.name}]" for each in prompt.arguments or ()))


def _arguments(command: str, prompt: mcp_types.Prompt, line: str) -> dict[str, str]:
    """As `name=value`, or in order. The last takes what is left as it was typed, since that may be pasted code."""
    names, values = [each.name for each in prompt.arguments or ()], {}

    def take_if_named(word: re.Match[str]) -> str:
        name, equals, value = word[0].partition("=")
        if not (equals and name in names):
            return word[0]
        values[name] = _unquoted(value)
        return ""

    rest = _WORD.sub(take_if_named, line).strip()
    free = [name for name in names if name not in values]
    for name in free:
        if word := _WORD.match(rest):
            value = rest if name == free[-1] else word[0]
            values[name], rest = _unquoted(value), rest[len(value) :].lstrip()
    if missing := [each.name for each in prompt.arguments or () if each.required and each.name not in values]:
        raise ToolError(f"It needs {', '.join(missing)}. Use /{command} {_usage(prompt)}")
    return values


def _unquoted(value: str) -> str:
    return value[1:-1] if re.fullmatch('"[^"]*"', value) else value
