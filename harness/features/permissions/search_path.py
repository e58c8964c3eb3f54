"""Keeps a program that a sandboxed command wrote, such as `.venv/bin/gh`, from running outside under a trusted name."""

import os
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from harness.paths import real, within
from harness.policy.access import granted_folders
from harness.policy.actions import Part
from harness.policy.programs import unwrapped
from harness.policy.verdicts import Concern, Policy
from harness.repo import git
from harness.repo.folders import git_folders
from harness.sandbox.git_controls import hook_folders

_HOOKS = ("pre-push", "post-merge", "post-checkout", "post-rewrite")  # those that git's remote commands run
_GITS_HELPERS = ("ssh", "git-lfs", "sh", "bash")
_BUILT_IN = frozenset({"cd", "echo", "printf", "test", "[", "true", "false", ":", "pwd"})


class SearchPath(NamedTuple):
    variables: dict[str, str]
    concerns: tuple[Concern, ...] = ()


def search_path(parts: Sequence[Part], policy: Policy, cwd: Path) -> SearchPath:
    """For `parts` that run outside. They get a PATH without the folders that commands can write. It blocks.

    The user's own PATH stays where the project's programs are meant: for a program that we know nothing of, for git's
    hooks, and for a known program that is itself in such a folder, which then asks each time.
    """
    places, given, top = policy.places, os.environ.get("PATH", ""), git.repository_top(cwd)
    repository = [each for each in [git.repository_top(places.root)] if each and not within(places.home, each)]
    unsafe = (*places.folders, *repository, *granted_folders(policy, "edit"))
    names = [unwrapped(part.words)[0] for part in parts if part.words and part.kind != "opaque"]
    has_hooks = top is not None and "git" in names and _has_hooks(top)
    if has_hooks or any(part.kind == "opaque" for part in parts):
        names += _GITS_HELPERS if "git" in names else ()
        variables = {}
    else:
        variables = {"PATH": os.pathsep.join(git.unwritable_folders(given, unsafe))}
    from_here = os.pathsep.join(str(cwd / folder) for folder in given.split(os.pathsep))
    found = {name: shutil.which(name, path=from_here) for name in names if name not in _BUILT_IN}
    concerns = tuple(
        Concern(f"`{name}` is {places.name(Path(file))}, which sandboxed commands can change.", "")
        for name, file in found.items()
        if file and (within(real(file), *unsafe) or within(real(os.path.dirname(file)), *unsafe))
    )
    return SearchPath({} if concerns else variables, concerns)


def _has_hooks(top: Path) -> bool:
    folders = hook_folders(top) or [folder / "hooks" for folder in git_folders(top / ".git")]
    return any(os.access(folder / name, os.X_OK) for folder in folders for name in _HOOKS)
