"""Works out how to take edits back from the files as they are now, and does it. All of it blocks."""

import errno
import os
import stat
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from agent.tool import ToolError
from harness.features.undo.shadow import Shadow, ShadowError
from harness.features.undo.snapshot import Snapshot
from harness.features.undo.versions import FileChange, Version, joined, status_of
from harness.features.undo.walk import BUILD
from tools.saving import save

Load = Callable[[str], bytes]


class Conflict(Exception):
    pass


@dataclass
class Plan:
    steps: list[FileChange] = field(default_factory=list)  # from what is there now, to what should be
    merged: list[bytes] = field(default_factory=list)  # these keep someone else's changes
    conflicts: dict[bytes, str] = field(default_factory=dict)
    lost: dict[bytes, str] = field(default_factory=dict)  # these cannot be restored


def plan_reversal(edits: Sequence[FileChange], snapshot: Snapshot, shadow: Shadow) -> Plan:
    plan = Plan()
    with shadow.reading() as load:
        for path, chain in joined(edits).items():
            if why := _unsaved(chain):
                if why != BUILD or chain[-1].after is None:  # nobody wants to hear of each new __pycache__
                    plan.lost[path] = why
                continue
            try:
                now = seen.version if (seen := snapshot.look(path)) else None
                wanted = now
                for edit in reversed(chain):
                    wanted = _reverted(wanted, edit, shadow, load)
            except Conflict as conflict:
                plan.conflicts[path] = str(conflict)
            except (ShadowError, OSError) as error:
                plan.lost[path] = _reason(error)
            else:
                if wanted != now:
                    plan.steps.append(FileChange(path, now, wanted))
                    plan.merged += [path] if wanted != chain[0].before else []
    return plan


def carry_out(steps: Sequence[FileChange], shadow: Shadow) -> tuple[list[FileChange], dict[bytes, str]]:
    """Returns what was done, and why the rest was not. `steps` are sorted, so a folder comes before its contents."""
    failed: dict[bytes, str] = {}

    def each(ordered: Sequence[FileChange], action: Callable[[FileChange], None]) -> None:
        for step in ordered:
            try:
                if step.path not in failed:
                    action(step)
            except (ShadowError, ToolError, OSError) as error:
                failed[step.path] = _reason(error)

    with shadow.reading() as load:
        each(steps, _unlock)
        each(steps[::-1], _clear)
        each(steps, lambda step: _put(step, load))
        each(steps[::-1], _set_folder_mode)
    return [step for step in steps if step.path not in failed], failed


def _unsaved(chain: list[FileChange]) -> str:
    return next((side.unsaved for edit in chain for side in (edit.before, edit.after) if side and side.unsaved), "")


def _reverted(now: Version | None, edit: FileChange, shadow: Shadow, load: Load) -> Version | None:
    before, after = edit.before, edit.after
    if now in (before, after):
        return before
    if now is None:
        raise Conflict("deleted since")
    if after is None:
        if before and before.is_folder and now.is_folder:
            return now
        raise Conflict("created again since")
    if before is None:
        raise Conflict("changed since it was created")
    if now.unsaved or not stat.S_IFMT(now.mode) == stat.S_IFMT(before.mode) == stat.S_IFMT(after.mode):
        raise Conflict("replaced since")
    mode = before.mode if now.mode == after.mode else now.mode
    if now.blob in (before.blob, after.blob):
        return Version(mode, before.blob)
    if before.blob == after.blob:
        return Version(mode, now.blob)
    merged = shadow.merge(load(now.blob), load(after.blob), load(before.blob)) if stat.S_ISREG(mode) else None
    if merged is None:
        raise Conflict("changed since, in the same place")
    return Version(mode, shadow.keep(merged))


def _stays(step: FileChange) -> bool:
    """Whether what is there can be changed where it stands."""
    kinds = {stat.S_IFMT(side.mode) if side else 0 for side in (step.before, step.after)}
    return kinds in ({stat.S_IFREG}, {stat.S_IFDIR})


def _unlock(step: FileChange) -> None:
    if step.before and step.before.is_folder:
        os.chmod(step.path, stat.S_IMODE(step.before.mode) | stat.S_IRWXU)


def _clear(step: FileChange) -> None:
    if step.before and not _stays(step):
        (os.rmdir if step.before.is_folder else os.unlink)(step.path)


def _put(step: FileChange, load: Load) -> None:
    path, wanted = step.path, step.after
    if wanted is None:
        return
    parent = os.path.dirname(path)
    if os.path.realpath(parent) != parent:
        raise ToolError("a link now stands in place of its folder")
    os.makedirs(path if wanted.is_folder else parent, exist_ok=True)
    if stat.S_ISLNK(wanted.mode):
        os.symlink(load(wanted.blob), path)
    elif not wanted.is_folder:
        if not step.before or step.before.blob != wanted.blob or not _stays(step):
            data = load(wanted.blob)
            if _stays(step) and not os.access(path, os.W_OK):
                os.chmod(path, 0o600)
            save(Path(os.fsdecode(path)), [data], status_of(path) if _stays(step) else None)
        os.chmod(path, stat.S_IMODE(wanted.mode))


def _set_folder_mode(step: FileChange) -> None:
    if step.after and step.after.is_folder:
        os.chmod(step.path, stat.S_IMODE(step.after.mode))


def _reason(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return "it holds other files" if error.errno == errno.ENOTEMPTY else error.strerror.lower()
    return str(error)
