"""Works out how to take changes back from the files as they are now, and does it. All of it blocks."""

import errno
import io
import os
import shutil
import stat
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from agent.tool import ToolError
from harness.changes.blobs import BlobError, Blobs
from harness.changes.git import merged
from harness.changes.rebuildable import Rebuildable
from harness.changes.versions import GIT, Disk, FileChange, FileState, Version, joined, same
from tools.saving import overwrite, save
from tools.threads import stop_if_cancelled

OCCUPIED = "it holds other files"
IN_PLACE_BYTES = 64_000  # written by one call to the system


class Conflict(Exception):
    pass


@dataclass
class Plan:
    steps: list[FileChange] = field(default_factory=list)  # from what is there now, to what should be
    merged: set[bytes] = field(default_factory=set)  # these keep someone else's changes
    conflicts: dict[bytes, str] = field(default_factory=dict)
    lost: dict[bytes, str] = field(default_factory=dict)  # these cannot be restored


def plan_reversal(changes: Sequence[FileChange], blobs: Blobs) -> Plan:
    plan, disk = Plan(), Disk(blobs)
    for path, chain in joined(changes).items():
        stop_if_cancelled()
        if why := _why_lost(chain):
            plan.lost[path] = why
            continue
        last = chain[-1].after
        seen = disk.look(path, FileState(last, last.mark) if last else None)  # one never read is known by its stamp
        now = wanted = seen.version if seen else None
        try:
            for change in reversed(chain):
                wanted = _reverted(wanted, change, blobs)
            if wanted and wanted.blob and not same(wanted, now):
                next(blobs.chunks(wanted.blob))
        except Conflict as conflict:
            plan.conflicts[path] = str(conflict)
        except BlobError as error:
            plan.lost[path] = str(error)
        else:
            if not same(wanted, now):
                plan.steps.append(FileChange(path, now, wanted, any(change.relinked for change in chain)))
                plan.merged |= set() if same(wanted, chain[0].before) else {path}
    return plan


def carry_out(
    steps: Sequence[FileChange], blobs: Blobs, rebuildable: Rebuildable
) -> tuple[list[FileChange], dict[bytes, str]]:
    """Returns what was done, and why the rest was not. `steps` are sorted, so a folder comes before its contents."""
    failed: dict[bytes, str] = {}

    def each(ordered: Sequence[FileChange], action: Callable[[FileChange], None]) -> None:
        for step in ordered:
            try:
                if step.path not in failed:
                    action(step)
            except (BlobError, ToolError, OSError) as error:
                failed[step.path] = _reason(error)

    every = sorted([*steps, *_locked_folders(steps)], key=lambda step: step.path)
    each(every, _unlock)
    each(steps[::-1], lambda step: _clear(step, rebuildable))
    disk = Disk(blobs)
    each(steps, lambda step: _put(step, blobs, disk))
    each(every[::-1], _set_folder_mode)
    return [step for step in steps if step.path not in failed], failed


def _why_lost(chain: list[FileChange]) -> str:
    if chain[-1].after and chain[-1].after.unsaved == GIT:  # a repository is never deleted
        return GIT
    return next((change.before.unsaved for change in chain if change.before and change.before.unsaved), "")


def _reverted(now: Version | None, change: FileChange, blobs: Blobs) -> Version | None:
    before, after = change.before, change.after
    if same(now, before) or same(now, after):
        return before
    if now is None:
        raise Conflict("deleted since")
    if after is None:
        if before and before.is_folder and now.is_folder:
            return now
        raise Conflict("created again since")
    if before is None:
        raise Conflict("changed since it was created")
    if now.unsaved or after.unsaved or len({stat.S_IFMT(side.mode) for side in (now, before, after)}) > 1:
        raise Conflict("replaced since")
    mode = before.mode if now.mode == after.mode else now.mode
    if now.blob in (before.blob, after.blob):
        return Version(mode, before.blob)
    if before.blob == after.blob:
        return Version(mode, now.blob)
    data = merged(*(blobs.load(side.blob) for side in (now, after, before))) if stat.S_ISREG(mode) else None
    if data is None:
        raise Conflict("changed since, in the same place")
    return Version(mode, blobs.add(data, always=True))


def _stays(step: FileChange) -> bool:
    """Whether what is there can be changed where it stands."""
    kinds = {stat.S_IFMT(side.mode) if side else 0 for side in (step.before, step.after)}
    return kinds in ({stat.S_IFREG}, {stat.S_IFDIR}) and not step.relinked


def _locked_folders(steps: Sequence[FileChange]) -> Iterator[FileChange]:
    """Read-only ones that hold a step, and themselves stay as they are."""
    for folder in {os.path.dirname(step.path) for step in steps} - {step.path for step in steps}:
        with suppress(OSError):
            if not (mode := os.lstat(folder).st_mode) & stat.S_IWUSR:
                yield FileChange(folder, Version(mode), Version(mode))


def _unlock(step: FileChange) -> None:
    if step.before and step.before.is_folder and step.before.mode & stat.S_IRWXU != stat.S_IRWXU:
        os.chmod(step.path, stat.S_IMODE(step.before.mode) | stat.S_IRWXU)


def _clear(step: FileChange, rebuildable: Rebuildable) -> None:
    if not step.before or _stays(step):
        return
    if not step.before.is_folder:
        os.unlink(step.path)
    elif rebuildable.is_all(step.path):
        shutil.rmtree(step.path)
    else:
        os.rmdir(step.path)


def _put(step: FileChange, blobs: Blobs, disk: Disk) -> None:
    path, wanted = step.path, step.after
    if wanted is None:
        return
    parent = os.path.dirname(path)
    if not disk.is_direct(parent):
        raise ToolError("a link now stands in place of its folder")
    if not os.path.isdir(folder := path if wanted.is_folder else parent):
        os.makedirs(folder)
    if stat.S_ISLNK(wanted.mode):
        os.symlink(blobs.load(wanted.blob), path)
    elif not wanted.is_folder:
        stays = _stays(step)
        if not (stays and step.before and step.before.blob == wanted.blob):
            if stays and not os.access(path, os.W_OK):
                os.chmod(path, 0o600)
            _write(path, wanted.blob, blobs, os.lstat(path) if stays else None)
        os.chmod(path, stat.S_IMODE(wanted.mode))


def _write(path: bytes, blob: str, blobs: Blobs, status: os.stat_result | None) -> None:
    """On some disks, freeing the blocks of a file that is replaced takes far longer than writing a small one."""
    data = blobs.load(blob, IN_PLACE_BYTES)
    if status and len(data) <= IN_PLACE_BYTES and not status.st_mode & stat.S_IXUSR:  # a program may be running
        overwrite(path, io.BytesIO(data), synced=False)
    else:
        chunks = [data] if len(data) <= IN_PLACE_BYTES else blobs.chunks(blob)
        save(Path(os.fsdecode(path)), chunks, status, synced=False)


def _set_folder_mode(step: FileChange) -> None:
    if step.after and step.after.is_folder:
        os.chmod(step.path, stat.S_IMODE(step.after.mode))


def _reason(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return OCCUPIED if error.errno == errno.ENOTEMPTY else error.strerror.lower()
    return str(error)
