"""The life of one server. Its process starts early; the handshake waits until it is first needed."""

from __future__ import annotations

import asyncio
import contextlib
import importlib
import os
from collections.abc import Callable, Coroutine
from typing import TYPE_CHECKING, Any, TypeVar

from agent.messages import Json
from agent.text import one_line, settled
from agent.tool import ToolError
from harness.features.extensions.mcp.config import Origin, ServerConfig, as_text, expanded
from harness.features.extensions.mcp.limits import CONNECT_S, LAST_WORDS_S, MESSAGE_BYTES, STDERR_BYTES
from tools import processes
from tools.workspace import Workspace

if TYPE_CHECKING:
    import mcp_types
    from mcp import Client

T = TypeVar("T")


class Server:
    def __init__(
        self, name: str, origin: Origin, config: ServerConfig, workspace: Workspace, warn: Callable[[str], None]
    ) -> None:
        self.name, self.origin, self.config = name, origin, config
        self._workspace, self._warn = workspace, warn
        self.tools: dict[str, mcp_types.Tool] = {}
        self.instructions = ""
        self.problem = ""
        self._client: Client | None = None
        self._life: asyncio.Task[None] | None = None
        self._wanted, self._settled = asyncio.Event(), asyncio.Event()
        self._stderr = b""
        self._reported = ""  # a problem that each new try repeats is shown once

    @property
    def status(self) -> str:
        return f"{len(self.tools)} tools" if self._client else self.problem or "still starting"

    def boot(self) -> None:
        if self._life is None:
            self._start()

    def _start(self) -> None:
        self.problem, self._stderr, self._client = "", b"", None
        self._wanted, self._settled = asyncio.Event(), asyncio.Event()
        self._life = asyncio.create_task(self._live())

    async def stop(self) -> None:
        if life := self._life:
            if not life.cancelling():
                life.cancel()
            await asyncio.wait([life])
            self._settled.set()

    async def refresh(self) -> None:
        """Connect, starting it again if it has ended, and fetch today's list of tools."""
        client = await self._connected()
        from harness.features.extensions.mcp.client import list_tools

        self.tools = await self._request(list_tools(client), CONNECT_S)

    async def call(
        self, tool: str, arguments: Json, timeout_s: float, tell: Callable[[str], None]
    ) -> mcp_types.CallToolResult:
        async def report(progress: float, total: float | None, message: str | None) -> None:
            tell((message or f"{progress:g} of {f'{total:g}' if total else '?'}") + "\n")

        client = await self._connected()
        return await self._request(client.call_tool(tool, arguments, progress_callback=report), timeout_s)

    async def _connected(self) -> Client:
        if self._life and self._settled.is_set() and self._client is None:
            await asyncio.wait([self._life])  # it is on its way out
        if self._life is None or self._life.done():
            self._start()
        self._wanted.set()
        await self._settled.wait()
        if self._client is None:
            raise ToolError(f"The MCP server {self.name} is not available: {self.problem or 'it was stopped'}")
        return self._client

    async def _request(self, request: Coroutine[Any, Any, T], timeout_s: float) -> T:
        """Never sent twice, since the first try may have had its effect."""
        from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError

        assert self._life
        life, work = self._life, asyncio.create_task(request)
        try:
            await asyncio.wait([work, life], timeout=timeout_s, return_when=asyncio.FIRST_COMPLETED)
        finally:
            work.cancel()
        if work.done() and work.exception() is None:
            return work.result()
        if not work.done() and not life.done():
            raise ToolError(f"{self.name} gave no answer in {timeout_s:g} s. The call may have had its effect.")
        error = work.exception() if work.done() else None
        if error and not isinstance(error, ConnectionClosedError | SessionNotFoundError):
            raise ToolError(f"{self.name}: {self._cause(error)}")
        await asyncio.wait([life], timeout=LAST_WORDS_S)
        if life is self._life:
            await self.stop()
        raise ToolError(
            f"The MCP server {self.name} went away ({self.problem or error}). The call may have had its effect. "
            "The next one starts it again."
        )

    async def _live(self) -> None:
        group = None
        try:
            withheld = self._workspace.secret_variables if self.origin == "project" else ()
            config = self.config if self.origin == "editor" else expanded(self.config, withheld)
            async with asyncio.TaskGroup() as tasks:
                if config.command:
                    group = await self._spawn(config)
                    tasks.create_task(self._watch(group.process))
                await self._wanted.wait()
                await self._hold(config, group.process if group else None)
        except Exception as error:
            last_words = one_line(settled(self._stderr.decode(errors="replace")), STDERR_BYTES)
            self.problem = self._cause(error) + (f". It said: {last_words}" if last_words else "")
            if self.problem != self._reported:
                self._reported = self.problem
                self._warn(f"MCP server {self.name}: {one_line(self.problem, 300)}")
        finally:
            self._client = None
            if group and group.process.stdin:
                group.process.stdin.close()
                with contextlib.suppress(asyncio.CancelledError):  # the stop goes on by itself
                    await group.stop()
            self._settled.set()

    async def _spawn(self, config: ServerConfig) -> processes.Group:
        env = {name: as_text(value) for name, value in config.env.items()}
        return await processes.start(
            [os.path.expanduser(config.command), *map(as_text, config.args)],
            cwd=self._workspace.root / os.path.expanduser(config.cwd),
            env=processes.environment(self._workspace.secret_variables, env),
            stdin=processes.PIPE,
            limit=MESSAGE_BYTES,
        )

    async def _watch(self, process: asyncio.subprocess.Process) -> None:
        assert process.stderr
        while chunk := await process.stderr.read(MESSAGE_BYTES):
            self._stderr = (self._stderr + chunk)[-STDERR_BYTES:]
        raise ConnectionError(f"it exited with code {await process.wait()}")

    async def _hold(self, config: ServerConfig, process: asyncio.subprocess.Process | None) -> None:
        """The package's connections must be opened and closed by one task, so this one stays until it is cancelled."""
        link = await asyncio.to_thread(importlib.import_module, "harness.features.extensions.mcp.client")
        try:
            async with asyncio.timeout(CONNECT_S) as deadline, link.connect(config, process) as client:
                deadline.reschedule(None)
                self._client, self.instructions = client, client.instructions or ""
                self._settled.set()
                await asyncio.Future()
        except Exception:
            self._client = None
            await asyncio.sleep(LAST_WORDS_S if process else 0)  # `_watch` may have the better explanation
            raise

    def _cause(self, error: BaseException) -> str:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if isinstance(error, TimeoutError):
            return f"it did not answer in {CONNECT_S} s"
        if isinstance(error, OSError) and error.filename:
            return f"cannot run it: {error.filename}: {error.strerror}"
        if status := getattr(getattr(error, "response", None), "status_code", None):
            return f"HTTP {status}"  # the error's own text holds the address, which may hold a token
        return str(error) or type(error).__name__
