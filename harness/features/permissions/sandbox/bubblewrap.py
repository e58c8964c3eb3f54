"""The Linux sandbox.

One idle process holds the session's network and process namespaces. Each command joins those, so that it can reach
and stop what earlier ones started, and gets its own view of the files. When the holder ends, the kernel ends the rest.
"""

import asyncio
import hashlib
import json
import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from agent.tool import ToolError
from harness.features.permissions.sandbox import seccomp
from harness.features.permissions.sandbox.layout import Layout
from harness.paths import real, within
from tools import processes

PROGRAMS = ("bwrap", "nsenter", "bash")
PRIVATE_TMP = (Path("/tmp"), Path("/var/tmp"))
MOST_MOUNTS = 1_000  # bubblewrap takes quadratic time over them: some two seconds at this number
STAND_IN = "# Plimsoll's sandbox hides this file, since it may hold secrets.\n"  # a comment in most such formats

# The holder is process 1, which has to collect orphans; ignoring the signal has the kernel do that.
_HOLD = "trap '' CHLD; echo; while read -r _; do :; done"
# Options go through a descriptor, so that `pkill -f` in the sandbox cannot match a path among them.
_ENTER = 'exec {options}<"$1" {filter}<"$2"; exec "${@:3:9}" --args $options --seccomp $filter -- "${@:12}"'


class Bubblewrap:
    def __init__(self, programs: dict[str, str], scratch: Path) -> None:
        self._programs, self._scratch = programs, scratch
        self._holder: processes.Group | None = None
        self._pid = 0
        self._starting = asyncio.Lock()
        self._relative: dict[str, list[str]] = {}
        (scratch / "filter").write_bytes(seccomp.program())
        (scratch / "stand-in").write_text(STAND_IN)
        (scratch / "unreadable").touch(0)

    async def wrap(
        self, argv: list[str], cwd: Path, env: dict[str, str], layout: Layout
    ) -> tuple[list[str], dict[str, str]]:
        async with self._starting:
            if self._holder is None or self._holder.process.returncode is not None:
                await self._hold()
        # The loader's variables may name libraries in the workspace, which must not load before the sandbox stands.
        loader = {name: value for name, value in env.items() if name.startswith("LD_")}
        options = ["--unshare-user", "--cap-drop", "ALL", *self._mounts(layout, env), "--chdir", str(cwd)]
        options += [word for pair in loader.items() for word in ("--setenv", *pair)]
        data = b"".join(os.fsencode(word) + b"\0" for word in options)
        if not (file := self._scratch / hashlib.sha256(data).hexdigest()).exists():
            file.write_bytes(data)
        bwrap, nsenter, bash = (self._programs[name] for name in PROGRAMS)
        enter = [nsenter, f"--target={self._pid}", "-U", "-n", "-p", "-m", "-i", "--preserve-credentials", bwrap]
        wrapped = [bash, "--norc", "-pc", _ENTER, "sandbox", str(file), str(self._scratch / "filter"), *enter, *argv]
        return wrapped, {name: value for name, value in env.items() if name not in loader}

    async def close(self) -> None:
        if self._holder:
            holder, self._holder = self._holder, None
            await holder.process.communicate(b"")
            holder.release()

    async def _hold(self) -> None:
        await self.close()
        argv = [self._programs["bwrap"], "--unshare-user", "--unshare-net", "--unshare-pid", "--unshare-ipc"]
        argv += ["--as-pid-1", "--cap-drop", "ALL", "--dev-bind", "/", "/", "--proc", "/proc"]
        with open(self._scratch / "holder", "w+b") as info:
            argv += ["--info-fd", str(info.fileno()), "--", self._programs["bash"], "--norc", "-pc", _HOLD]
            holder = await processes.start(argv, cwd=Path("/"), env={}, stdin=processes.PIPE, pass_fds=[info.fileno()])
            assert holder.process.stdout
            try:
                if not await holder.process.stdout.readline():
                    raise ToolError((await holder.process.communicate())[1].decode(errors="replace").strip())
            except BaseException:
                holder.stop()
                raise
            info.seek(0)
            self._holder, self._pid = holder, json.load(info)["child-pid"]

    def _mounts(self, layout: Layout, env: dict[str, str]) -> list[str]:
        layout.hide([Path("/run"), self._scratch])
        private = [
            path for path in PRIVATE_TMP if path.is_dir() and not path.is_symlink() and path not in layout.access
        ]
        mounts = {path: ["--bind", str(self._scratch / "tmp"), str(path)] for path in private}
        covered = [*mounts, Path("/run")]
        programs = [Path(folder) for folder in env.get("PATH", "").split(os.pathsep) if within(folder, *covered)]
        programs = [folder.parent if folder.name == "bin" and len(folder.parts) > 3 else folder for folder in programs]
        for path in sorted({*layout.shown, *programs}):
            if path not in covered and self._is_covered(path, layout) and path.is_dir():
                layout.access[path] = "read"
        layout.hide(path for path in self._host_sockets() if not self._is_covered(path, layout))
        # The way down to a folder inside a temporary one must not be something that a command can swap for a link.
        inside = [path for path in layout.access if within(path, *mounts) and path not in mounts]
        for path in (next(up for up in (path, *path.parents) if up.parent in mounts) for path in inside):
            layout.access.setdefault(path, "hide")
        pinned = layout.pinned()
        if len(layout.access) + len(pinned) > MOST_MOUNTS:
            raise ToolError(
                f"Not run: the sandbox would have to guard over {MOST_MOUNTS} secret, denied or ignored files one by "
                "one. Tell the user, or ask to run it with outside_sandbox."
            )
        mounts[Path("/dev")] = ["--dev", "/dev"]
        mounts |= {path: self._mount(path, layout) for path in layout.access}
        # A folder that anything is mounted on cannot be renamed, even when that mount is covered. Covered, it does
        # not split the workspace into file systems that `rename` cannot cross. /proc stays read-only with the rest,
        # or root could change the kernel's settings.
        words = ["--ro-bind", "/", "/", *(word for path in pinned for word in ("--tmpfs", str(path)))]
        words += [word for path in sorted(mounts) for word in mounts[path]]
        words += [word for link, target in layout.links.items() for word in ("--symlink", str(target), str(link))]
        return words + [
            word for path, mount in mounts.items() if "--tmpfs" in mount for word in ("--remount-ro", str(path))
        ]

    def _mount(self, path: Path, layout: Layout) -> list[str]:
        access = layout.access[path]
        if access != "hide":
            return ["--bind" if access == "write" else "--ro-bind-try", str(path), str(path)]
        # Git must fail on what is hidden, rather than commit a stand-in or take a folder's files for deleted.
        if path.is_dir():
            sealed = layout.grant.tracked and layout.at(path.parent) == "write"
            sealed = sealed and not any(within(other.parent, path) for other in layout.access)
            return [*(["--perms", "000"] if sealed else []), "--tmpfs", str(path)]
        return ["--ro-bind", str(self._scratch / ("unreadable" if layout.grant.git else "stand-in")), str(path)]

    def _is_covered(self, path: Path, layout: Layout) -> bool:
        """Whether the sandbox's own /tmp or /run is in front of it."""
        for up in (path, *path.parents):
            if up in PRIVATE_TMP or up == Path("/run"):
                return layout.access.get(up, "hide") == "hide"
            if up in layout.access:
                return False
        return False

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
                if _is_socket(path):
                    yield real(path)


def _beside_processes(name: str) -> list[str]:
    """The kernel lists a socket as it was bound, so a relative name starts from some process's folder."""
    paths = (f"/proc/{pid}/cwd/{name}" for pid in os.listdir("/proc") if pid.isdigit())
    return [os.path.realpath(path) for path in paths if _is_socket(path)]


def _is_socket(path: str) -> bool:
    with suppress(OSError):
        return stat.S_ISSOCK(os.stat(path).st_mode)
    return False
