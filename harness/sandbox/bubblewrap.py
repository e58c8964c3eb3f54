"""The Linux sandbox.

One idle process holds the session's network and process namespaces. Each layout gets a cell, which joins those and has
its own view of the files. Most sessions need one. When the holder ends, the kernel ends the rest.
"""

import asyncio
import json
import os
import re
import socket
import stat
import sys
import tempfile
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import ClassVar

from agent.tool import ToolError
from harness.paths import is_socket, private_dir, real, within
from harness.sandbox import seccomp, spawner
from harness.sandbox.backend import Abilities, Fittings
from harness.sandbox.caches import Cache
from harness.sandbox.cell import SpawnerCell
from harness.sandbox.layout import Layout, version_of
from harness.sandbox.observer import STAND_IN
from harness.sandbox.ports import Ports, listening_ports
from harness.sandbox.tripwires import Tripwires
from tools import processes

MOST_CELLS = 3  # each is an idle Python; the usual layout, plan mode's and one approval's fit
APPARMOR_CURE = """AppArmor forbids bubblewrap's namespaces, as on Ubuntu 24.04. To allow them:
  sudo apt install apparmor-profiles
  sudo cp /usr/share/apparmor/extra-profiles/bwrap-userns-restrict /etc/apparmor.d/
  sudo apparmor_parser -r /etc/apparmor.d/bwrap-userns-restrict"""

_APPARMOR_ERROR = re.compile(r"setting up uid map: Permission denied|RTM_NEWADDR")
# The holder is process 1, which has to collect orphans; ignoring the signal has the kernel do that.
# For each line that it is sent, it mounts the caches again (flag 32), so that the kernel forgets what it found missing.
_HOLD = """lay() { [ -z "$OVERLAYS" ] || "$RUN" -I -S -c "$LAY" $1; echo; }
trap '' CHLD; lay 0; while read -r _; do lay 32; done"""
# Lays each private cache over the user's. Where that fails, the private one stands alone.
_LAY = """
import ctypes, os, sys
flags, words = int(sys.argv[1]), [bytes.fromhex(word) for word in os.environ["OVERLAYS"].split()]
for target, options in zip(words[::2], words[1::2]):
    ctypes.CDLL(None).mount(b"overlay", target, b"overlay", flags, None if flags else options)
"""
_TO_OVERLAY = ("CAP_SYS_ADMIN", "CAP_DAC_OVERRIDE", "CAP_FOWNER", "CAP_CHOWN")
_PYTHON = os.path.realpath(sys.executable)


class Bubblewrap:
    can: ClassVar = Abilities(
        "bubblewrap",
        ("bwrap", "nsenter", "bash"),
        reports=True,
        separate=True,
        guards_names=True,
        private_tmp=(Path("/tmp"), Path("/var/tmp")),
    )

    def __init__(self, programs: Mapping[str, str], scratch: Path, caches: Sequence[Cache]) -> None:
        self._programs, self._scratch, self._caches = programs, scratch, caches
        tmp, wires = scratch / "tmp", private_dir(scratch / "tripwires")
        private = {folder: tmp for folder in self.can.private_tmp if folder.is_dir() and not folder.is_symlink()}
        self.fittings = Fittings((tmp, wires), private | {cache.place: cache.own for cache in caches})
        self.ports: Ports | None = Ports(self.new_socket, lambda: self.pid)
        self.tripwires: Tripwires | None = Tripwires(wires, lambda: self.pid)
        self._holder: processes.Group | None = None
        self.pid = 0  # of the holder
        self._refreshes = 0  # that the holder has yet to answer
        self._starting = asyncio.Lock()
        self._cells: dict[Hashable, SpawnerCell] = {}  # the last used comes last
        self._endings: set[asyncio.Task[bytes]] = set()
        self._relative: dict[str, list[str]] = {}
        (scratch / "unreadable").touch(0)
        with suppress(FileExistsError):
            os.mknod(scratch / "socket", stat.S_IFSOCK)
        (scratch / "socket").chmod(STAND_IN | 0o666)

    async def enter(self, layout: Layout) -> SpawnerCell:
        async with self._starting:
            if self._holder is None or self._holder.process.returncode is not None:
                await self._hold()
            while self._refreshes and self._holder and (answers := self._holder.process.stdout):
                await answers.readline()
                self._refreshes -= 1
            while True:
                shown = (path for path in self._host_sockets() if layout.at(path) != "hide")
                sockets = frozenset(_cover_for(path, layout) for path in shown)
                try:
                    return await self._cell_for(layout, sockets)
                except ToolError:
                    if all(map(os.path.exists, sockets)):  # or else one closed while it was being covered
                        raise

    async def _cell_for(self, layout: Layout, sockets: frozenset[Path]) -> SpawnerCell:
        key = layout.identity(), frozenset((path, version_of(path)) for path in sockets)
        self._cells = {known: cell for known, cell in self._cells.items() if cell.stands}
        self._cells[key] = cell = self._cells.pop(key, None) or await self._open(layout, sockets)
        if len(self._cells) > MOST_CELLS:
            self._cells.pop(next(iter(self._cells))).close()
        return cell

    async def new_socket(self, family: int) -> socket.socket:
        if (cell := next((cell for cell in reversed(self._cells.values()) if cell.stands), None)) is None:
            raise ToolError("The sandbox has closed.")
        return await cell.new_socket(family)

    def refresh_caches(self) -> None:
        if self._holder and (stdin := self._holder.process.stdin):
            stdin.write(b"\n")
            self._refreshes += 1

    def users_ports(self) -> set[int]:
        return listening_ports("self") - set(self.ports.published() if self.ports else ())

    async def close(self) -> None:
        if self.ports:
            self.ports.close()
        await self._let_go()

    async def _let_go(self) -> None:
        while self._cells:
            self._cells.popitem()[1].close()
        if self._holder:
            holder, self._holder, self._refreshes = self._holder, None, 0
            await holder.process.communicate(b"")
            holder.release()
        await asyncio.gather(*self._endings)

    async def _hold(self) -> None:
        await self._let_go()
        if os.uname().machine not in seccomp.SECCOMP_CALL:
            raise ToolError(f"it has no filter for {os.uname().machine}")
        argv = [self._programs["bwrap"], "--unshare-user", "--unshare-net", "--unshare-pid", "--unshare-ipc"]
        argv += ["--as-pid-1", "--cap-drop", "ALL", "--dev-bind", "/", "/", "--proc", "/proc"]
        argv += ["--tmpfs", str(self._scratch / "tripwires")]
        if overlays := [word for cache in self._caches if cache.users.is_dir() for word in _overlay(cache)]:
            argv += [word for name in _TO_OVERLAY for word in ("--cap-add", name)]
        # Not as arguments, or `pgrep -f cargo` in the sandbox would find the holder.
        env = {"RUN": _PYTHON, "LAY": _LAY, "OVERLAYS": " ".join(os.fsencode(word).hex() for word in overlays)}
        with tempfile.TemporaryFile(dir=self._scratch) as info:
            argv += ["--info-fd", str(info.fileno()), "--", self._programs["bash"], "--norc", "-pc", _HOLD]
            holder = await processes.start(argv, cwd=Path("/"), env=env, stdin=processes.PIPE, pass_fds=[info.fileno()])
            assert holder.process.stdout
            try:
                if not await holder.process.stdout.readline():
                    raise _refusal((await holder.process.communicate())[1])
            except BaseException:
                holder.stop()
                raise
            info.seek(0)
            self._holder, self.pid = holder, json.load(info)["child-pid"]

    async def _open(self, layout: Layout, sockets: frozenset[Path]) -> SpawnerCell:
        options = ["--unshare-user", "--cap-drop", "ALL", *self._mounts(layout, sockets), "--chdir", "/"]
        ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        ours.setblocking(False)
        # Options go through a descriptor, so that `pkill -f` in the sandbox cannot match a path among them.
        with theirs, tempfile.TemporaryFile(dir=self._scratch) as given, open(spawner.__file__, "rb") as script:
            given.write(b"".join(os.fsencode(word) + b"\0" for word in [*options, "--setenv", "RUN", _PYTHON]))
            given.seek(0)
            bwrap, nsenter, bash = (self._programs[name] for name in self.can.programs)
            argv = [nsenter, f"--target={self.pid}", "-U", "-n", "-p", "-m", "-i", "--preserve-credentials", bwrap]
            run = f'exec "$RUN" -I -S - {theirs.fileno()} {seccomp.SECCOMP_CALL[os.uname().machine]}'
            argv += ["--args", str(given.fileno()), "--", bash, "--norc", "-pc", run]
            env = {name: value for name, value in os.environ.items() if name in ("LANG", "LC_ALL", "LC_CTYPE")}
            descriptors = [given.fileno(), theirs.fileno()]
            group = await processes.start(argv, cwd=Path("/"), env=env, stdin=script, pass_fds=descriptors)
        ending = asyncio.create_task(_ending(group))
        self._endings.add(ending)
        ending.add_done_callback(self._endings.discard)
        try:
            if not await asyncio.get_running_loop().sock_recv(ours, 16):
                raise _refusal(await ending)
        except BaseException:
            ours.close()
            raise
        return SpawnerCell(ours, seccomp.program(reports=self.can.reports, reads=layout.caseless), self.can.reports)

    def _mounts(self, layout: Layout, sockets: frozenset[Path]) -> list[str]:
        mounts = {path: self._mount(path, layout) for path in layout.access}
        for path in sockets:
            mounts[path] = ["--perms", "000", "--tmpfs", str(path)] if path.is_dir() else self._cover(path)
        mounts[Path("/dev")] = ["--dev", "/dev"]
        # The way down to a folder inside a private one must not be something that a command can swap for a link.
        for path in [*layout.access, *layout.links]:
            way = next((up for up in path.parents if up.parent in layout.private or up in mounts), None)
            if way and way not in mounts and not within(path.parent, *(cache.users for cache in self._caches)):
                mounts[way] = ["--perms", "700", "--tmpfs", str(way)]  # as a socket's client may insist
        # A folder that anything is mounted on cannot be renamed, even when that mount is covered. Covered, it does
        # not split the workspace into file systems that `rename` cannot cross. /proc stays read-only with the rest,
        # or root could change the kernel's settings.
        words = ["--ro-bind", "/", "/", *(word for path in layout.pinned() for word in ("--tmpfs", str(path)))]
        words += [word for path in sorted(mounts) for word in mounts[path]]
        words += [word for link, target in layout.links.items() for word in ("--symlink", str(target), str(link))]
        return words + [
            word for path, mount in mounts.items() if "--tmpfs" in mount for word in ("--remount-ro", str(path))
        ]

    def _mount(self, path: Path, layout: Layout) -> list[str]:
        access = layout.access[path]
        if path in layout.private:
            return ["--bind", str(layout.private[path]), str(path)]
        if access != "hide":
            return ["--bind" if access == "write" else "--ro-bind-try", str(path), str(path)]
        if os.path.lexists(path) and not path.is_dir():
            return self._cover(path)
        # Opening it fails. It never looks empty, or git would take its files for deleted.
        leads_on = any(within(other.parent, path) for other in [*layout.access, *layout.links])
        return [*([] if leads_on or path in layout.surroundings else ["--perms", "000"]), "--tmpfs", str(path)]

    def _cover(self, file: Path) -> list[str]:
        """A socket still looks like one, since many a client checks that first. Its `connect` is then reported."""
        stand_in = "socket" if self.can.reports and is_socket(file) else "unreadable"
        return ["--ro-bind", str(self._scratch / stand_in), str(file)]

    def _host_sockets(self) -> Iterator[Path]:
        """A read-only mount does not stop a connection, so each is hidden. The sandbox's own are not in this list."""
        with open("/proc/net/unix", errors="surrogateescape") as table:
            rows = [line.rstrip("\n").split(None, 7) for line in table][1:]
        for name, inode in {row[7]: row[6] for row in reversed(rows) if len(row) > 7}.items():
            if name.startswith("@"):
                continue
            if not name.startswith("/") and inode not in self._relative:
                self._relative[inode] = _beside_processes(name)
            for path in [name] if name.startswith("/") else self._relative[inode]:
                if is_socket(path):
                    yield real(path)


class UnreportedBubblewrap(Bubblewrap):
    """For where seccomp's listener cannot be had. A process tree has one, which WSL2's mirrored networking takes."""

    can: ClassVar = Bubblewrap.can._replace(name="bubblewrap with no reports", reports=False, guards_names=False)


def _cover_for(socket_path: Path, layout: Layout) -> Path:
    """Root sees sockets in other users' closed folders, where bubblewrap cannot mount. It covers the folder."""
    groups = {os.getegid(), *os.getgroups()}
    for folder in reversed(socket_path.parents):
        with suppress(OSError):
            status = folder.stat()
            shift = 6 if status.st_uid == os.geteuid() else 3 if status.st_gid in groups else 0
            if not status.st_mode >> shift & 1 and not any(within(path, folder) for path in layout.access):
                return folder
    return socket_path


def _overlay(cache: Cache) -> tuple[str, str]:
    lower, upper, work = (re.sub(r"[\\,:]", r"\\\g<0>", str(path)) for path in (cache.users, cache.own, cache.work))
    return str(cache.own), f"lowerdir={lower},upperdir={upper},workdir={work},userxattr"


async def _ending(group: processes.Group) -> bytes:
    complaint = (await group.process.communicate())[1]
    group.release()
    return complaint


def _refusal(complaint: bytes) -> ToolError:
    said = complaint.decode(errors="replace").strip()
    return ToolError(APPARMOR_CURE if _APPARMOR_ERROR.search(said) else said)


def _beside_processes(name: str) -> list[str]:
    """The kernel lists a socket as it was bound, so a relative name starts from some process's folder."""
    paths = (f"/proc/{pid}/cwd/{name}" for pid in os.listdir("/proc") if pid.isdigit())
    return [os.path.realpath(path) for path in paths if is_socket(path)]
