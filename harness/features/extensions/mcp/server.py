"""The life of one server. Its process starts early; the handshake waits until it is first needed."""

from __future__ import annotations

import asyncio
import contextlib
import importlib
import os
from collections.abc import Callable, Coroutine
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from agent.messages import Json
from agent.text import one_line, settled
from agent.tool import ToolError
from harness.features.extensions.mcp.config import Origin, ServerConfig, as_text, expanded, server_name
from harness.features.extensions.mcp.failures import explained, first_cause
from harness.features.extensions.mcp.limits import (
    CONNECT_S,
    LAST_WORDS_S,
    MESSAGE_BYTES,
    OFFER_PAGES,
    STDERR_BYTES,
    TOOL_PAGES,
)
from tools import processes

if TYPE_CHECKING:
    import mcp_types
    from mcp import Client
    from mcp.client.oauth import Challenge

T = TypeVar("T")


class Server:
    def __init__(
        self,
        name: str,
        origin: Origin,
        config: ServerConfig,
        root: Path,
        withheld: frozenset[str],
        warn: Callable[[str], None],
    ) -> None:
        """It runs in `root`, without the variables that are `withheld`."""
        self.name, self.origin, self.config = name, origin, config
        self._root, self._withheld, self._warn = root, withheld, warn
        self.tools: dict[str, mcp_types.Tool] = {}
        self.prompts: dict[str, mcp_types.Prompt] = {}  # by a name that a command can have
        self.resources: dict[str, str] = {}  # URI -> what it is
        self.templates: dict[str, str] = {}
        self.on_offers: Callable[[], None] = lambda: None
        self.roots: Callable[[], list[Path]] = lambda: [root]  # the folders that it is told it may work in
        self.refusal: Challenge | None = None  # its latest demand for a login
        self.instructions = ""
        self.problem = ""
        self._client: Client | None = None
        self._life: asyncio.Task[None] | None = None
        self._wanted, self._settled = asyncio.Event(), asyncio.Event()
        self._stderr = b""
        self._reported: set[str] = set()  # a problem that each new try repeats is shown once

    @property
    def status(self) -> str:
        counts = {
            "tools": len(self.tools),
            "resources": len(self.resources | self.templates),
            "prompts": len(self.prompts),
        }
        offers = ", ".join(f"{count} {kind}" for kind, count in counts.items() if count or kind == "tools")
        return offers if self._client else self.problem or "still starting"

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
        tools = await self._listed("tools", "tools", TOOL_PAGES)
        self.tools = {tool.name: tool for tool in sorted(tools, key=lambda tool: tool.name)}

    async def refresh_offers(self) -> None:
        """The same for its resources and prompts. Servers that claim them often lack one of the lists."""
        await self._connected()
        with contextlib.suppress(ToolError):
            self.prompts = {server_name(each.name): each for each in await self._listed("prompts", "prompts")}
            self.on_offers()
        with contextlib.suppress(ToolError):
            listed = await self._listed("resources", "resources")
            self.resources = {str(each.uri): each.description or each.name for each in listed}
            listed = await self._listed("resources", "resource_templates")
            self.templates = {each.uri_template: each.description or each.name for each in listed}

    async def ask(self, request: Callable[[Client], Coroutine[Any, Any, T]], timeout_s: float) -> T:
        return await self._request(request(await self._connected()), timeout_s)

    async def call(
        self, tool: str, arguments: Json, timeout_s: float, tell: Callable[[str], None]
    ) -> mcp_types.CallToolResult:
        async def report(progress: float, total: float | None, message: str | None) -> None:
            tell((message or f"{progress:g} of {f'{total:g}' if total else '?'}") + "\n")

        return await self.ask(lambda client: client.call_tool(tool, arguments, progress_callback=report), timeout_s)

    async def announce_roots(self) -> None:
        if (client := self._client) and client.list_roots_callback:
            import mcp_types

            await client.session.send_notification(mcp_types.RootsListChangedNotification())

    def expanded_config(self) -> ServerConfig:
        withheld = self._withheld if self.origin == "project" else ()
        return self.config if self.origin == "editor" else expanded(self.config, withheld)

    async def _listed(self, capability: str, kind: str, pages: int = OFFER_PAGES) -> list[Any]:
        client = await self._connected()
        from harness.features.extensions.mcp.listings import every

        if getattr(client.server_capabilities, capability) is None:
            return []
        return await self._request(every(getattr(client, f"list_{kind}"), kind, pages), CONNECT_S)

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
            config = self.expanded_config()
            async with asyncio.TaskGroup() as tasks:
                if config.command:
                    group = await self._spawn(config)
                    tasks.create_task(self._watch(group.process))
                await self._wanted.wait()
                await self._hold(config, group.process if group else None)
        except Exception as error:
            last_words = one_line(settled(self._stderr.decode(errors="replace")), STDERR_BYTES)
            self.problem = self._cause(error) + (f". It said: {last_words}" if last_words else "")
            self._report(self.problem)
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
            cwd=self._root / os.path.expanduser(config.cwd),
            env=processes.environment(self._withheld, env),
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
            async with (
                asyncio.timeout(CONNECT_S) as deadline,
                link.connect(config, process, self._report, self.roots) as client,
            ):
                deadline.reschedule(None)
                self._client, self.instructions = client, client.instructions or ""
                self._settled.set()
                await asyncio.Future()
        except Exception:
            self._client = None
            await asyncio.sleep(LAST_WORDS_S if process else 0)  # `_watch` may have the better explanation
            raise

    def _cause(self, error: BaseException) -> str:
        self.refusal = getattr(first_cause(error), "challenge", self.refusal)
        return explained(error, self.name)

    def _report(self, problem: str) -> None:
        if problem not in self._reported:
            self._reported.add(problem)
            self._warn(f"MCP server {self.name}: {one_line(problem, 300)}")
