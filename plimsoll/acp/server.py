"""The protocol's methods, on standard input and output."""

import asyncio
import contextlib
import datetime
import os
import signal
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Literal, cast

import acp
from acp import RequestError, schema
from acp.connection import StreamEvent

from agent.messages import Json
from agent.provider import ProviderError
from agent.text import plain
from harness.assembly.launch import TASK_FLAGS, Launch
from harness.assembly.setup import CHATGPT, KEY_ENDPOINTS, has_desktop, sign_in_with_chatgpt
from harness.errors import NoProvider, Outcome, UserError
from harness.project import Checkout
from harness.session.interface import MODES, list_sessions
from plimsoll import __version__
from plimsoll.acp.thread import Thread
from plimsoll.acp.updates import aside
from plimsoll.collector import session_closed

# JSON-RPC codes. The package's own constructors replace the message, which is the part that editors show.
NO_KEY, NOT_FOUND, BAD_REQUEST, FAILED = -32000, -32002, -32602, -32603
STOP_REASONS: dict[Outcome, Literal["max_turn_requests", "refusal", "cancelled"]] = {
    "interrupted": "cancelled",
    "refused": "refusal",
    "max_steps": "max_turn_requests",
    "max_cost": "max_turn_requests",
}
VENDORS = ("anthropic", "openai")
CAPABILITIES = {
    "loadSession": True,
    "promptCapabilities": {"image": True, "embeddedContext": True},
    "mcpCapabilities": {"http": True, "sse": True},
    "sessionCapabilities": {"list": {}, "close": {}, "additionalDirectories": {}},
}


class EditorAgent:
    def __init__(self, flags: Json) -> None:
        self._flags = flags
        self._threads: dict[str, Thread] = {}

    def on_connect(self, client: acp.Client) -> None:
        self._client = client

    def observe(self, event: StreamEvent) -> None:
        """An editor drops updates about a session until it has the response that names it."""
        result = event.message.get("result")
        if isinstance(result, dict) and (thread := self._threads.get(result.get("sessionId", ""))):
            thread.begin_sending()

    async def initialize(
        self, client_capabilities: schema.ClientCapabilities | None = None, **_: Any
    ) -> schema.InitializeResponse:
        auth = client_capabilities.auth if client_capabilities else None
        return schema.InitializeResponse(
            protocol_version=acp.PROTOCOL_VERSION,
            agent_capabilities=schema.AgentCapabilities.model_validate(CAPABILITIES),
            agent_info=schema.Implementation(name="plimsoll", title="Plimsoll", version=__version__),
            auth_methods=_sign_ins(has_terminal=bool(auth and auth.terminal)),
        )

    async def authenticate(self, method_id: str, **_: Any) -> None:
        if method_id == CHATGPT:
            with _reported(NO_KEY):
                await sign_in_with_chatgpt(_need_browser)
        elif method_id not in (method.id for method in _sign_ins(has_terminal=True)):  # the editor has run those
            raise RequestError(BAD_REQUEST, f"There is no way to sign in called {plain(method_id)}.")

    async def new_session(self, **request: Any) -> schema.NewSessionResponse:
        with _reported(FAILED):
            thread = await self._open(self._flags, None, **request)
        return schema.NewSessionResponse(session_id=thread.id, modes=_modes(thread))

    async def load_session(self, session_id: str, **request: Any) -> schema.LoadSessionResponse:
        if not session_id:
            raise RequestError(NOT_FOUND, "The session's id is empty.")
        await self.close_session(session_id)
        # An editor passes the same flags each time, and a saved session keeps the model and the service that it has.
        flags = {name: value for name, value in self._flags.items() if name not in (*TASK_FLAGS, "service")}
        with _reported(NOT_FOUND):
            thread = await self._open(flags, session_id, **request)
        thread.replay()
        await thread.flush()
        thread.begin_sending()
        return schema.LoadSessionResponse(modes=_modes(thread))

    async def list_sessions(self, cwd: str | None = None, **_: Any) -> schema.ListSessionsResponse:
        saved = await asyncio.to_thread(list_sessions, Checkout.at(Path(cwd)).project if cwd else None)
        rows = [
            schema.SessionInfo(
                session_id=summary.id,
                cwd=summary.root,
                title=plain(summary.title),
                updated_at=datetime.datetime.fromtimestamp(summary.updated, datetime.UTC).isoformat(),
            )
            for summary in saved
            if not cwd or Path(summary.root or cwd).resolve() == Path(cwd).resolve()
        ]
        return schema.ListSessionsResponse(sessions=rows)

    async def close_session(self, session_id: str, **_: Any) -> None:
        if thread := self._threads.pop(session_id, None):
            await thread.close()

    async def prompt(self, session_id: str, prompt: Sequence[Any], **_: Any) -> schema.PromptResponse:
        with _reported(BAD_REQUEST):
            ended = await self._thread(session_id).prompt(prompt)
        if ended and ended.outcome == "failed":
            raise RequestError(FAILED, plain(ended.message))
        if ended and ended.message:
            await self._client.session_update(session_id=session_id, update=aside(ended.message))
        return schema.PromptResponse(stop_reason=STOP_REASONS.get(ended.outcome if ended else "done", "end_turn"))

    async def cancel(self, session_id: str, **_: Any) -> None:
        if thread := self._threads.get(session_id):
            thread.cancel()

    async def set_session_mode(self, session_id: str, mode_id: str, **_: Any) -> None:
        thread = self._thread(session_id)
        with _reported(BAD_REQUEST):
            # Run directly, since `submit` would turn a refusal into a line of the transcript.
            await next(command for command in thread.session.commands if command.name == "mode").run(mode_id)
        await thread.flush()

    async def close_all(self) -> None:
        await asyncio.gather(*map(self.close_session, list(self._threads)))

    async def _open(
        self,
        flags: Json,
        resume: str | None,
        /,
        cwd: str,
        mcp_servers: Sequence[Any] | None = None,
        additional_directories: Sequence[str] | None = None,
        **_: Any,
    ) -> Thread:
        if not os.path.isabs(cwd) or not os.path.isdir(cwd):
            raise RequestError(BAD_REQUEST, f"{plain(cwd)} is not the absolute path of a folder.")
        if additional_directories:
            flags = flags | {"add_dirs": [*flags.get("add_dirs", ()), *additional_directories]}
        root, servers = Path(cwd).resolve(), {given.name: _config(given) for given in mcp_servers or ()}
        thread = Thread(self._client, root)
        await thread.open(Launch(root, flags, resume, editor_servers=servers, on_close=session_closed))
        thread.id = resume or thread.id
        try:
            thread.session.preload()
        except UserError:
            await thread.close()
            raise
        self._threads[thread.id] = thread
        return thread

    def _thread(self, session_id: str) -> Thread:
        if session_id not in self._threads:
            raise RequestError(NOT_FOUND, f"The session {plain(session_id)} is not open.")
        return self._threads[session_id]


@contextlib.contextmanager
def _reported(code: int) -> Iterator[None]:
    try:
        yield
    except (UserError, ProviderError, OSError) as error:
        raise RequestError(NO_KEY if isinstance(error, NoProvider) else code, plain(str(error))) from error


def _sign_ins(has_terminal: bool) -> list[Any]:
    """An editor with a terminal runs `plimsoll acp --login NAME` in it. Without one, only a browser can sign in."""
    names = {CHATGPT: "Continue with ChatGPT"} | {name: f"Use an {KEY_ENDPOINTS[name]} key" for name in VENDORS}
    if has_terminal:
        return [
            schema.TerminalAuthMethod(type="terminal", id=f"login-{id}", name=name, args=["--login", id])
            for id, name in names.items()
        ]
    keys = "Opens your browser. To use a key, run `plimsoll login anthropic` or `plimsoll login openai` in a terminal."
    return [schema.AuthMethodAgent(id=CHATGPT, name=names[CHATGPT], description=keys)]


def _need_browser(url: str) -> None:
    """The editor has nowhere to show the address."""
    if not has_desktop():
        raise UserError("There is no browser here. Run `plimsoll login` in a terminal.")


def _modes(thread: Thread) -> schema.SessionModeState:
    modes = [schema.SessionMode(id=id, name=id.capitalize(), description=MODES[id]) for id in thread.session.modes]
    return schema.SessionModeState(current_mode_id=thread.session.meters().mode, available_modes=modes)


def _config(given: Any) -> Json:
    match given:
        case schema.McpServerStdio() if given.command:
            return {"command": given.command, "args": given.args, "env": {each.name: each.value for each in given.env}}
        case schema.HttpMcpServer() | schema.SseMcpServer() if given.url:
            return {"type": given.type, "url": given.url, "headers": {each.name: each.value for each in given.headers}}
    raise RequestError(BAD_REQUEST, f"The MCP server {plain(given.name)} needs a command or a URL.")


async def serve(flags: Json) -> None:
    reader, writer = await acp.stdio_streams(acp.core.DEFAULT_STDIO_BUFFER_LIMIT_BYTES)
    os.dup2(2, 1)  # the streams hold their own copies, so a stray print cannot break the protocol
    agent = EditorAgent(flags)
    # The package routes to the methods that exist and refuses the rest, though its type asks for all of them.
    serving = asyncio.create_task(acp.run_agent(cast(acp.Agent, agent), writer, reader, observers=[agent.observe]))
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, serving.cancel)
    try:
        with contextlib.suppress(asyncio.CancelledError):
            await serving
    finally:
        await agent.close_all()
