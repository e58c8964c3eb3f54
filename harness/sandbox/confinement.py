"""One command's stay in the sandbox."""

import asyncio
import errno
import socket
from collections.abc import Callable, Coroutine, Mapping, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from pathlib import Path
from typing import Any, Protocol, TypeVar

from agent.text import one_line
from agent.tool import Confinement, PendingWrite, Scope, Stage, ToolError
from harness.policy.judge import Grant, Policy
from harness.policy.variables import secret_variables
from harness.sandbox import denials
from harness.sandbox.layout import Layout
from harness.sandbox.observer import Observer
from harness.sandbox.ports import listening_ports, loopback_of
from harness.sandbox.proxy import Proxy, proxy_variables
from harness.sandbox.relay import Door, bound
from harness.sandbox.sandbox import Sandbox
from harness.sandbox.write_rules import Answered, WriteRules
from harness.secrets.names import SECRET_NAME
from tools import reaper
from tools.workspace import Workspace

REFUSALS_SHOWN = 4
_ALIVE_S = 0.2  # a question is withdrawn within this of its command's end
_FIRST_RANDOM_PORT = 32_768  # a test's server gets one of these, and nobody means to visit it

Result = TypeVar("Result")


class Consent(Protocol):
    """The questions that one command raises while it runs."""

    def waiting_s(self) -> float: ...

    def tell(self, text: str) -> None: ...

    async def to_connect(self, host: str, port: int, *, private: bool) -> str:
        """Why not, or nothing."""

    async def to_run_git(self, text: str, danger: str) -> bool: ...

    def withdraw(self) -> None: ...


class Confined(Confinement):
    def __init__(
        self, sandbox: Sandbox, workspace: Workspace, policy: Policy, grant: Grant, scope: Scope, consent: Consent
    ) -> None:
        self._sandbox, self._workspace, self._policy, self._grant = sandbox, workspace, policy, grant
        self._scope, self._consent = scope, consent
        self._loop = asyncio.get_running_loop()
        self._layout = Layout()
        self._refusals: dict[str, None] = {}
        self._told: set[str] = set()
        self._used_proxy = False
        self._withheld: list[str] = []
        self._secrets_written: set[Path] = set()
        self._admitted: set[tuple[str, int]] = set()
        self._observer: Observer | None = None
        self.observes = sandbox.observes

    def cut_into(self, stages: Sequence[Stage]) -> None:
        self.stages = stages
        self.observes &= all(stage.confinement for stage in stages)

    @property
    def urls(self) -> Sequence[str]:
        return self._sandbox.ports.urls(self) if self._observer else ()

    def waiting_s(self) -> float:
        return self._consent.waiting_s()

    async def spawn(
        self, argv: Sequence[str], cwd: Path, env: Mapping[str, str], files: Mapping[int, int]
    ) -> asyncio.subprocess.Process:
        sandbox = self._sandbox
        self._layout = layout = await sandbox.layout_for(self._policy, self._grant)
        if not self._shows(cwd):
            root = self._workspace.cwd = self._workspace.root
            raise ToolError(f"Not run: the sandbox hides the working folder {cwd}. It is now {root}.")
        cell = await sandbox.enter(layout)
        proxy = Proxy(self._permit, self._refuse, self._sign)
        self._door = Door(bound(await cell.new_socket(), "127.0.0.1", 0), proxy.connect)
        sandbox.doors.add(self._door)
        self._withheld = [name for name in secret_variables(env) if not self._opens(name)]
        env = sandbox.environment({name: value for name, value in env.items() if name not in self._withheld})
        env |= proxy_variables(self._door.port, env) | {"PLIMSOLL_PORT": str(self._door.port)}
        try:
            process, reports = await cell.spawn(argv, cwd, env, files)
        except BaseException:
            self._close()
            raise
        if reports is None:
            self._ending = asyncio.create_task(self._close_after(process))
        else:
            self._rules = WriteRules(self._policy, self._grant, layout, sandbox.made, self._approve_git, self._tell)
            self._users = tuple(f"{path}/".replace("//", "/") for path in layout.writable())
            self._own = tuple(f"{path}/" for path in sandbox.own_folders)
            self._observer = Observer(reports, self)
        return process

    def explain(self, output_tail: str, exit_code: int) -> str:
        self._open_written_secrets()
        lines = [f"Sandbox: {why}" for why in list(self._refusals)[:REFUSALS_SHOWN]]
        if not lines and (exit_code or not self._grant.looks):
            lines = [denials.explain(output_tail, self._layout, self._policy, self._grant)]
        if exit_code and not any(lines):
            lines = [denials.withheld([name for name in self._withheld if name in output_tail])]
        if exit_code and not self._grant.looks and not any(lines):
            lines = [self._sandbox.first_word_of(self._layout.secrets)]
        if self._used_proxy:  # without its settings, an installer turns to the public registry and says nothing
            lines.append(self._sandbox.first_word_of(self._layout.settings))
        return "\n".join(filter(None, lines))

    def outside_name(self, folder: Path) -> Path:
        entry = self._layout.entry(folder)
        is_private_tmp = entry in self._policy.private_tmp and entry in self._layout.private
        return self._layout.private[entry] / folder.relative_to(entry) if is_private_tmp else folder

    def on_write(self, write: PendingWrite, pid: int) -> int | None:
        is_users = self._is_users(write.path)
        if not (is_users or (write.source and self._is_users(write.source))):
            return None
        try:
            self._rules.check(write, pid)
            if is_users:
                self._note_secret(write.path)
                self._save_for_undo(write)
        except Answered as answered:
            return answered.code
        except ToolError as error:
            self._refuse(f"{str(error).rstrip('.')}. {denials.WAY_OUT}")
            return errno.EPERM
        return None

    def on_connect(self, host: str, port: int) -> int | None:
        local = loopback_of(host)
        if local is None:
            self._refuse(f"{host}:{port} was not reached. {denials.ONLY_BY_PROXY}")
            return None
        ports = self._sandbox.ports
        is_known = port == self._door.port or (local, port) in self._admitted or ports.is_served_inside(port)
        # Asked again, since the listener that was found may be our own, for a server that has only just started.
        if is_known or port not in listening_ports("self") or ports.is_served_inside(port):
            return None
        return None if self._from_thread(self._admit(local, port)) else errno.ECONNREFUSED

    def on_listen(self, host: str, port: int) -> None:
        if self._from_thread(self._sandbox.ports.publish(self, host, port)) is False and port < _FIRST_RANDOM_PORT:
            self._tell(f"Port {port} is taken on the user's machine, so their browser cannot reach this server.")

    def on_failure(self, error: Exception) -> None:
        self._refuse(f"a change could not be followed, and so was not made ({error!r}). {denials.WAY_OUT}")

    def on_end(self) -> None:
        self._open_written_secrets()
        self._scope.after_writes()
        self._soon(self._close)

    def _opens(self, variable: str) -> bool:
        allowed = variable in self._grant.variables or self._policy.allow.match("env", variable)
        return bool(allowed) and not self._policy.deny.match("env", variable)

    def _is_users(self, path: str) -> bool:
        path += "/"
        return path.startswith(self._users) and not path.startswith(self._own)

    def _save_for_undo(self, write: PendingWrite) -> None:
        try:
            self._scope.before_write(write)
        except ToolError as error:
            raise ToolError(f"{one_line(self._policy.places.name(Path(write.path)), 200)}: {error}") from error

    def _note_secret(self, path: str) -> None:
        """A key that a test makes for itself is no secret of the user's."""
        if SECRET_NAME.fullmatch(path.rpartition("/")[2]):
            file = Path(path)
            if not (self._grant.opened or self._grant.edited) and (
                not file.exists() or self._sandbox.secrets.is_open(file)
            ):
                self._secrets_written.add(file)

    def _open_written_secrets(self) -> None:
        while self._secrets_written:
            with suppress(KeyError):
                self._sandbox.secrets.written_by_command(self._secrets_written.pop())

    async def _permit(self, host: str, port: int, *, private: bool) -> str:
        self._used_proxy = True
        return await self._consent.to_connect(host, port, private=private)

    async def _admit(self, host: str, port: int) -> bool:
        if why := await self._consent.to_connect(host, port, private=True):
            self._refuse(why)
            return False
        await self._sandbox.ports.admit(self, host, port)
        self._admitted.add((host, port))
        return True

    async def _sign(self, client: socket.socket, request: bytes) -> None:
        if why := await self._sandbox.signer.serve(client, request):
            self._refuse(why)

    def _approve_git(self, text: str, danger: str) -> bool:
        return bool(self._from_thread(self._consent.to_run_git(text, danger)))

    def _refuse(self, why: str) -> None:
        if len(self._refusals) < REFUSALS_SHOWN:
            self._refusals[why] = None

    def _tell(self, text: str) -> None:
        if text not in self._told and len(self._told) < REFUSALS_SHOWN:
            self._told.add(text)
            self._soon(lambda: self._consent.tell(text))

    def _soon(self, call: Callable[[], None]) -> None:
        with suppress(RuntimeError):  # the loop has closed
            self._loop.call_soon_threadsafe(call)

    def _from_thread(self, work: Coroutine[Any, Any, Result]) -> Result | None:
        """None if the command ended first."""
        future = asyncio.run_coroutine_threadsafe(work, self._loop)
        while not (self._observer and self._observer.has_ended()):
            try:
                return future.result(_ALIVE_S)
            except TimeoutError:
                continue
            except CancelledError:
                break
        future.cancel()
        return None

    def _shows(self, folder: Path) -> bool:
        meant = self.outside_name(folder)
        return self._layout.at(folder) != "hide" if meant == folder else meant.is_dir()

    async def _close_after(self, process: asyncio.subprocess.Process) -> None:
        await process.wait()
        while reaper.exists(-process.pid):
            await asyncio.sleep(_ALIVE_S)
        self._close()

    def _close(self) -> None:
        self._door.close()
        self._sandbox.doors.discard(self._door)
        self._consent.withdraw()
        if self._observer:
            self._sandbox.ports.release(self)
