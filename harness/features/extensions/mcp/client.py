"""A connection through the `mcp` package. Importing it takes most of a second, so a thread does that on first use."""

import asyncio
import contextlib
import json
import logging
from collections.abc import AsyncIterator
from typing import Any

import anyio
import httpx2
import mcp_types
from mcp import Client
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.message import SessionMessage

from agent.serialize import encodable
from harness.features.extensions.mcp.config import ServerConfig, as_text
from harness.features.extensions.mcp.limits import CONNECT_S, MESSAGE_BYTES, TOOL_PAGES

for name in ("mcp", "client"):  # with no handler, their warnings would be printed over the screen
    logging.getLogger(name).addHandler(logging.NullHandler())


@contextlib.asynccontextmanager
async def connect(config: ServerConfig, process: asyncio.subprocess.Process | None) -> AsyncIterator[Client]:
    headers = {name: as_text(value) for name, value in config.headers.items()}
    async with contextlib.AsyncExitStack() as stack:
        if process:
            transport = _pipes(process)
        elif config.type.lower() == "sse":
            transport = sse_client(config.url, headers, max_sse_event_size=MESSAGE_BYTES)
        else:
            http = httpx2.AsyncClient(
                headers=headers, timeout=httpx2.Timeout(CONNECT_S, read=None), event_hooks={"response": [_check_login]}
            )
            await stack.enter_async_context(http)
            transport = streamable_http_client(config.url, http_client=http, max_sse_event_size=MESSAGE_BYTES)
        # A result that breaks its own schema is still worth showing, since the tool has run.
        yield await stack.enter_async_context(Client(transport, cache=None, validate_tool_results=False))


async def _check_login(response: httpx2.Response) -> None:
    """The package would report only that there was an error."""
    if response.status_code == httpx2.codes.UNAUTHORIZED:
        raise ConnectionError("HTTP 401. Give it a valid token in `headers`")


async def list_tools(client: Client) -> dict[str, mcp_types.Tool]:
    tools: dict[str, mcp_types.Tool] = {}
    cursor = None
    for _ in range(TOOL_PAGES if client.server_capabilities.tools is not None else 0):
        page = await client.list_tools(cursor=cursor)
        tools |= {tool.name: tool for tool in page.tools}
        if not (cursor := page.next_cursor):
            break
    return dict(sorted(tools.items()))


@contextlib.asynccontextmanager
async def _pipes(process: asyncio.subprocess.Process) -> AsyncIterator[Any]:
    """The package's own stdio transport starts the process itself: later than we do, and out of the reaper's sight."""
    stdin, stdout = process.stdin, process.stdout
    assert stdin and stdout
    received, incoming = anyio.create_memory_object_stream[SessionMessage | Exception]()
    outgoing, unsent = anyio.create_memory_object_stream[SessionMessage]()

    async def read() -> None:
        with received, contextlib.suppress(anyio.BrokenResourceError):
            while line := await _line(stdout):
                with contextlib.suppress(ValueError, RecursionError):  # many servers print a banner here
                    await received.send(_message(line.decode(errors="replace")))

    async def write() -> None:
        async for sent in unsent:
            with contextlib.suppress(ConnectionError):  # its exit is reported, with its last words
                stdin.write(sent.message.model_dump_json(by_alias=True, exclude_unset=True).encode() + b"\n")
                await stdin.drain()

    with incoming, outgoing, unsent:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(read)
            tasks.start_soon(write)
            yield incoming, outgoing
            tasks.cancel_scope.cancel()


def _message(text: str) -> SessionMessage:
    validate = mcp_types.jsonrpc_message_adapter.validate_json
    try:
        return SessionMessage(validate(text))
    except ValueError:  # JavaScript cuts strings inside an emoji, and pydantic refuses the half that is left
        return SessionMessage(validate(encodable(json.dumps(json.loads(text), ensure_ascii=False))))


async def _line(stream: asyncio.StreamReader) -> bytes:
    try:
        return await stream.readline()
    except ValueError:
        raise ConnectionError(f"it sent a message of over {MESSAGE_BYTES:,} bytes") from None
