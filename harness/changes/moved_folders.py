"""A folder that was moved took along what has no versions: a repository's data, installed packages. It blocks."""

import os
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from harness.changes.rebuildable import Rebuildable
from harness.changes.versions import FileChange, Version
from harness.paths import real
from harness.repo.folders import submodule_top
from harness.repo.git import git, git_line


def passengers(steps: Sequence[FileChange]) -> dict[bytes, bytes]:
    """Each such folder in one that goes, and its place in one that comes with at least half the same files."""
    going = [step.path for step in steps if step.before and step.before.is_folder and not step.after]
    coming = [step.path for step in steps if step.after and step.after.is_folder and not step.before]
    files: dict[bytes, set[tuple[bytes, Version]]] = defaultdict(set)
    rebuildable, found = Rebuildable([]), dict[bytes, bytes]()
    for step in steps if going and coming else ():
        if (version := step.before or step.after) and not version.is_folder:
            files[os.path.dirname(step.path)].add((os.path.basename(step.path), version))
    for folder in filter(files.__contains__, going):
        with suppress(OSError), os.scandir(folder) as entries:
            for entry in entries:
                if entry.is_dir(follow_symlinks=False) and (entry.name == b".git" or rebuildable.proves(entry.path)):
                    shared, home = max((len(files[folder] & files[other]), other) for other in coming)
                    if 2 * shared >= max(len(files[folder]), len(files[home])):
                        found[entry.path] = os.path.join(home, entry.name)
    return found


def repoint_submodules(done: Sequence[FileChange]) -> None:
    """`git mv` tells a submodule's git folder where its files are, and git fails once they have left."""
    markers = {Path(os.fsdecode(step.path)): step.after for step in done if step.path.endswith(b"/.git")}
    left = {marker.parent for marker, version in markers.items() if not version}
    for marker in filter(markers.get, markers if left else ()):
        named = git_line(Path("/"), "rev-parse", "--resolve-git-dir", str(marker), fine=(0, 128))
        if named and submodule_top(folder := real(named)) in left:
            top = os.path.relpath(marker.parent, folder)
            git(Path("/"), "config", "--file", f"{folder}/config", "core.worktree", top)
