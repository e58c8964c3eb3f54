"""One command's stay in the sandbox."""

import os
from collections.abc import Sequence
from itertools import count, product
from pathlib import Path

from msgspec.structs import replace

from agent.tool import Confinement, Stage, ToolError
from harness.features.permissions.guarded_files import GuardedFiles
from harness.features.permissions.judge import Grant, Policy, grant_for
from harness.features.permissions.repositories import runs_programs
from harness.features.permissions.sandbox import denials
from harness.features.permissions.sandbox.layout import Layout, lay_out
from harness.features.permissions.sandbox.sandbox import Sandbox
from harness.features.permissions.staging import Step
from harness.git import git_folders
from harness.paths import within
from tools.workspace import Workspace


class Confined(Confinement):
    observes = False

    def __init__(
        self, sandbox: Sandbox, workspace: Workspace, policy: Policy, grant: Grant, steps: Sequence[Step] = ()
    ) -> None:
        self._sandbox, self._workspace, self._policy, self._grant = sandbox, workspace, policy, grant
        self._layout = Layout()
        self._before: GuardedFiles | None = None
        self._links: dict[Path, str] = {}
        self._set_aside: list[str] = []
        self._earlier: list[Confined] = []  # checked before this one starts or, for a staged call, when it has ended
        self.stages: Sequence[Stage] = [self._stage(step, grant) for step in steps]

    def _stage(self, step: Step, whole: Grant) -> Stage:
        grant = replace(grant_for(self._policy, step.parts), opened=whole.opened)
        confined = Confined(self._sandbox, self._workspace, self._policy, grant)
        confined._earlier = list(self._earlier)
        self._earlier.append(confined)
        return Stage(step.after, step.command, confined)

    async def wrap(self, argv: list[str], cwd: Path, env: dict[str, str]) -> tuple[list[str], dict[str, str]]:
        sandbox, grant = self._sandbox, self._grant
        await self.set_aside()
        self._before = findings = await sandbox.findings()
        # A tracked .env often holds real values that were never committed, which `git diff` would print.
        tracked = await sandbox.tracked(findings.secrets, changed_too=grant.git) if grant.tracked else set()
        unprotected = sandbox.unprotected(self._policy.mode) if grant.workspace else []
        self._layout = lay_out(self._policy, grant, findings, sandbox.own_folders, unprotected, tracked)
        self._links = {path: os.readlink(path) for path in findings.controls if path.is_symlink()}
        wrapped = await sandbox.wrap(argv, cwd, env, self._layout)
        if not self._shows(cwd):
            root = self._workspace.cwd = self._workspace.root
            raise ToolError(f"Not run: the sandbox hides the working folder {cwd}. It is now {root}.")
        return wrapped

    def explain(self, output_tail: str, exit_code: int) -> str:
        policy = self._policy
        if self._grant.looks and not exit_code:
            return ""
        return denials.explain(output_tail, self._layout, policy.places, private_tmp=bool(policy.private_tmp))

    def outside_name(self, folder: Path) -> Path:
        for tmp, scratch in product(self._policy.private_tmp, self._policy.scratch):
            if within(folder, tmp) and not within(folder, *self._layout.access):
                return scratch / folder.relative_to(tmp)
        return folder

    def _shows(self, folder: Path) -> bool:
        meant = self.outside_name(folder)
        return self._layout.at(folder) != "hide" if meant == folder else meant.is_dir()

    async def set_aside(self) -> list[str]:
        """A mount can guard only what exists, so settings and hooks that the command created are renamed after it."""
        earlier = [line for confined in self._earlier for line in await confined._check()]
        return earlier + await self._check()

    async def _check(self) -> list[str]:
        before, places = self._before, self._policy.places
        if before is None or not self._grant.workspace:
            return self._set_aside
        made = [path for path in self._layout.absent if os.path.lexists(path)]
        made += [path for path, target in self._links.items() if os.path.lexists(path) and _target(path) != target]
        known = [folder for marker in before.repositories if marker not in made for folder in git_folders(marker)]
        for marker in set((await self._sandbox.findings()).repositories) - set(before.repositories):
            folders = [folder for folder in git_folders(marker) if not within(folder, *known)]
            if any(runs_programs(folder) or not places.in_workspace(folder) for folder in folders):
                made.append(marker)
        name = places.name
        self._before = None  # what appears from here on is not this command's doing
        self._set_aside = [
            f"A sandboxed command may not create {name(path)}. It is now {name(_rename(path))}." for path in made
        ]
        return self._set_aside


def _target(path: Path) -> str | None:
    return os.readlink(path) if path.is_symlink() else None


def _rename(path: Path) -> Path:
    names = (path.with_name(f"{path.name}.blocked{number or ''}") for number in count())
    return path.rename(next(name for name in names if not os.path.lexists(name)))
