"""What one command may see and change, in terms that both bubblewrap and Seatbelt can enforce."""

import os
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from harness.context.surroundings import repository_top
from harness.paths import PROJECT_FOLDER
from harness.permissions.judge import Grant, Policy, is_hidden
from harness.permissions.places import KEY_STORES, SYSTEM_KEY_STORES, TOOL_SETTINGS, within
from harness.permissions.repositories import control_files, git_folders, linked_controls, real
from harness.permissions.survey import Findings
from harness.settings.trust import PROJECT_MCP

Access = Literal["write", "read", "hide"]


@dataclass
class Layout:
    """All else can be read and not written. The entry for the deepest path holds."""

    access: dict[Path, Access] = field(default_factory=dict)
    absent: list[Path] = field(default_factory=list)  # must not be created
    shown: list[Path] = field(default_factory=list)  # must stay readable, even inside a temporary folder
    uncovered: list[Path] = field(default_factory=list)  # read-only because undo could not bring them back
    grant: Grant = field(default_factory=Grant)

    def at(self, path: Path) -> Access:
        return self.access.get(path) or next((self.access[up] for up in path.parents if up in self.access), "read")

    def freeze(self, paths: Iterable[Path]) -> None:
        for path in paths:
            if self.at(path) != "write" or os.path.islink(path):
                continue
            if os.path.exists(path):
                self.access[path] = "read"
            else:
                self.absent.append(path)

    def hide(self, paths: Iterable[Path]) -> None:
        for path in paths:
            if self.at(path) != "hide":
                self.access[path] = "hide"

    def pinned(self) -> list[Path]:
        """Folders that must keep their names, or a protected path would leave its protection behind. Deepest first."""
        guarded = [path for path, access in self.access.items() if access != "write"]
        parents = {parent for path in guarded for parent in path.parents if parent not in self.access}
        return sorted((parent for parent in parents if self.at(parent) == "write"), reverse=True)


def lay_out(
    policy: Policy,
    grant: Grant,
    findings: Findings,
    own_folders: Iterable[Path],
    unprotected: Iterable[Path],
    tracked: Collection[Path] = (),
) -> Layout:
    places, layout = policy.places, Layout(grant=grant)
    top = repository_top(places.root)
    markers = {*findings.repositories, *([top / ".git"] if top else [])}
    repositories = {folder for marker in markers for folder in git_folders(marker)}
    layout.shown = [places.home, *filter(None, [top]), *repositories]
    layout.hide(_key_stores(policy))
    layout.access |= dict.fromkeys(
        _existing(real(places.home / ".config") / Path(name).name for name in TOOL_SETTINGS), "read"
    )
    layout.hide(_existing([real(places.home / ".config/git/credentials")]))
    for folder in places.folders:
        writable = grant.workspace and (folder == places.root or folder in grant.added or within(folder, places.root))
        layout.access[folder] = "write" if writable else "read"
    layout.uncovered = [folder for folder in places.added if grant.workspace and layout.access[folder] == "read"]
    if grant.git and top and not within(places.home, top):
        layout.access[top] = "write"  # a checkout changes the whole tree, wherever in it the session began
    layout.hide(_existing(places.own))
    layout.access |= dict.fromkeys(own_folders, "write")

    controls = {
        *findings.controls,
        *markers,
        *(folder / name for folder in places.folders for name in (PROJECT_FOLDER, PROJECT_MCP)),
    }
    controls |= {
        path for folder in {*places.folders, *(marker.parent for marker in markers)} for path in linked_controls(folder)
    }
    controls |= {real(places.home / ".gitconfig"), Path("/proc"), Path("/sys")}
    if grant.git:
        mine = [
            folder for folder in repositories if places.in_workspace(folder) or (top and not within(places.home, top))
        ]
        layout.access |= dict.fromkeys(mine, "write")
        controls = (controls - repositories) | {path for folder in mine for path in control_files(folder)}
    layout.freeze(sorted(controls))
    layout.uncovered += (uncovered := _existing(map(real, unprotected)))
    layout.freeze(uncovered)
    _apply_rules(layout, policy, findings)
    secrets = [path for path in findings.secrets if is_hidden(policy, path) and path not in tracked]
    layout.hide(path for path in _existing(map(real, secrets)) if path not in grant.opened)
    layout.freeze(path for path in _existing(map(real, findings.secrets)) if path not in tracked)
    layout.access |= {path: "read" for path in _existing(grant.opened) if layout.at(path) == "hide"}
    return layout


def _key_stores(policy: Policy) -> Iterator[Path]:
    home = str(policy.places.home)
    names = [*(f"{home}/{name}" for name in KEY_STORES), *SYSTEM_KEY_STORES]
    for path in (Path(name) for name in names if os.path.exists(name)):
        if is_hidden(policy, path) or (policy.places.in_workspace(path) and path.is_dir()):
            yield real(path)


def _apply_rules(layout: Layout, policy: Policy, findings: Findings) -> None:
    places, deny = policy.places, policy.deny
    for rule in deny.of("read", "edit").rules:
        base = rule.base or places.root
        # Nothing lists the files outside the workspace, so a pattern there takes its whole folder.
        outside = not any(within(base, folder) or within(folder, base) for folder in places.folders)
        if rule.pattern.fullmatch(str(base)) or (outside and base != places.home):
            if rule.kind == "read":
                layout.hide(_existing([base]))
            layout.freeze([base])
    layout.hide(_existing(real(path) for path in findings.denied if deny.match("read", path)))
    layout.freeze(_existing(findings.denied))


def _existing(paths: Iterable[Path]) -> list[Path]:
    return [path for path in paths if os.path.exists(path)]
