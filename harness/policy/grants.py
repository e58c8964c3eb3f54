"""What the sandbox must open for a command, and which commands cannot run in it."""

import os
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from harness.paths import within
from harness.policy.access import granted_folders, is_elsewhere, is_temporary, needed
from harness.policy.actions import Part, only_reads, surveys, writes_git
from harness.policy.destinations import destinations, installs
from harness.policy.places import Places
from harness.policy.verdicts import Grant, Policy

_SHARED_BY_TOOLS = (".local", ".config", ".cache", ".local/share", "Library/Application Support")  # in the home folder


def grant_for(policy: Policy, parts: Sequence[Part], cwd: Path | None) -> Grant:
    """What it names has been allowed by the time that it runs."""
    named = [path for part in parts for path in (*part.reads, *needed(policy, part.mentions, sandboxed=True))]
    named = [path for path in named if path not in policy.absent]
    throughout = (part.lists if part.words[:1] == ("git",) else part.searches for part in parts)
    listed = [*(path for part in parts for path in (*part.lists, *part.searches)), *starting_folder(parts, cwd)]
    listed = [path for path in listed if path not in policy.absent]
    searched = [path for paths in throughout for path in paths if path in listed and is_elsewhere(policy, path)]
    return Grant(
        workspace=policy.mode != "plan",
        git=writes_git(parts),
        history=any(part.kind == "history" for part in parts),
        git_in=tuple(path for part in parts if writes_git([part]) for path in part.lists),
        opened=tuple(path for path in named if _is_users_secret(policy, path)),
        edited=tuple(path for part in parts for path in part.writes if _is_users_secret(policy, path)),
        shown=tuple(path for path in (*named, *listed) if is_elsewhere(policy, path)),
        searched=tuple(searched),
        writable=tuple(folders_worked_in(policy, parts, cwd)),
        variables=policy.variables,
        sockets=(*policy.sockets, *policy.listed_sockets),
        looks=only_reads(parts),
        opaque=any(part.kind == "opaque" for part in parts),
        surveys=surveys(parts),
    )


def needs_outside(policy: Policy, part: Part, worked_in: Sequence[Path]) -> bool:
    places = policy.places
    writable = (
        [*places.folders, *worked_in, *filter(Path.is_dir, granted_folders(policy, "edit"))] if part.writes else []
    )
    return part.kind == "remote" or any(
        not is_temporary(policy, path, sandboxed=True) and (not within(path, *writable) or places.is_control(path))
        for path in part.writes
    )


def with_destinations(policy: Policy, part: Part) -> Part:
    """Leave to read the place to install into would be of no use. An installer needs to change it."""
    folders = tuple(path for path in destinations(part) if is_elsewhere(policy, path))
    part = replace(part, mentions=tuple(path for path in part.mentions if path not in folders))
    return replace(part, writes=(*part.writes, *folders), installs_into=folders) if installs(part) else part


def folders_worked_in(policy: Policy, parts: Sequence[Part], cwd: Path | None) -> list[Path]:
    """The folders outside the workspace in which it runs something that may write."""
    if only_reads(parts) or policy.mode == "plan":
        return []
    places = policy.places
    last = max(index for index, part in enumerate(parts) if not only_reads([part]))
    entering = (part for part in parts[: last + 1] if part.words[:1] == ("cd",) or writes_git([part]))
    entered = [path for part in entering for path in part.lists]
    # A toolchain can be read with no question, so entering one asks only in the form `(cd FOLDER);`.
    asked_for = [path for part in parts if part.only_asks for path in part.lists]
    only_so = [path for path in asked_for if is_for_a_tool(places, path) or holds_hooks(path)]
    asked_for = [path for path in asked_for if path in only_so or not places.in_workspace(path)]
    asked_for += [path for part in parts for path in part.installs_into]
    folders = {*asked_for, *(path for path in (*entered, *starting_folder(parts, cwd)) if is_elsewhere(policy, path))}
    return sorted(path for path in folders if path in only_so or can_work_in(places, path))


def can_work_in(places: Places, folder: Path) -> bool:
    """Whether a command that enters this folder asks to change what is there."""
    too_much = any(within(path, folder) for path in (places.home, *places.own)) or places.is_control(folder)
    is_systems = places.is_system(folder, sandboxed=False) and not within(folder.parent, "/opt")
    is_systems &= not within(folder, *places.environments)
    is_systems |= within(folder, "/etc", "/proc", "/sys", "/dev")
    return not (too_much or is_systems or places.is_secret(folder)) and folder.is_dir()


def is_for_a_tool(places: Places, folder: Path) -> bool:
    """Whether one tool keeps its things there, as in `~/.lein`. `(cd FOLDER);` asks for it even if it is new."""
    shared = [places.home / name for name in _SHARED_BY_TOOLS]
    is_own = folder.parent in shared[1:] or (folder.parent == places.home and folder.name.startswith("."))
    is_keys = folder.parent == places.home and places.is_secret(folder)
    is_taken = folder in shared or places.is_control(folder) or any(within(path, folder) for path in places.own)
    return is_own and not (is_keys or is_taken) and (folder.is_dir() or not os.path.lexists(folder))


def holds_hooks(folder: Path) -> bool:
    """For the likes of `pre-commit install`."""
    return folder.name == "hooks" and folder.parent.name == ".git" and folder.parent.is_dir()


def starting_folder(parts: Sequence[Part], cwd: Path | None) -> list[Path]:
    leaves_at_once = bool(parts) and parts[0].words[:1] == ("cd",) and parts[0].words[-1].startswith("/")
    return [cwd] if cwd and not leaves_at_once else []


def _is_users_secret(policy: Policy, path: Path) -> bool:
    is_plain = path in policy.committed or is_temporary(policy, path, sandboxed=True)
    return policy.places.is_secret(path) and not is_plain
