"""What one command may see and change, in terms that both bubblewrap and Seatbelt can enforce."""

import os
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from harness.features.permissions.guarded_files import GuardedFiles
from harness.features.permissions.judge import Grant, Policy, is_hidden
from harness.features.permissions.places import KEY_STORES, SYSTEM_KEY_STORES, TOOL_SETTINGS, Places
from harness.features.permissions.repositories import control_files, linked_controls
from harness.git import git_folders, repository_top
from harness.paths import PROJECT_FOLDER, real, within
from harness.settings.trust import PROJECT_MCP

Access = Literal["write", "read", "hide"]


@dataclass
class Layout:
    """All else can be read and not written. The entry for the deepest path holds."""

    access: dict[Path, Access] = field(default_factory=dict)
    absent: list[Path] = field(default_factory=list)  # must not be created
    links: dict[Path, Path] = field(default_factory=dict)  # links in hidden folders that must still lead on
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
    findings: GuardedFiles,
    own_folders: Iterable[Path],
    unprotected: Iterable[Path],
    tracked: Collection[Path] = (),
) -> Layout:
    places, layout = policy.places, Layout(grant=grant)
    _hide_key_stores(layout, policy)
    layout.access |= dict.fromkeys(places.folders, "write" if grant.workspace else "read")
    layout.hide(_existing(places.own))
    _show_skills(layout, policy)
    layout.access |= dict.fromkeys(own_folders, "write")
    repositories = _guard_controls(layout, places, findings)
    layout.uncovered = [path for path in _existing(map(real, unprotected)) if path not in repositories]
    layout.freeze(layout.uncovered)
    _apply_rules(layout, policy, findings)
    secrets = {path: real(path) for path in findings.secrets if path not in tracked and os.path.isfile(path)}
    layout.hide(target for path, target in secrets.items() if is_hidden(policy, path) and target not in grant.opened)
    layout.freeze(secrets.values())
    layout.access |= {path: "read" for path in _existing(grant.opened) if layout.at(path) == "hide"}
    return layout


def _hide_key_stores(layout: Layout, policy: Policy) -> None:
    home = policy.places.home
    names = [*(f"{home}/{name}" for name in KEY_STORES), *SYSTEM_KEY_STORES]
    stores = [Path(name) for name in names if os.path.exists(name)]
    # Not `real`, since a link in a hidden folder is hidden too, and its target has to stand in its place.
    shown = (real(home / ".config") / Path(name).name for name in TOOL_SETTINGS if os.path.exists(f"{home}/{name}"))
    layout.access |= {path: "read" for path in shown if not policy.deny.match("read", path)}
    layout.hide(real(path) for path in stores if is_hidden(policy, path))


def _show_skills(layout: Layout, policy: Policy) -> None:
    for path in sorted(_existing(policy.places.skills)):
        if not path.is_symlink():
            layout.shown.append(path)
        if layout.at(path) == "hide" and not is_hidden(policy, path):
            if path.is_symlink():
                layout.links[path] = real(path)
            else:
                layout.access[path] = "read"


def _guard_controls(layout: Layout, places: Places, findings: GuardedFiles) -> set[Path]:
    """Returns git's folders."""
    top = repository_top(places.root)
    markers = {*findings.repositories, *([top / ".git"] if top else [])}
    repositories = {folder for marker in markers for folder in git_folders(marker)}
    layout.shown += [places.home, *([top, *git_folders(top / ".git")] if top else [])]
    controls = {*findings.controls, *markers, real(places.home / ".gitconfig"), Path("/proc"), Path("/sys")}
    if not layout.grant.git:  # a checkout may bring them, and they do nothing until they are trusted
        controls |= {folder / name for folder in places.folders for name in (PROJECT_FOLDER, PROJECT_MCP)}
    for folder in {*places.folders, *(marker.parent for marker in markers)}:
        controls.update(linked_controls(folder))
    if layout.grant.git:
        # A command can write a .git file that points anywhere, so only the workspace's own leads out of it.
        writable = {folder for folder in repositories if places.in_workspace(folder)}
        if top and not within(places.home, top):
            layout.access[top] = "write"  # a checkout changes the whole tree, wherever in it the session began
            writable.update(git_folders(top / ".git"))
        layout.access |= dict.fromkeys(writable, "write")
        controls = (controls - writable) | {path for folder in writable for path in control_files(folder)}
    layout.freeze(sorted(controls))
    return repositories


def _apply_rules(layout: Layout, policy: Policy, findings: GuardedFiles) -> None:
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
