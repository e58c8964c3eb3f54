"""The macOS sandbox. It has no namespaces, so the loopback is the machine's own."""

import asyncio
import os
import re
import socket
import subprocess
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import ClassVar

from harness.paths import real
from harness.policy.rules import address, spells_out_address
from harness.sandbox.backend import Abilities, Fittings
from harness.sandbox.caches import PNPM_STORE, Cache
from harness.sandbox.cell import Spawned
from harness.sandbox.layout import Layout
from harness.sandbox.ports import Ports
from harness.sandbox.tripwires import Tripwires

_USER_TEMP_DIR = 65537  # for confstr
# Some versions of macOS keep other programs' ports out of netstat's table, so lsof is asked too.
_PORT_LISTS = {
    ("/usr/sbin/netstat", "-anp", "tcp"): re.compile(r"^tcp\S*\s+\d+\s+\d+\s+\S+\.(\d+)\s+\S+\s+LISTEN", re.MULTILINE),
    ("/usr/sbin/lsof", "-nPb", "-iTCP", "-sTCP:LISTEN", "-Fn"): re.compile(r"^n.*:(\d+)$", re.MULTILINE),
}

# A rule for one operation outranks one for `file-read*` wherever it stands, so reading is always named in full.
_RULES = {
    "write": "(allow file-read-data file-write* (subpath {path}))",
    "read": "(allow file-read-data (subpath {path})) (deny file-write* (subpath {path}))",
    "hide": "(deny file-read-data file-write* (subpath {path}))",
    "pin": "(deny file-write-unlink (literal {path}))",
    "list": "(allow file-read-data (literal {path}))",  # Bun lists each folder above its own, and exits if it cannot
    "terminal": "(allow file-read-data file-write-data file-ioctl (literal {path}))",  # an interactive job's own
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
        self.tripwires: Tripwires | None = None

    def refresh_caches(self) -> None:
        """Its caches are not laid over the user's."""

    def users_ports(self) -> set[int]:
        return self._services or set()

    async def close(self) -> None:
        """Nothing stands between commands."""

    async def enter(self, layout: Layout) -> "SeatbeltCell":
        """The user's servers are those that listened before the first command."""
        if self._services is None:
            self._services = await asyncio.to_thread(_listening_ports)
        allowed = {port for port in self._services if spells_out_address(layout.allow, address("127.0.0.1", port))}
        arguments = partial(arguments_for, layout, self._scratch, sorted(self._services - allowed))
        return SeatbeltCell(lambda cwd, terminal: [self._program, *arguments(cwd, terminal), "--"])


class SeatbeltCell:
    def __init__(self, prefix: Callable[[Path, str | None], list[str]]) -> None:
        """`prefix` gives what confines a command that starts in that folder, with that terminal."""
        self._prefix = prefix

    async def spawn(self, argv: Sequence[str], cwd: Path, env: Mapping[str, str], files: Mapping[int, int]) -> Spawned:
        process = await asyncio.create_subprocess_exec(
            *self._prefix(cwd, _terminal_of(files)),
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


def arguments_for(
    layout: Layout, scratch: Path, closed_ports: Sequence[int], cwd: Path, terminal: str | None = None
) -> list[str]:
    """A later rule wins, so the deepest paths come last. They go in as parameters, which need no quoting."""
    entries: list[tuple[Path, str]] = sorted([*layout.access.items(), *((path, "read") for path in layout.watched)])
    # With no mount to hold it, the workspace itself could be moved to $TMPDIR, out from under its rules.
    entries += [(path, "pin") for path in (*layout.pinned(), *filter(os.path.isdir, layout.writable()))]
    entries += [(path, "list") for path in cwd.parents if layout.at(path) == "hide"]
    entries += [(Path(terminal), "terminal")] if terminal else []
    lines = Path(__file__).with_name("seatbelt.sb").read_text().splitlines()
    rules, parameters = [line for line in lines if line and not line.startswith(";")], [f"-DTMP={scratch / 'tmp'}"]
    rules += [f'(deny network-outbound (remote ip "localhost:{port}"))' for port in closed_ports]
    for number, (path, access) in enumerate(entries):
        rules.append(_RULES[access].format(path=f'(param "P{number}")'))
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
    ports: set[int] = set()
    for command, row in _PORT_LISTS.items():
        with suppress(OSError):
            ports.update(map(int, row.findall(subprocess.run(command, capture_output=True, text=True).stdout)))
    return ports


def _terminal_of(files: Mapping[int, int]) -> str | None:
    return os.ttyname(files[0]) if os.isatty(files[0]) else None
