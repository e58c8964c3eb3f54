"""What git would delete with a worktree, though no status shows it: submodules' commits, and builds. It blocks."""

import hashlib
import os
import re
import shlex
import shutil
import stat
from collections.abc import Callable, Container, Sequence
from functools import partial
from pathlib import Path

from harness.changes.preview import listed
from harness.changes.versions import REBUILDABLE
from harness.changes.walk import walk, walk_work
from harness.paths import private_dir, real
from harness.repo.folders import git_folders, submodule_top
from harness.repo.git import git, git_line, reflog
from tools.stamps import stamp_of


def submodules(top: Path) -> dict[Path, str]:
    """The git folder of each, checked out or not, with the name of its working tree. Inner ones come first."""
    found, folders = {}, git_folders(top / ".git")
    pending = [folders[0] / "modules"] if len(folders) == 2 else []
    while pending:
        if not (folder := pending.pop()).is_dir() or folder.is_symlink():
            continue
        if not (folder / "HEAD").is_file():
            pending += folder.iterdir()
            continue
        tree, name = submodule_top(folder), str(folder.relative_to(folders[0] / "modules")).replace("/modules/", "/")
        found[folder] = str(tree.relative_to(top)) if tree and top in tree.parents else name
        pending.append(folder / "modules")
    return dict(reversed(found.items()))


def unpushed_submodules(top: Path, *, dropped: bool = False) -> list[str]:
    here, found = ("--git-dir=.", "--work-tree=."), submodules(top).items()
    return [name for folder, name in found if has_unpushed(folder, *here, strays=True, dropped=dropped)]


def has_unpushed(folder: Path, *options: str, strays: bool, dropped: bool = False) -> bool:
    """A tag counts as pushed unless its commit was made here.

    `strays` are commits that a checkout left behind. With `dropped`, so do those that were reset or amended away,
    staged changes, and annotated tags that are newer than the clone.
    """
    ask = partial(git_line, folder, *options)
    moves = reflog(folder, "HEAD", options=options)
    made = re.findall(r"(?m)^(\w+) (?:commit|cherry-pick|revert|am|merge|rebase \((?!start|finish|abort))", moves)
    left = re.findall(r"(?m)^\w+ checkout: moving from ([0-9a-f]{40,}) ", moves) if strays else []
    left += made if dropped else []
    if dropped and (ask("diff-index", "--cached", "HEAD", "--", fine=(0, 128)) or _has_own_tag(ask)):
        return True
    local = ask("rev-list", "--ignore-missing", "--all", *left, "--not", "--remotes", "--").split() if made else []
    return not {*made}.isdisjoint(local) or bool(ask("rev-list", "-1", "--all", "--not", "--remotes", "--tags"))


def _has_own_tag(ask: Callable[..., str]) -> bool:
    steps = re.findall(r"@\{(\d+)", ask("log", "-g", "--date=unix", "--format=%gd", "HEAD", "--", fine=(0, 128)))
    tagged = ask("for-each-ref", "--format=%(taggerdate:unix)", "refs/tags").split()
    return bool(steps) and any(int(when) >= int(steps[-1]) for when in tagged)


def set_aside_submodules(top: Path, names: Container[str], place: Path) -> None:
    """Those named, and those whose files are in `place` already. Each becomes a whole repository, usable anywhere."""
    for folder, name in submodules(top).items():
        marker = place / name / ".git"
        if name not in names and not marker.is_file():
            continue
        if real(marker) != real(place) / name / ".git" or marker.is_dir() or marker.parent.is_file():
            marker = place / f"{folder.name}-{os.urandom(3).hex()}" / ".git"  # something else has taken its name
        private_dir(marker.parent)
        marker.unlink(missing_ok=True)
        shutil.move(folder, marker)
        git(Path("/"), "config", "--file", f"{marker}/config", "--unset", "core.worktree", fine=(0, 5))


def build_stamps(top: Path) -> list[str]:
    """One for each build, cache and folder of packages. It changes when any file there does."""
    return list(_builds(top).values())


def changed_builds(top: Path, from_set_up: Container[str]) -> list[str]:
    """A result may lie among what a tool made, so only a folder that is just as the set-up left it may be deleted."""
    return sorted(name for name, stamp in _builds(top).items() if stamp not in from_set_up)


def way_to(names: Sequence[str], place: Path) -> str:
    return f"{listed(names)} went to {place}. To copy that here: cp -Rp {shlex.quote(str(place))} ."


def _builds(top: Path) -> dict[str, str]:
    root = os.fsencode(top)
    folders = (path for path, _, why in walk_work(root) if why == REBUILDABLE)
    return {os.fsdecode(folder[len(root) + 1 :]): _stamp(folder) for folder in folders}


def _stamp(folder: bytes) -> str:
    files = (
        path + stamp_of(status) for path, status, _ in walk([folder], lambda _: "") if not stat.S_ISDIR(status.st_mode)
    )
    return hashlib.sha256(b"\0".join(sorted(files))).hexdigest()
