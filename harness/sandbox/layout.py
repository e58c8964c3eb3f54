"""What a command may see and change, in terms that every backend can enforce."""

import os
import stat
from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Literal, NamedTuple

from harness.paths import children, real, within
from harness.policy.access import granted_folders, is_hidden
from harness.policy.places import HOOK_FOLDERS, KEY_STORES, SYSTEM_KEY_STORES, TOP_CONTROLS, Places
from harness.policy.rules import Rules
from harness.policy.verdicts import Grant, Policy
from harness.repo.folders import git_folders
from harness.repo.git import repository_top
from harness.sandbox.git_controls import control_files, hook_folders, linked_controls
from harness.sandbox.guarded_files import GuardedFiles
from harness.sandbox.toolchains import PROJECT_SETTINGS, tool_settings
from harness.sandbox.tripwires import Tripwires
from harness.secrets.known import secrets_in
from tools.letter_case import ignores_case
from tools.stamps import stamp_of

Access = Literal["write", "read", "hide"]

MOST_HIDDEN_FILES = 1_000  # each is a mount, and bubblewrap takes quadratic time: some two seconds at this number
MOST_ENVIRONMENT_FILES = 20  # that are read, to explain a result
MOST_TRIPWIRES = 500  # each takes three of the 9,000 arguments that bubblewrap accepts
# The folders of `/` that are shown. The rest hold people's files.
_SYSTEM_FOLDERS = frozenset(
    "bin sbin lib lib32 lib64 libx32 usr etc opt var nix gnu snap proc sys dev "  # noqa: SIM905
    "System Library Applications private".split()
)


class Site(NamedTuple):
    """What is the same for every command of a session."""

    scratch: Path
    own: tuple[Path, ...]  # writable under their real names: the temporary folder and, with no mounts, the caches
    private: Mapping[Path, Path]  # folders of the sandbox's own, by the place where each is mounted
    shown: tuple[Path, ...]  # what git's configuration names
    observed: bool
    environments: tuple[Path, ...] = ()  # the project's installed packages, where a tool keeps those outside it
    tripwires: Tripwires | None = None  # where folders can be mounted


@dataclass
class Layout:
    """All else can be read and not written. The entry for the deepest path holds."""

    access: dict[Path, Access] = field(default_factory=dict)
    private: dict[Path, Path] = field(default_factory=dict)  # hidden, with a writable folder of ours in their place
    links: dict[Path, Path] = field(default_factory=dict)  # links in hidden folders that must still lead on
    surroundings: list[Path] = field(default_factory=list)  # hidden because nothing says that they are needed
    watched: list[Path] = field(default_factory=list)  # guarded with no mount: absent, or git's to check out
    repositories: list[Path] = field(default_factory=list)  # git's folders
    secrets: list[Path] = field(default_factory=list)  # the hidden files that a project's programs may miss
    settings: list[Path] = field(default_factory=list)  # the user's settings for build tools that hold a password
    shown_settings: list[Path] = field(default_factory=list)  # and those that may name a variable which does
    hooks: list[Path] = field(default_factory=list)  # the watched folders that hold git's hooks
    uncovered: list[Path] = field(default_factory=list)  # read-only because undo could not bring them back
    wires: dict[Path, Path] = field(default_factory=dict)  # by hidden path: the tripwire to which it is a link
    wired: list[Path] = field(default_factory=list)  # the folders that those are in
    allow: Rules = field(default_factory=Rules)
    caseless: bool = False  # it shows a disk that ignores case, where a mount covers only one spelling of a name

    def at(self, path: Path) -> Access:
        return self.access.get(self.entry(path), "read")

    def entry(self, path: Path) -> Path:
        return path if path in self.access else next((up for up in path.parents if up in self.access), Path("/"))

    @cached_property
    def guarded(self) -> list[str]:
        """What may not be changed, inside folders that may. Ask only once the layout is complete."""
        mounted = [
            path for path, access in self.access.items() if access != "write" and self.at(path.parent) == "write"
        ]
        return [str(path) for path in (*self.watched, *mounted)]

    @property
    def environment_files(self) -> list[Path]:
        """The hidden ones that a program loads by itself, the shallowest first. Only a shell loads an `.envrc`."""
        files = (path for path in self.secrets if ".env" in path.name and path.name != ".envrc")
        return sorted(files, key=lambda path: len(path.parts))[:MOST_ENVIRONMENT_FILES]

    def writable(self) -> list[Path]:
        return [path for path, access in self.access.items() if access == "write"]

    def freeze(self, paths: Iterable[Path]) -> None:
        for path in paths:
            if self.at(path) == "write" and os.path.exists(path) and not os.path.islink(path):
                self.access[path] = "read"
            elif self.at(path) == "write":
                self.watched.append(path)

    def hide(self, paths: Iterable[Path]) -> None:
        for path in paths:
            if self.at(path) != "hide":
                self.access[path] = "hide"

    def show(self, paths: Iterable[Path]) -> None:
        """With the links on the way to each."""
        for path in paths:
            reached = Path("/")
            for name in path.parts[1:]:
                if os.path.islink(reached := Path(os.path.normpath(reached / name))):
                    self.links[reached] = real(reached)
                    reached = real(reached)
            if self.at(reached) == "hide" and reached not in self.private and os.path.exists(reached):
                self.access[reached] = "read"

    def pinned(self) -> list[Path]:
        """Folders that must keep their names, or a protected path would leave its protection behind. Deepest first."""
        guarded = [path for path, access in self.access.items() if access != "write"]
        parents = {parent for path in guarded for parent in path.parents if parent not in self.access}
        return sorted((parent for parent in parents if self.at(parent) == "write"), reverse=True)

    def identity(self) -> Hashable:
        """It changes when a path is replaced, as by an editor's save, which takes a mount off it."""
        return tuple((path, access, version_of(path)) for path, access in self.access.items()), *self.links.items()


def version_of(path: Path) -> bytes:
    """A folder is the same one whatever is put in it."""
    try:
        status = os.lstat(path)
    except OSError:
        return b""
    return b"%d" % status.st_ino if stat.S_ISDIR(status.st_mode) else stamp_of(status)


def lay_out(
    policy: Policy, grant: Grant, site: Site, findings: GuardedFiles, uncovered: Collection[Path] = ()
) -> Layout:
    """The secrets among `findings` are hidden, unless the user has opened them."""
    places, layout = policy.places, Layout(allow=policy.allow)
    _hide_surroundings(layout, policy, site)
    granted = [*granted_folders(policy, "edit"), *grant.writable]
    layout.access |= dict.fromkeys([*places.folders, *granted], "write" if grant.workspace else "read")
    top = repository_top(places.root)
    repository = [*([] if within(places.home, top) else [top]), *git_folders(top / ".git")] if top else []
    approved = [*granted_folders(policy, "read"), *grant.shown]
    shown = [*places.toolchains, *site.shown, *repository, *approved]
    layout.show(path for path in sorted(shown) if not policy.deny.match("read", path))
    layout.caseless = any(map(ignores_case, {*places.folders, *granted, *approved}))
    _place_private_folders(layout, policy, site)
    _hide_key_stores(layout, policy, site)
    among_keys = [*places.toolchains, *site.shown, *places.skills]
    layout.show(path for path in sorted(among_keys) if not is_hidden(policy, path))
    # Showing a wide folder covers the key stores in it, and must not take away what the user opened inside those.
    inside = (path for path in sorted(approved) if layout.access.get(real(path)) != "hide")
    layout.show(path for path in inside if not policy.deny.match("read", path))
    for path in site.environments:
        layout.access[path] = "write" if grant.workspace and within(path, *granted) else "read"
    layout.access |= dict.fromkeys(site.own, "write")
    _guard_controls(layout, policy, grant, findings, site.observed)
    layout.uncovered = [path for path in _existing(map(real, uncovered)) if path not in layout.repositories]
    layout.freeze(layout.uncovered)
    _apply_rules(layout, policy, findings)
    _hide_secrets(layout, policy, grant, findings.secrets)
    layout.access |= {path: "hide" for path in grant.sockets if layout.at(path) == "hide"}  # each gets a stand-in
    layout.links = {
        link: target
        for link, target in layout.links.items()
        if layout.at(link) == "hide" and link.parent not in layout.private
    }
    if site.tripwires and layout.at(places.home) == "hide":
        _lay_tripwires(layout, places, site.tripwires)
    return layout


def _lay_tripwires(layout: Layout, places: Places, tripwires: Tripwires) -> None:
    """Wherever tools keep their things. The names of the user's own files and repositories stay out of sight."""
    # Any search for a program passes through the PATH's folders, even those that are not there yet.
    absent = [path for path in map(Path, os.get_exec_path()) if path.is_absolute() and not os.path.lexists(path)]
    leading_on = {up for path in (*layout.access, *layout.links, *map(real, absent)) for up in path.parents}
    tops = children(places.home)
    pending = [path for path in tops if path.name.startswith(".")]
    pending += [
        path
        for path in tops
        if not (path in (*pending, *leading_on) or os.path.exists(path / ".git")) and os.path.isdir(path)
    ]
    layout.wired.append(places.home)
    for path in pending:
        target = real(path)
        is_there = target in layout.access or layout.at(target) != "hide"
        if within(target, *places.own) or not os.path.exists(target):
            continue
        if target != path and (is_there or target in leading_on):  # as a manager of dotfiles makes them
            layout.links[path] = target
        if is_there or target in layout.wired:
            continue
        if target in leading_on:
            layout.wired.append(target)
            pending += children(target)
        elif path not in layout.links and len(layout.wires) < MOST_TRIPWIRES:
            layout.links[path] = layout.wires[path] = tripwires.wire_for(path)


def _hide_surroundings(layout: Layout, policy: Policy, site: Site) -> None:
    places = policy.places
    tops = [path for path in Path("/").iterdir() if path.name not in _SYSTEM_FOLDERS and not path.is_symlink()]
    beside = [folder.parent for folder in places.folders if len(folder.parts) > 3 and within(folder, "/var", "/opt")]
    around = [*filter(os.path.isdir, tops), *beside, places.home]
    layout.surroundings = [path for path in around if path.parent != path and not places.in_workspace(path)]
    layout.hide(sorted(layout.surroundings))
    layout.access |= {path: "hide" for path in policy.private_tmp if path in site.private}
    layout.access |= dict.fromkeys({places.home} & {*layout.surroundings}, "hide")
    if Path.home() != places.home:
        layout.links[Path.home()] = places.home


def _place_private_folders(layout: Layout, policy: Policy, site: Site) -> None:
    """Among the user's own folders, one can be mounted only on a folder that is there."""
    for place, own in sorted(site.private.items()):
        if not policy.places.in_workspace(place) and (place.is_dir() or layout.at(place) == "hide"):
            layout.private[place], layout.access[place] = own, "hide"


def _hide_key_stores(layout: Layout, policy: Policy, site: Site) -> None:
    """Where a toolchain, a cache or a folder that the user opened would show them."""
    places = policy.places
    stores = _existing([*(places.home / name for name in KEY_STORES), *map(Path, SYSTEM_KEY_STORES)])
    hidden = [real(path) for path in stores if is_hidden(policy, path)]
    for path in tool_settings(places.home):
        is_closed = policy.deny.match("read", path) or (secrets_in(path) and is_hidden(policy, path, secret=True))
        if not is_closed or real(path) != path:  # a tool does without an absent file, but may stop at an unreadable one
            layout.show([path])
        if is_closed:
            hidden.append(real(path))
            layout.settings.append(real(path))
        else:
            hidden = [other for other in hidden if other != real(path)]
            layout.shown_settings.append(path)
    layout.shown_settings += [
        folder / name for folder in (places.root, repository_top(places.root)) if folder for name in PROJECT_SETTINGS
    ]
    layout.hide([*hidden, *_existing(places.own), site.scratch])
    layout.access |= {path: "hide" for path in hidden if path.parent in layout.private and path.is_file()}


def _guard_controls(layout: Layout, policy: Policy, grant: Grant, findings: GuardedFiles, observed: bool) -> None:
    places = policy.places
    top = repository_top(places.root)
    markers = {*findings.repositories, *([top / ".git"] if top else [])}
    repositories = {folder for marker in markers for folder in git_folders(marker)}
    # A command can write a .git file that points anywhere, so only the workspace's own leads out of it.
    own = git_folders(top / ".git") if top and not within(places.home, top) else []
    writable = {folder for folder in repositories if layout.at(folder) == "write" or within(folder, *own)}
    if grant.git and not observed:  # a checkout or a clean can delete a nested repository, which no snapshot has
        tops = filter(None, map(repository_top, (places.root, *grant.git_in)))
        meant = [folder for each in tops for folder in git_folders(each / ".git")]
        writable = {folder for folder in writable if within(folder, *meant)}
    if top and not within(places.home, top):
        writable.update(own)
        if grant.git and grant.workspace:
            layout.access[top] = "write"  # a checkout changes the whole tree, wherever in it the session began
    if not (grant.workspace and (observed or grant.git)):
        layout.access |= dict.fromkeys(_existing(folder / "lfs" for folder in writable), "write")  # for `git status`
        writable = set()
    layout.access |= {folder: "write" for folder in writable if layout.at(folder) != "write"}
    layout.repositories = sorted(repositories)
    fixed = {*markers, *repositories, real(places.home / ".gitconfig"), Path("/proc"), Path("/sys")} - writable
    layout.freeze(
        sorted({*fixed, *(path for folder in writable for path in control_files(folder))} - {*grant.writable})
    )
    in_tree = {*findings.controls, *(folder / name for folder in places.folders for name in TOP_CONTROLS)}
    for folder in {*places.folders, *(marker.parent for marker in markers)}:
        in_tree.update(linked_controls(folder))
    in_tree = {path for path in in_tree - markers - repositories - {*grant.writable} if layout.at(path) == "write"}
    if observed:
        layout.watched += sorted(in_tree)
        named = {folder for marker in markers for folder in hook_folders(marker.parent)}
        layout.hooks = sorted(path for path in in_tree if path in named or path.name in HOOK_FOLDERS)
    else:
        layout.freeze(sorted(path for path in in_tree if not (grant.git and path.name in TOP_CONTROLS)))


def _apply_rules(layout: Layout, policy: Policy, findings: GuardedFiles) -> None:
    places, deny = policy.places, policy.deny.confining()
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


def _hide_secrets(layout: Layout, policy: Policy, grant: Grant, secrets: Iterable[Path]) -> None:
    targets = {path: real(path) for path in secrets if os.path.isfile(path) and real(path) not in grant.edited}
    hidden = [file for path, file in targets.items() if is_hidden(policy, path) and file not in grant.opened]
    hidden = [file for file in hidden if layout.at(file) != "hide"]
    for folder, _ in Counter(file.parent for file in hidden).most_common():
        if len(hidden) > MOST_HIDDEN_FILES and folder not in policy.places.folders:
            hidden = [folder, *(file for file in hidden if not within(file, folder))]
    layout.hide(hidden)
    layout.secrets = hidden
    layout.settings += [path for path in hidden if path.name in (".npmrc", "auth.json")]
    layout.freeze(targets.values())
    for path in _existing(grant.opened):
        if layout.at(path) == "hide":
            layout.access[path] = "read"


def _existing(paths: Iterable[Path]) -> list[Path]:
    return [path for path in paths if os.path.exists(path)]
