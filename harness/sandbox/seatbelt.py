"""The macOS sandbox. It has no namespaces, so the loopback is the machine's own."""

import asyncio
import os
import re
import socket
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import ClassVar

from harness.paths import real
from harness.policy.rules import address, spells_out_address
from harness.sandbox.backend import Abilities, Fittings
from harness.sandbox.caches import PNPM_STORE, Cache
from harness.sandbox.cell import Spawned
from harness.sandbox.layout import Layout
from harness.sandbox.ports import Ports

_USER_TEMP_DIR = 65537  # for confstr
_LISTENER = re.compile(r"^tcp\S*\s+\d+\s+\d+\s+\S+\.(\d+)\s+\S+\s+LISTEN", re.MULTILINE)

# The Mach services are those for user names, logging, settings, certificates and sleep.
# The keychain's and the launcher's are left out.
_BASE = """(version 1)
(deny default)
(allow process-exec process-fork sysctl-read file-read* pseudo-tty ipc-posix-sem ipc-posix-shm user-preference-read)
(allow signal (target same-sandbox))
(allow process-info* (target same-sandbox))
(allow mach-lookup
  (global-name "com.apple.system.opendirectoryd.libinfo") (global-name "com.apple.system.opendirectoryd.membership")
  (global-name "com.apple.system.logger") (global-name "com.apple.logd") (global-name "com.apple.bsd.dirhelper")
  (global-name "com.apple.system.notification_center") (global-name "com.apple.FSEvents")
  (global-name "com.apple.PowerManagement.control") (global-name "com.apple.trustd.agent")
  (global-name "com.apple.cfprefsd.daemon") (global-name "com.apple.cfprefsd.agent"))
(allow iokit-open (iokit-registry-entry-class "RootDomainUserClient"))
(allow sysctl-write (sysctl-name "kern.grade_cputype"))
(allow file-write* file-ioctl (regex #"^/dev/ttys[0-9]+$"))
(allow file-write-data file-ioctl
  (literal "/dev/null") (literal "/dev/zero") (literal "/dev/ptmx") (literal "/dev/dtracehelper") (subpath "/dev/fd"))
(allow system-socket (socket-domain AF_UNIX))
(allow network-bind network-inbound (local ip "localhost:*"))
(allow network-outbound (remote ip "localhost:*"))
(allow network-bind (local unix-socket (subpath (param "TMP"))))
(allow network-outbound (remote unix-socket (subpath (param "TMP"))))"""

_RULES = {
    "write": "(allow file-read* file-write* (subpath {path}))",
    "read": "(allow file-read* (subpath {path})) (deny file-write* (subpath {path}))",
    "hide": "(deny file-read-data file-write* (subpath {path}))",
    "pin": "(deny file-write-unlink (literal {path}))",
}


class Seatbelt:
    # The user's own temporary folder takes 57 of the 103 bytes that a socket's path may have.
    can: ClassVar = Abilities(
        "Seatbelt", ("sandbox-exec",), reports=False, separate=False, guards_names=True, scratch_in="/tmp"
    )

    def __init__(self, programs: Mapping[str, str], scratch: Path, caches: Sequence[Cache]) -> None:
        self._program, self._scratch = programs["sandbox-exec"], scratch
        self._services: set[int] | None = None
        self.fittings = _fittings(scratch / "tmp", caches)
        self.ports: Ports | None = None

    def users_ports(self) -> set[int]:
        return self._services or set()

    async def close(self) -> None:
        """Nothing stands between commands."""

    async def enter(self, layout: Layout) -> "SeatbeltCell":
        """The user's servers are those that listened before the first command."""
        if self._services is None:
            self._services = await asyncio.to_thread(_listening_ports)
        closed = sorted(
            port for port in self._services if not spells_out_address(layout.allow, address("127.0.0.1", port))
        )
        return SeatbeltCell([self._program, *arguments_for(layout, self._scratch, closed), "--"])


class SeatbeltCell:
    def __init__(self, prefix: list[str]) -> None:
        self._prefix = prefix

    async def spawn(self, argv: Sequence[str], cwd: Path, env: Mapping[str, str], files: Mapping[int, int]) -> Spawned:
        process = await asyncio.create_subprocess_exec(
            *self._prefix,
            *argv,
            cwd=cwd,
            env=env,
            stdin=files[0],
            stdout=files[1],
            stderr=files[2],
            pass_fds=[number for number in files if number > 2],
            start_new_session=True,
        )
        return Spawned(process)

    async def new_socket(self, family: int = socket.AF_INET) -> socket.socket:
        return socket.socket(family)

    def close(self) -> None:
        """Nothing stands between commands."""


def arguments_for(layout: Layout, scratch: Path, closed_ports: Sequence[int]) -> list[str]:
    """A later rule wins, so the deepest paths come last. They go in as parameters, which need no quoting."""
    entries: list[tuple[Path, str]] = sorted([*layout.access.items(), *((path, "read") for path in layout.watched)])
    entries += [(path, "pin") for path in layout.pinned()]
    rules, parameters = [_BASE], [f"-DTMP={scratch / 'tmp'}"]
    rules += [f'(deny network-outbound (remote ip "localhost:{port}"))' for port in closed_ports]
    for number, (path, access) in enumerate(entries):
        rules.append(_RULES[access].format(path=f'(param "P{number}")'))
        if access != "hide" and access != "pin":  # a rule for one operation outranks one for `file-read*`
            rules.append(f'(allow file-read-data (subpath (param "P{number}")))')
        parameters.append(f"-DP{number}={path}")
    return ["-p", "\n".join(rules), *parameters]


def _users_temporary_folder() -> list[Path]:
    """A bare `mktemp` uses it, whatever TMPDIR says."""
    with suppress(OSError, ValueError):
        return [real(name) for name in [os.confstr(_USER_TEMP_DIR)] if name]
    return []


def _fittings(tmp: Path, caches: Sequence[Cache]) -> Fittings:
    """Nothing can be mounted here, so tools are sent to the project's own caches, which start empty.

    The user's pnpm refuses a project that was installed from another store. So that stays, and is read-only.
    """
    staying = [cache for cache in caches if cache.holds_programs or cache.variable == PNPM_STORE]
    moved = [cache for cache in caches if cache.variable.isidentifier() and cache not in staying]
    variables = {cache.variable: str(cache.own) for cache in moved}
    for poetry in (cache for cache in moved if cache.variable == "POETRY_CACHE_DIR"):  # its environments lie in it
        variables["POETRY_VIRTUALENVS_PATH"] = (
            os.environ.get("POETRY_VIRTUALENVS_PATH") or f"{poetry.place}/virtualenvs"
        )
    # Java would reach the loopback as ::ffff:127.0.0.1, which no rule can name.
    variables["JAVA_TOOL_OPTIONS"] = (
        f"{os.environ.get('JAVA_TOOL_OPTIONS', '')} -Djava.net.preferIPv4Stack=true".strip()
    )
    own = (tmp, *dict.fromkeys(cache.own.parent for cache in moved), *_users_temporary_folder())
    return Fittings(own, shown=tuple(cache.place for cache in staying), variables=variables)


def _listening_ports() -> set[int]:
    with suppress(OSError):
        table = subprocess.run(["/usr/sbin/netstat", "-anp", "tcp"], capture_output=True, text=True).stdout
        return set(map(int, _LISTENER.findall(table)))
    return set()
