"""A connection through the `mcp` package. Importing it takes most of a second, so a thread does that on first use."""

import asyncio
import contextlib
import functools
import json
import logging
from collections.abc import AsyncIterator, Callable, Sequence
from pathlib import Path
from typing import Any

import anyio
import httpx2
import mcp_types
from mcp import Client
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, MCPError
from mcp.shared.message import SessionMessage

from agent.providers.discovery import is_local
from agent.serialize import encodable
from harness.features.extensions.mcp.config import ServerConfig, as_text
from harness.features.extensions.mcp.failures import first_cause
from harness.features.extensions.mcp.limits import CONNECT_S, MESSAGE_BYTES
from harness.features.extensions.mcp.listings import mending
from harness.features.extensions.mcp.oauth import http_client, login_for

for name in ("mcp", "client"):  # with no handler, their warnings would be printed over the screen
    logging.getLogger(name).addHandler(logging.NullHandler())


@contextlib.asynccontextmanager
async def connect(
    config: ServerConfig,
    process: asyncio.subprocess.Process | None,
    warn: Callable[[str], None],
    roots: Callable[[], Sequence[Path]],
) -> AsyncIterator[Client]:
    """`initialize` goes first. A new server that wants `server/discover` says so, but old ones exit on that."""

    async def list_roots(context: object) -> mcp_types.ListRootsResult:
        listed = [{"uri": folder.as_uri(), "name": encodable(folder.name)} for folder in roots()]
        return mcp_types.ListRootsResult.model_validate({"roots": listed})

    async def opened(mode: str) -> Client:
        transport = _pipes(process) if process else _remote(config)
        # A result that breaks its own schema is still worth showing, since the tool has run.
        client = Client(transport, mode=mode, cache=None, validate_tool_results=False, middleware=[mending(warn)])
        if process or is_local(config.url):  # our paths are no use to a server elsewhere, and none of its business
            client.list_roots_callback = list_roots
        return await stack.enter_async_context(client)

    async with contextlib.AsyncExitStack() as stack:
        try:
            client = await opened("legacy")
        except Exception as error:
            if not isinstance(cause := first_cause(error), MCPError) or isinstance(cause, ConnectionClosedError):
                raise
            client = await opened("auto")
        yield client


@contextlib.asynccontextmanager
async def _remote(config: ServerConfig) -> AsyncIterator[Any]:
    headers = {name: as_text(value) for name, value in config.headers.items()}
    login = None if config.has_token else login_for(config.url)
    if config.type.lower() == "sse":
        factory: Any = http_client
        async with sse_client(
            config.url, headers, httpx_client_factory=factory, auth=login, max_sse_event_size=MESSAGE_BYTES
        ) as streams:
            yield streams
        return
    hooks = {"response": [functools.partial(_check_status, config)]}
    async with (
        http_client(
            headers=headers, auth=login, timeout=httpx2.Timeout(CONNECT_S, read=None), event_hooks=hooks
        ) as http,
        streamable_http_client(config.url, http_client=http, max_sse_event_size=MESSAGE_BYTES) as streams,
    ):
        yield streams


async def _check_status(config: ServerConfig, response: httpx2.Response) -> None:
    """The package would report only that there was an error. A login, and a 400's other handshake, are left to it."""
    status, request = response.status_code, response.request
    if status == 401 and config.has_token:
        raise ConnectionError("HTTP 401. Give it a valid token in `headers`")
    opens = request.method == "POST" and request.url == config.url and "mcp-protocol-version" not in request.headers
    if opens and status > 401 and "www-authenticate" not in response.headers:
        advice = '. Check the `url`; an older server needs "type": "sse"' if status in (404, 405) else ""
        raise ConnectionError(f"HTTP {status}{advice}")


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
                    await received.send(_message(line.decode("utf-8-sig", "replace")))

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
