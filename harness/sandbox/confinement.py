"""One command's stay in the sandbox."""

import asyncio
import errno
import os
from collections.abc import Callable, Coroutine, Mapping, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from pathlib import Path
from typing import Any, Protocol, TypeVar

from agent.text import one_line
from agent.tool import Confinement, PendingWrite, SandboxReport, Scope, Stage, ToolError
from harness.paths import private_dir, within
from harness.policy.variables import withheld_variables
from harness.policy.verdicts import Grant, Policy
from harness.sandbox import denials
from harness.sandbox.connections import Connections, Permission
from harness.sandbox.layout import Layout, version_of
from harness.sandbox.observer import Observer
from harness.sandbox.ports import users_servers
from harness.sandbox.proxy import proxy_variables
from harness.sandbox.sandbox import Sandbox
from harness.sandbox.tripwires import Stamps, as_meant
from harness.sandbox.variable_users import variable_users
from harness.sandbox.write_rules import Answered, Forbidden, WriteRules
from harness.secrets.names import SECRET_NAME
from tools import reaper
from tools.letter_case import spelt
from tools.process_table import FIRST_RANDOM_PORT, program_of
from tools.threads import perform
from tools.workspace import Workspace

_ALIVE_S = 0.2  # a question is withdrawn within this of its command's end
_MOST_WRITES = 100  # of those that were refused, that are remembered
_MOST_SERVERS = 20

Result = TypeVar("Result")


class Consent(Permission, Protocol):
    """The questions that one command raises while it runs."""

    told: set[str]  # what its agent has heard from the sandbox already

    def waiting_s(self) -> float: ...

    def tell(self, text: str) -> None: ...

    async def to_set_up_hooks(self, folder: Path, name: str) -> bool: ...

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
        self._attempts = denials.Attempts()
        self._connections = Connections(sandbox, consent, self._attempts, self._from_thread)
        self.on_connect, self.on_lookup = self._connections.on_connect, self._connections.on_lookup
        self.on_foreign_socket, self._refuse = self._connections.on_foreign_socket, self._connections.refuse
        self._told: set[str] = set()
        self._secrets_written: set[Path] = set()
        self._stamps: Stamps = {}
        self._observer: Observer | None = None
        self._unguarded: dict[Path, bytes] = {}  # how each path stood that the backend cannot keep it from making
        self.observes = sandbox.observes

    def cut_into(self, stages: Sequence[Stage]) -> None:
        self.stages = stages
        self.observes &= all(stage.confinement for stage in stages)

    @property
    def urls(self) -> Sequence[str]:
        return self._sandbox.ports.urls(self) if self._sandbox.ports else ()

    def waiting_s(self) -> float:
        return self._consent.waiting_s()

    async def spawn(
        self, argv: Sequence[str], cwd: Path, env: Mapping[str, str], files: Mapping[int, int]
    ) -> asyncio.subprocess.Process:
        sandbox = self._sandbox
        for folder in self._grant.writable:  # a tool's own may be new
            private_dir(folder)
        self._layout = layout = await sandbox.layout_for(self._policy, self._grant)
        if not self._shows(cwd):
            root = self._workspace.cwd = self._workspace.root
            raise ToolError(f"Not run: the sandbox hides the working folder {cwd}. It is now {root}.")
        cell = await sandbox.enter(layout)
        port = self._connections.open(await cell.new_socket())
        withheld = withheld_variables(env, self._policy.allow, self._policy.deny, self._grant.variables)
        self._attempts.withheld = [name for name in withheld if not self._policy.deny.match("env", name)]
        env = sandbox.environment({name: value for name, value in env.items() if name not in withheld})
        env |= proxy_variables(port, env) | {"PLIMSOLL_PORT": str(port)}
        self._stamps = sandbox.tripwires.stamps(layout.wires) if sandbox.tripwires else {}
        try:
            if sandbox.ports and not sandbox.can.reports:
                await self._connections.admit_allowed(self._policy.allow, (self._policy.deny, self._policy.ask))
            self._unguarded = {} if sandbox.can.guards_names else {path: version_of(path) for path in layout.watched}
            process, reports = await cell.spawn(argv, cwd, env, files)
        except BaseException:
            self._close()
            raise
        if reports is None:
            self._ending = asyncio.create_task(self._follow(process))
        else:
            self._rules = WriteRules(
                self._policy, self._grant, layout, sandbox.made, self._approve_git, self._approve_hooks, self._tell
            )
            self._users = tuple(f"{path}/".replace("//", "/") for path in layout.writable())
            self._own = tuple(f"{path}/" for path in sandbox.own_folders)
            self._layered = tuple(f"{path}/" for path in layout.private if layout.at(path.parent) == "write")
            self._observer = Observer(reports, self)
        return process

    async def report(self, output_tail: str, exit_code: int | None) -> SandboxReport:
        if exit_code is not None:
            self._open_written_secrets()
        self._tell_of_unguarded()
        attempts, failed, findings = self._attempts, bool(exit_code), list[denials.Finding]()
        if failed:
            self._sandbox.refresh_caches()
        if tripwires := self._sandbox.tripwires:
            sought = tripwires.take(self._stamps, tripwires.stamps(self._layout.wires))
            attempts.sought = list(dict.fromkeys([*sought, *attempts.sought]))
        if failed or not self._grant.looks:  # what a command only read may name anything
            cwd = self._workspace.cwd
            evidence = denials.Evidence(output_tail, failed, cwd, attempts, self._layout, self._policy, self._grant)
            connected = attempts.withheld and (attempts.reached_service or (failed and attempts.proxied))
            users = await variable_users(attempts.withheld, self._policy.places.root) if connected else {}
            loaders = await self._sandbox.loaders.of(self._layout.environment_files if self._grant.opaque else ())
            findings = await perform(lambda: evidence.findings(users, loaders), slow=failed)
            if (failed or self._grant.git) and not self._sandbox.can.reports:
                findings += await perform(lambda: list(evidence.guesses(self._sandbox.users_ports())))
        report = denials.report(findings, attempts, output_tail, failed, self._consent.told)
        if self._grant.surveys and self._sandbox.can.separate:
            return report._replace(text=f"{report.text}\nSandbox: {await _beyond_its_view()}".strip())
        return report

    def outside_name(self, folder: Path) -> Path:
        entry = self._layout.entry(folder)
        is_private_tmp = entry in self._policy.private_tmp and entry in self._layout.private
        return self._layout.private[entry] / folder.relative_to(entry) if is_private_tmp else folder

    def on_read(self, path: str) -> int | None:
        """Reported only where the disk ignores case. The mounts answer for a file's own spelling."""
        is_hidden = (meant := spelt(path)) != path and self._layout.at(Path(meant)) == "hide"
        return errno.EACCES if is_hidden else None

    def on_write(self, write: PendingWrite, pid: int) -> int | None:
        write = _as_spelt(write) if self._layout.caseless else write
        is_users = self._is_users(write.path)
        if not (is_users or (write.source and self._is_users(write.source))):
            self._note_if_refused(write, pid)
            return None
        try:
            self._rules.check(write, pid)
            if is_users:
                self._note_secret(write.path)
                self._save_for_undo(write)
        except Answered as answered:
            return answered.code
        except Forbidden as error:
            self._refuse(f"{error}.")
            return errno.EPERM
        except ToolError as error:
            self._refuse(f"{str(error).rstrip('.')}. {denials.WAY_OUT}")
            return errno.EPERM
        return None

    def on_listen(self, host: str, port: int) -> None:
        if (ports := self._sandbox.ports) and self._from_thread(ports.publish(self, host, port)) is False:
            self._tell_of_clash(port)

    def _tell_of_clash(self, port: int) -> None:
        if port < FIRST_RANDOM_PORT:
            clash = "Commands now reach the sandbox's server there, while the user still reaches their own."
            self._tell(f"Port {port} is taken on the user's machine. {clash}")

    def on_failure(self, error: Exception) -> None:
        self._refuse(f"a change could not be followed, and so was not made ({error!r}). {denials.WAY_OUT}")

    def on_end(self) -> None:
        self._open_written_secrets()
        self._scope.after_writes()
        self._soon(self._close)

    def _note_if_refused(self, write: PendingWrite, pid: int) -> None:
        """The mounts decide. Python tries to cache each module that it loads, wherever that lies."""
        path = as_meant(write.path)
        if path.startswith("/proc/") and path.endswith(("/uid_map", "/gid_map", "/setgroups")):
            self._attempts.nested = program_of(pid) or "a program"
        if path.startswith(("/dev/", "/proc/", "/sys/", "/memfd:")) or "/__pycache__" in path:
            return
        with suppress(OSError):
            if write.operation == "remove" and not os.path.islink(path) and os.listdir(f"/proc/{pid}/root{path}"):
                return  # pruning empty folders tries the full ones above them too, which would stay anyway
        folder, writes = os.path.dirname(path), self._attempts.writes
        try:
            refused = bool(os.statvfs(f"/proc/{pid}/root{os.path.dirname(write.path)}").f_flag & os.ST_RDONLY)
        except OSError:
            refused = os.path.isdir(folder) and self._layout.entry(Path(folder)) not in self._layout.private
        if refused and Path(path) not in self._layout.private and len(writes) < _MOST_WRITES:
            writes[path] = write.operation == "mkdir"
        elif write.operation == "mkdir" and Path(folder) in self._layout.private and os.path.isdir(path):
            self._attempts.remade += [Path(path)] if within(path, self._policy.places.home) else []

    def _is_users(self, path: str) -> bool:
        """A cache stays the sandbox's own, even inside a folder that the user opened."""
        path += "/"
        if path.startswith(self._layered) and self._layout.entry(Path(path)) in self._layout.private:
            return False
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

    def _approve_git(self, text: str, danger: str) -> bool:
        return bool(self._from_thread(self._consent.to_run_git(text, danger)))

    def _approve_hooks(self, folder: Path) -> bool:
        return bool(self._from_thread(self._consent.to_set_up_hooks(folder, self._policy.places.name(folder))))

    def _tell(self, text: str) -> None:
        if text not in self._told and len(self._told) < denials.MOST_LINES:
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

    async def _follow(self, process: asyncio.subprocess.Process) -> None:
        """With no reports, it looks for the command's servers, and for the end of its last process."""
        sandbox, ended = self._sandbox, asyncio.ensure_future(process.wait())
        while not (await asyncio.wait([ended], timeout=_ALIVE_S))[0] or reaper.exists(-process.pid):
            for port in await sandbox.ports.publish_unreported(sandbox.doors) if sandbox.ports else ():
                self._tell_of_clash(port)
            await asyncio.sleep(_ALIVE_S if ended.done() else 0)
        self._close()

    def _tell_of_unguarded(self) -> None:
        for path, version in list(self._unguarded.items()):
            if version_of(path) != version:
                del self._unguarded[path]
                name = self._policy.places.name(path)
                self._tell(f"{name} is closed to commands, but appeared or changed while one ran. Check it, or /undo.")

    def _close(self) -> None:
        self._connections.close()
        self._consent.withdraw()


def _as_spelt(write: PendingWrite) -> PendingWrite:
    """A rename gives its target the spelling that it asks for."""
    folder, _, name = write.path.rpartition("/")
    path = os.path.join(spelt(folder), name) if write.operation == "rename" else spelt(write.path)
    return PendingWrite(write.operation, path, write.source and spelt(write.source), write.progress)


async def _beyond_its_view() -> str:
    servers = await asyncio.to_thread(users_servers)
    more = [f"{len(servers) - _MOST_SERVERS} more"] if len(servers) > _MOST_SERVERS else []
    listed = ", ".join([*(one_line(server) for server in servers[:_MOST_SERVERS]), *more])
    ports = f"the user listens on {listed}; connecting asks them" if servers else "nothing of the user's listens"
    way = "To see their other processes, use outside_sandbox."
    return f"commands see only the sandbox's processes and ports. Outside it, {ports}. {way}"
