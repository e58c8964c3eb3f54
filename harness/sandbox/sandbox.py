"""What lasts across the sandboxed commands of a session and its subagents."""

import asyncio
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from itertools import product
from pathlib import Path

from msgspec.structs import replace

from agent.text import one_line
from agent.tool import ToolError
from harness.paths import is_socket, private_dir, real, within
from harness.policy.access import granted_folders
from harness.policy.actions import Part
from harness.policy.places import Places
from harness.policy.rules import Rules, address
from harness.policy.verdicts import Grant, Policy
from harness.project import Checkout
from harness.repo.config import git_config
from harness.repo.folders import borrowed_objects
from harness.repo.git import GitError, repository_top
from harness.sandbox.backend import Abilities, Backend
from harness.sandbox.bubblewrap import APPARMOR_CURE, Bubblewrap, UnreportedBubblewrap
from harness.sandbox.caches import PNPM_STORE, Caches
from harness.sandbox.cell import Cell
from harness.sandbox.denials import WAY_OUT
from harness.sandbox.denied_diffs import DeniedDiffs
from harness.sandbox.guarded_files import GuardedFiles, GuardedFileScanner
from harness.sandbox.installers import installer_variables, node_variables, poetry_environments
from harness.sandbox.layout import Layout, Site, lay_out, version_of
from harness.sandbox.ports import Ports
from harness.sandbox.relay import Door
from harness.sandbox.seatbelt import Seatbelt
from harness.sandbox.secret_files import SecretFiles
from harness.sandbox.signing import Signer
from harness.sandbox.toolchains import toolchains
from harness.sandbox.trial import try_out
from harness.sandbox.tripwires import Tripwires
from harness.sandbox.variable_users import Loaders
from harness.settings.schema import Mode
from tools.letter_case import ignores_case
from tools.stamps import stamp_at

# The first that passes its trial is used. They need the same programs.
BACKENDS: tuple[type[Backend], ...] = (Seatbelt,) if sys.platform == "darwin" else (Bubblewrap, UnreportedBubblewrap)
OTHER_SPELLINGS = (
    "with no reports from the kernel, it cannot guard files on a disk that ignores case. "
    "In WSL, keep the project on the Linux disk, or use NAT networking."
)
_LAYOUTS_KEPT = 8
# The user's own proxy, and the ways to their agents and their desktop.
# Also $OLDPWD: a shell looks for that folder as it starts, which would trip a wire.
_WITHHELD = re.compile(
    r"\w+_proxy|SSH_AUTH_SOCK|GPG_AGENT_INFO|DBUS_SESSION_BUS_ADDRESS|XDG_RUNTIME_DIR|TMUX|OLDPWD", re.IGNORECASE
)
_TEMPORARY = ("TMPDIR", "TMP", "TEMP", "CHROME_CONFIG_HOME")  # headless Chrome needs a profile that it can write
_NO_UPDATE_CHECKS = {"PIP_DISABLE_PIP_VERSION_CHECK": "1", "npm_config_update_notifier": "false"}  # each would ask
_PATH_SETTINGS = ("core.excludesfile", "core.attributesfile", "core.hookspath", "commit.template", "init.templatedir")

Unprotected = Callable[[Mode], list[Path]]  # what undo could not bring back, so no unobserved command may change it


class Sandbox:
    def __init__(self, places: Places, deny: Rules, enabled: bool, project_name: str, unprotected: Unprotected) -> None:
        self.places, self._deny, self._project_name, self._unprotected = places, deny, project_name, unprotected
        self._scanners: dict[Path, GuardedFileScanner] = {}
        self._kind = BACKENDS[0]
        self._backend: Backend | None = None
        self._scratch: tempfile.TemporaryDirectory[str] | None = None
        self._caches: Caches | None = None
        self._starting = asyncio.Lock()
        self._missing = "" if enabled else "permissions.sandbox is off"
        self._programs: dict[str, str] = {}
        self._layouts: dict[Hashable, tuple[Hashable, Layout]] = {}
        self._environment: dict[str, str] = {}
        self.ports: Ports | None = None  # once it has started, if it has a network of its own
        self.own_folders: tuple[Path, ...] = ()  # the temporary folder first, once it has started
        self.tripwires: Tripwires | None = None
        self.secrets = SecretFiles()
        self.loaders = Loaders()
        self.made: set[str] = set()  # the git folders that its commands created
        self.doors: set[Door] = set()  # the proxy of each running command

    @property
    def can(self) -> Abilities:
        """Until it has started, those of the backend that will be tried first."""
        return self._kind.can

    @property
    def private_tmp(self) -> tuple[Path, ...]:
        return self.can.private_tmp

    @property
    def missing(self) -> str:
        """Why there is no sandbox, as far as is known without starting one."""
        if not self._programs and not self._missing:
            self._programs = {name: self._find(name) for name in self.can.programs}
            absent = [name for name, path in self._programs.items() if not path]
            self._missing = f"{absent[0].replace('bwrap', 'bubblewrap')} is not installed" if absent else ""
        return self._missing

    @property
    def observes(self) -> bool:
        return self.can.reports and not self.missing

    async def start(self) -> None:
        """Tries it out, since a container or the kernel's settings may forbid it."""
        async with self._starting:
            if self._backend or self.missing:
                return
            failures: list[Exception] = []
            for self._kind in BACKENDS:
                try:
                    await self._start()
                    return
                except (OSError, ToolError) as error:
                    await self._stop()
                    failures.append(error)
                except asyncio.CancelledError:
                    await self._stop()
                    raise
                if isinstance(failures[-1], TimeoutError):  # a busy machine must not settle for a lesser one
                    break
            why = str(failures[-1])
            said = why if why in (APPARMOR_CURE, OTHER_SPELLINGS) else ""
            self._missing = said or f"it could not start ({one_line(why, 200) or 'it did not answer'})"

    async def layout_for(self, policy: Policy, grant: Grant) -> Layout:
        """One that was made before serves again, until a file that it guards is replaced."""
        opened = [*granted_folders(policy, "read", "edit"), *grant.writable, *(() if grant.looks else grant.shown)]
        found = await self.findings(also=[*opened, *grant.searched])
        secrets = await asyncio.to_thread(self.secrets.closed, found.secrets) if found.secrets else ()
        found = found._replace(secrets=secrets, controls=tuple(p for p in found.controls if str(p) not in self.made))
        allowed = (rule.base for rule in policy.allow.of("net").rules if rule.base)
        sockets = tuple(path for path in (*allowed, *grant.sockets) if self.observes and is_socket(path))
        grant = replace(grant, sockets=sockets)
        uncovered = () if self.observes or not grant.workspace else tuple(self._unprotected(policy.mode))
        site = self._site._replace(environments=self._poetry_environments())
        key = (
            site.environments,
            policy.places.folders,
            policy.places.controls,
            policy.allow,
            replace(grant, looks=False, opaque=False, variables=(), surveys=False),
            found,
            uncovered,
        )
        state, layout = self._layouts.get(key, (None, None))
        if layout is None or state != _state_of(layout):
            if self._denied_diffs:
                self._denied_diffs.add(path for path in found.denied if policy.deny.match("read", path))
            layout = await asyncio.to_thread(lay_out, policy, grant, site, found, uncovered)
            self._layouts = dict(list(self._layouts.items())[-_LAYOUTS_KEPT:]) | {key: (_state_of(layout), layout)}
        return layout

    async def enter(self, layout: Layout) -> Cell:
        if self._backend is None:
            raise ToolError("Not run: the sandbox has closed.")
        if layout.caseless and not self.can.guards_names:
            raise ToolError(f"Not run: this sandbox cannot guard a folder on a disk that ignores case. {WAY_OUT}")
        return await self._backend.enter(layout)

    def refresh_caches(self) -> None:
        if self._backend:
            self._backend.refresh_caches()

    def environment(self, given: Mapping[str, str]) -> dict[str, str]:
        kept = {name: value for name, value in given.items() if not _WITHHELD.fullmatch(name)}
        if self._caches:
            store = self._caches.place(PNPM_STORE)
            kept |= installer_variables(self._folders, store, bool(self._poetry_environments()))
        return kept | self._environment

    def real_tmp(self, parts: Sequence[Part], cwd: Path) -> tuple[Path, ...]:
        """The folders of the machine's /tmp that a command must mean: it looks there before it writes there."""
        found: dict[Path, bool] = {}
        uses = [(cwd, False)]
        for part in parts:
            uses += [(path, True) for path in part.writes if part.kind not in ("git", "history")]
            uses += [(path, False) for path in (*part.reads, *part.mentions, *part.lists, *part.searches)]
        for (path, is_write), folder in product(uses, self.private_tmp if self.own_folders else ()):
            if within(path.parent, folder) and (top := folder / path.relative_to(folder).parts[0]) not in found:
                own = self.own_folders[0] / top.name
                is_used = is_write or own.is_file() or (own.is_dir() and any(own.iterdir()))
                found[top] = top.is_dir() and not is_used
        return tuple(top for top, is_real in found.items() if is_real)

    def own_name(self, path: Path) -> Path | None:
        """Where a path under the sandbox's own /tmp really is."""
        for folder, scratch in product(self.private_tmp, self.own_folders[:1]):
            if within(path.parent, folder) and not (within(path, scratch) or self.places.in_workspace(path)):
                return scratch / path.relative_to(folder)
        return None

    @property
    def served(self) -> tuple[str, ...]:
        """The addresses on the user's loopback that lead to its servers."""
        return tuple(address("localhost", port) for port in self.ports.published()) if self.ports else ()

    def users_ports(self) -> set[int]:
        """Those of the user's own servers. It blocks."""
        return self._backend.users_ports() if self._backend else set()

    def is_current(self) -> bool:
        """Whether no folder needs a look."""
        return all(scanner.is_current() for scanner in self._scanners_of(()))

    async def findings(self, *, thorough: bool = False, also: Iterable[Path] = ()) -> GuardedFiles:
        found = []
        for scanner in self._scanners_of(also):
            found.append(scanner.found if scanner.is_current() else await asyncio.to_thread(scanner.update, thorough))
        return GuardedFiles.merged(found)

    def secret_files(self) -> tuple[Path, ...]:
        """The first call walks the workspace."""
        return GuardedFiles.merged([scanner.update(thorough=False) for scanner in self._scanners_of(())]).secrets

    async def close(self) -> None:
        for scanner in self._scanners.values():
            scanner.close()
        await self._stop()

    def _poetry_environments(self) -> tuple[Path, ...]:
        return poetry_environments(self._caches.place("POETRY_CACHE_DIR"), self._folders) if self._caches else ()

    def _scanners_of(self, also: Iterable[Path]) -> list[GuardedFileScanner]:
        places, top = self.places, repository_top(self.places.root)
        folders = {*places.folders, *map(real, places.skills), *also, *([top] if top else [])}
        folders -= {top} if top and within(places.home, top) and top not in places.folders else set()
        tops = sorted(each for each in folders if os.path.isdir(each) and not within(each, *(folders - {each})))
        for each in tops:
            if each not in self._scanners:
                self._scanners[each] = GuardedFileScanner(each, self._deny.confining())
        return [self._scanners[each] for each in tops]

    async def _start(self) -> None:
        if not self.can.guards_names and any(map(ignores_case, self.places.folders)):
            raise ToolError(OTHER_SPELLINGS)
        found = await asyncio.to_thread(toolchains, self.places.home, self.places.root)
        self.places = places = replace(self.places, toolchains=found)
        self._folders = Checkout.at(places.root).folders
        self._scratch = tempfile.TemporaryDirectory(
            prefix="plimsoll-", dir=self.can.scratch_in, ignore_cleanup_errors=True
        )
        scratch, self._caches = real(self._scratch.name), Caches(self._project_name, places.root)
        tmp, programs = private_dir(scratch / "tmp"), private_dir(scratch / "bin")
        for folder in filter(places.in_workspace, places.own):
            private_dir(folder)  # or a command could create it
        try:
            settings, files = await asyncio.to_thread(git_config, top := repository_top(places.root) or places.root)
            files = files + await asyncio.to_thread(borrowed_objects, top)
        except GitError:  # git says so itself, to the first command that needs it
            settings, files = {}, []
        files = files + [
            places.root / os.path.expanduser(settings[name]) for name in _PATH_SETTINGS if settings.get(name)
        ]
        self.signer = Signer(settings, programs)
        self._denied_diffs = DeniedDiffs(settings, programs) if self._deny.confining().of("read") else None
        for_git = self.signer.git_settings | (self._denied_diffs.git_settings if self._denied_diffs else {})
        self._environment = dict.fromkeys(_TEMPORARY, str(tmp)) | _for_git(for_git) | node_variables()
        own_daemons = f"-Dorg.gradle.daemon.registry.base={tmp}/gradle"  # or it would hand builds to the user's
        self._environment |= _NO_UPDATE_CHECKS | {"GRADLE_OPTS": f"{os.environ.get('GRADLE_OPTS', '')} {own_daemons}"}
        caches = [cache for cache in self._caches.all if not places.in_workspace(cache.place)]
        self._backend = backend = self._kind(self._programs, scratch, caches)
        fittings = backend.fittings
        self.own_folders, self.ports, self.tripwires = fittings.own, backend.ports, backend.tripwires
        self._environment |= fittings.variables
        layered = (cache.place for cache in caches if cache.place in fittings.private and cache.users == cache.place)
        self.places = replace(places, caches=tuple(layered))
        shown = (*files, *fittings.shown, programs)
        self._site = Site(scratch, self.own_folders, fittings.private, shown, self.observes, tripwires=self.tripwires)
        await try_out(backend, private_dir(tmp / "trial"), self._find("bash") or "/bin/sh")

    async def _stop(self) -> None:
        backend, scratch, self._backend, self._scratch, self.own_folders = self._backend, self._scratch, None, None, ()
        while self.doors:
            self.doors.pop().close()
        if backend:
            await backend.close()
        if self._caches:
            self._caches.close()
            self._caches = None
        if scratch:
            await asyncio.to_thread(scratch.cleanup)

    def _find(self, name: str) -> str:
        """It runs outside the sandbox, so it must not come from where a command can write."""
        folders = [folder for folder in os.get_exec_path() if os.path.isabs(folder)]
        places = self.places
        safe = [
            each
            for each in folders
            if not places.in_workspace(real(each)) or places.is_system(real(each), sandboxed=False)
        ]
        return shutil.which(name, path=os.pathsep.join(safe)) or ""


def _state_of(layout: Layout) -> Hashable:
    return layout.identity(), stamp_at(*layout.wired), *map(version_of, layout.watched)


def _for_git(settings: Mapping[str, str]) -> dict[str, str]:
    """They come after any that the user's own environment gives."""
    count, variables = int(os.environ.get("GIT_CONFIG_COUNT") or 0), dict[str, str]()
    for number, (name, value) in enumerate(settings.items(), count):
        variables |= {f"GIT_CONFIG_KEY_{number}": name, f"GIT_CONFIG_VALUE_{number}": value}
        variables["GIT_CONFIG_COUNT"] = str(number + 1)
    return variables
