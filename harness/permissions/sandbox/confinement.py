"""One command's stay in the sandbox."""

from __future__ import annotations

import os
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

from agent.tool import ToolError
from harness.permissions.judge import Grant, Policy
from harness.permissions.places import within
from harness.permissions.repositories import git_folders, runs_programs
from harness.permissions.sandbox import denials
from harness.permissions.sandbox.layout import Layout, lay_out
from harness.permissions.survey import Findings
from harness.undo.feature import unprotected_paths

if TYPE_CHECKING:
    from harness.permissions.sandbox.sandbox import Sandbox
    from harness.session.session import Session


class Confined:
    def __init__(self, sandbox: Sandbox, session: Session, policy: Policy, grant: Grant) -> None:
        self._sandbox, self._session, self._policy, self._grant = sandbox, session, policy, grant
        self._layout = Layout()
        self._before: Findings | None = None
        self._links: dict[Path, str] = {}

    async def wrap(self, argv: list[str], cwd: Path, env: dict[str, str]) -> tuple[list[str], dict[str, str]]:
        sandbox, grant = self._sandbox, self._grant
        self._before = findings = await sandbox.findings()
        tracked = await sandbox.tracked(findings.secrets) if grant.tracked else set()
        unprotected = unprotected_paths(self._session) if grant.workspace else []
        self._layout = lay_out(self._policy, grant, findings, sandbox.own_folders, unprotected, tracked)
        self._links = {path: os.readlink(path) for path in findings.controls if path.is_symlink()}
        wrapped = await sandbox.wrap(argv, cwd, env, self._layout)
        if not self._shows(cwd):
            root = self._session.workspace.cwd = self._session.root
            raise ToolError(f"Not run: the sandbox hides the working folder {cwd}. It is now {root}.")
        return wrapped

    def explain(self, output_tail: str, exit_code: int) -> str:
        policy = self._policy
        return denials.explain(output_tail, self._layout, policy.places, private_tmp=bool(policy.private_tmp))

    def _shows(self, folder: Path) -> bool:
        for tmp in self._policy.private_tmp:
            if within(folder, tmp) and not within(folder, *self._layout.access):
                return (self._sandbox.own_folders[0] / folder.relative_to(tmp)).is_dir()
        return self._layout.at(folder) != "hide"

    async def set_aside(self) -> list[str]:
        """A mount can guard only what exists, so settings and hooks that the command created are renamed after it."""
        before, places = self._before, self._policy.places
        if before is None or not self._grant.workspace:
            return []
        made = [path for path in self._layout.absent if os.path.lexists(path)]
        made += [path for path, target in self._links.items() if os.path.lexists(path) and _target(path) != target]
        known = [folder for marker in before.repositories if marker not in made for folder in git_folders(marker)]
        for marker in set((await self._sandbox.findings()).repositories) - set(before.repositories):
            folders = [folder for folder in git_folders(marker) if not within(folder, *known)]
            if any(runs_programs(folder) or not places.in_workspace(folder) for folder in folders):
                made.append(marker)
        name = places.name
        return [f"A sandboxed command may not create {name(path)}. It is now {name(_rename(path))}." for path in made]


def _target(path: Path) -> str | None:
    return os.readlink(path) if path.is_symlink() else None


def _rename(path: Path) -> Path:
    names = (path.with_name(f"{path.name}.blocked{number or ''}") for number in count())
    return path.rename(next(name for name in names if not os.path.lexists(name)))
