"""What lasts across the sandboxed commands of a session and its subagents."""

import asyncio
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from agent.text import one_line
from agent.tool import ToolError
from harness.features.permissions.guarded_files import GLANCED_FOLDERS, GuardedFiles, GuardedFileScanner
from harness.features.permissions.places import Places
from harness.features.permissions.rules import Rules
from harness.features.permissions.sandbox import bubblewrap, seatbelt
from harness.features.permissions.sandbox.layout import Access, Layout
from harness.git import blob_id
from harness.paths import cache_dir, private_dir, real
from harness.project import Project
from harness.settings.schema import Mode
from tools import processes

_SYSTEM = seatbelt if sys.platform == "darwin" else bubblewrap
TRIAL_S = 20  # it takes milliseconds, even on a busy machine
# Prints the read-only file's line, and the hidden file's only if that can be read.
_TRIAL = """set -e; /bin/sh -c 'echo > made' > /dev/null; read -r line < inner/fixed; echo "$line"
{ echo changed > inner/fixed || :; read -r line < inner/hidden || line=; } 2> /dev/null
[ "$line" != original ] || echo "$line"
"""
_CACHE_VARIABLES = {
    "npm_config_cache": "npm",
    "YARN_CACHE_FOLDER": "yarn",
    "PIP_CACHE_DIR": "pip",
    "UV_CACHE_DIR": "uv",
    "GOCACHE": "go-build",
    "CCACHE_DIR": "ccache",
}
# These folders of ~/.cache hold things that are installed, which could not be fetched again without a network.
_INSTALLED_IN_CACHE = ("pypoetry", "ms-playwright", "puppeteer", "Cypress", "node", "huggingface", "torch")
_WITHHELD = re.compile(
    r"(?:https?|all|ftp)_proxy|SSH_AUTH_SOCK|GPG_AGENT_INFO|DBUS_SESSION_BUS_ADDRESS|XDG_RUNTIME_DIR|TMUX"
    r"|.*_(?:TOKEN|API_KEY|ACCESS_KEY|CLIENT_SECRET)",
    re.IGNORECASE,
)

Unprotected = Callable[[Mode], list[Path]]  # what undo could not bring back, so that no command may change it


class Sandbox:
    def __init__(self, places: Places, deny: Rules, enabled: bool, project: Project, unprotected: Unprotected) -> None:
        self._places, self._project, self.unprotected = places, project, unprotected
        self._scanner, self._skills = (
            GuardedFileScanner(places.folders, deny),
            GuardedFileScanner([*{*map(real, places.skills)}], deny),
        )
        self._backend: bubblewrap.Bubblewrap | seatbelt.Seatbelt | None = None
        self._scratch: tempfile.TemporaryDirectory[str] | None = None
        self._starting = asyncio.Lock()
        self._missing = "" if enabled else "permissions.sandbox is off"
        self._programs: dict[str, str] = {}
        self.own_folders: tuple[Path, ...] = ()  # the temporary folder and the cache, once it has started
        self.private_tmp: tuple[Path, ...] = _SYSTEM.PRIVATE_TMP

    @property
    def missing(self) -> str:
        """Why there is no sandbox, as far as is known without starting one."""
        if not self._programs and not self._missing:
            self._programs = {name: self._find(name) for name in _SYSTEM.PROGRAMS}
            absent = [name for name, path in self._programs.items() if not path]
            self._missing = f"{absent[0].replace('bwrap', 'bubblewrap')} is not installed" if absent else ""
        return self._missing

    async def start(self) -> None:
        """Tries it out, since a container or the kernel's settings may forbid it."""
        async with self._starting:
            if self._backend or self.missing:
                return
            try:
                await self._start()
            except (OSError, ToolError) as error:
                await self._stop()
                self._missing = f"it could not start ({one_line(str(error), 200) or 'it did not answer'})"
            except asyncio.CancelledError:
                await self._stop()
                raise

    async def wrap(
        self, argv: list[str], cwd: Path, env: dict[str, str], layout: Layout
    ) -> tuple[list[str], dict[str, str]]:
        if self._backend is None:
            raise ToolError("Not run: the sandbox has closed.")
        tmp, cache = self.own_folders
        env = {name: value for name, value in env.items() if not _WITHHELD.fullmatch(name)}
        env |= dict.fromkeys(("TMPDIR", "TMP", "TEMP"), str(tmp)) | {"XDG_CACHE_HOME": str(cache)}
        env |= {name: f"{cache}/{folder}" for name, folder in _CACHE_VARIABLES.items()}
        return await self._backend.wrap(argv, cwd, env, layout)

    async def findings(self, *, thorough: bool = False) -> GuardedFiles:
        return await asyncio.to_thread(self._look, None if thorough else GLANCED_FOLDERS)

    async def tracked(self, files: Sequence[Path], *, changed_too: bool) -> set[Path]:
        """Git is not asked which have changed, since it would run their filters outside the sandbox."""
        root = self._places.root
        files = [file for file in files if file.is_relative_to(root)]
        if not files or not (git := self._find("git")):
            return set()
        argv = [git, "--literal-pathspecs", "-c", "core.fsmonitor=", "ls-files", "-sz", "--", *map(str, files)]
        _, output, _ = await _run(argv, root, processes.environment())
        rows = (os.fsdecode(row).split("\t", 1) for row in output.split(b"\0") if row)
        blobs = {root / name: entry.split()[1] for entry, name in rows}
        return {file for file, blob in blobs.items() if changed_too or _holds(file, blob)}

    async def close(self) -> None:
        self._scanner.stopped = self._skills.stopped = True
        await self._stop()

    def _look(self, most: int | None) -> GuardedFiles:
        found, skills = self._scanner.update(most), self._skills.update(most)
        return found._replace(secrets=found.secrets + skills.secrets, denied=found.denied + skills.denied)

    async def _start(self) -> None:
        self._scratch = tempfile.TemporaryDirectory(prefix="plimsoll-", ignore_cleanup_errors=True)
        scratch = real(self._scratch.name)
        cache = real(private_dir(cache_dir() / "sandbox" / self._project.folder.name))
        for folder in filter(self._places.in_workspace, self._places.own):
            private_dir(folder)  # or a command could create it
        for name in _INSTALLED_IN_CACHE:
            if (installed := cache_dir().parent / name).is_dir():
                with suppress(FileExistsError):
                    (cache / name).symlink_to(installed)
        self.own_folders = (private_dir(scratch / "tmp"), cache)
        backend = seatbelt.Seatbelt if _SYSTEM is seatbelt else bubblewrap.Bubblewrap
        self._backend = backend(self._programs, scratch)
        await self._try_out(private_dir(scratch / "tmp/trial"))

    async def _try_out(self, folder: Path) -> None:
        """With a rule of each kind, since any of them may fail to load, stop every command, or stop nothing."""
        for name in ("fixed", "hidden"):
            (private_dir(folder / "inner") / name).write_text("original\n")
        access: dict[Path, Access] = {folder: "write", folder / "inner/fixed": "read", folder / "inner/hidden": "hide"}
        layout = Layout(access, absent=[folder / "absent"])
        argv, env = await self.wrap([self._find("bash") or "bash", "-c", _TRIAL], folder, {}, layout)
        async with asyncio.timeout(TRIAL_S):
            code, output, complaint = await _run(argv, folder, env)
        if code or output != b"original\n" or (folder / "inner/fixed").read_text() != "original\n":
            said = complaint.decode(errors="replace").strip() if code else ""
            raise ToolError(said or "a trial command was not confined as it should be")
        shutil.rmtree(folder)

    async def _stop(self) -> None:
        backend, scratch, self._backend, self._scratch, self.own_folders = self._backend, self._scratch, None, None, ()
        if backend:
            await backend.close()
        if scratch:
            await asyncio.to_thread(scratch.cleanup)

    def _find(self, name: str) -> str:
        """It runs outside the sandbox, so it must not come from where a command can write."""
        folders = [folder for folder in os.get_exec_path() if os.path.isabs(folder)]
        places = self._places
        safe = [
            each
            for each in folders
            if not places.in_workspace(real(each)) or places.is_system(real(each), sandboxed=False)
        ]
        return shutil.which(name, path=os.pathsep.join(safe)) or ""


def _holds(file: Path, blob: str) -> bool:
    with suppress(OSError):
        return blob == blob_id(file.read_bytes())
    return False


async def _run(argv: list[str], cwd: Path, env: dict[str, str]) -> tuple[int | None, bytes, bytes]:
    group = await processes.start(argv, cwd=cwd, env=env)
    try:
        output, complaint = await group.process.communicate()
    except BaseException:
        group.stop()
        raise
    group.release()
    return group.process.returncode, output, complaint
