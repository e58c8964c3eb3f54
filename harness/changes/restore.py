"""The one way to change many files: it plans a three-way merge with them as they are now, and carries that out.

Nothing is removed unless it is just as the plan saw it, and its bytes are saved or it is moved aside whole. It blocks.
"""

import errno
import io
import os
import shutil
import stat
import sys
import tempfile
from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from agent.tool import ToolError
from harness.changes.blobs import BlobError, Blobs
from harness.changes.in_use import in_use
from harness.changes.moved_folders import passengers
from harness.changes.rebuildable import holds_only_by_products
from harness.changes.repository_copies import latest_copy
from harness.changes.versions import GIT, Disk, FileChange, FileState, Version, ancestors, joined, same, status_of
from harness.repo.git import GitError, git
from tools.letter_case import Names, caseless
from tools.saving import overwrite, save
from tools.stamps import stamp_of
from tools.threads import stop_if_cancelled

OCCUPIED = "it holds other files"
REPLACED = "it was replaced later"
IN_PLACE_BYTES = 64_000  # written by one call to the system


class Conflict(Exception):
    pass


@dataclass
class Plan:
    steps: list[FileChange] = field(default_factory=list)  # from what is there now, to what should be
    merged: set[bytes] = field(default_factory=set)  # these keep someone else's changes
    unreached: dict[bytes, list[str]] = field(default_factory=dict)  # each conflict's overwritten blobs
    conflicts: dict[bytes, str] = field(default_factory=dict)
    lost: dict[bytes, str] = field(default_factory=dict)  # these cannot be restored
    passengers: dict[bytes, bytes] = field(default_factory=dict)  # folders that move whole, each to its new path
    seen: dict[bytes, FileState] = field(default_factory=dict, compare=False)  # so that few are read twice

    def spare_files_in_use(self, held: Container[bytes]) -> None:
        self.conflicts |= in_use({step.path for step in self.steps}, held, [*self.conflicts, *self.lost])
        self.steps = [step for step in self.steps if step.path not in self.conflicts]


def plan_reversal(changes: Sequence[FileChange], blobs: Blobs) -> Plan:
    """To apply changes that were made elsewhere, give their inverses."""
    plan, disk, chains = Plan(), Disk(blobs), joined(changes)
    renamed = {chain[-1].after.mark for chain in chains.values() if chain[-1].after} - {b""}
    for path, chain in chains.items():
        stop_if_cancelled()
        if chain[-1].after and chain[-1].after.unsaved == GIT:  # a repository is never deleted
            plan.lost[path] = "a repository is never deleted"
            continue
        if seen := disk.look(path, FileState(chain[-1].after) if chain[-1].after else None):
            plan.seen[path] = seen
        now = wanted = seen.version if seen else None
        try:
            for change in reversed(chain):
                wanted = _reverted(wanted, change, blobs)
            if wanted and wanted.blob and not same(wanted, now):
                next(blobs.chunks(wanted.blob))
        except Conflict as conflict:
            plan.unreached[path] = [each.before.blob for each in chain if each.before and each.before.blob]
            gone = (each.before for each in chain if each.before and each.before.mark not in renamed)
            unsaved = next((version.unsaved for version in gone if version.unsaved), "")
            (plan.lost if unsaved else plan.conflicts)[path] = unsaved or str(conflict)
        except BlobError as error:
            plan.lost[path] = str(error)
        else:
            if not same(wanted, now):
                plan.steps.append(FileChange(path, now, wanted, any(change.relinked for change in chain)))
                plan.merged |= set() if same(wanted, chain[0].before) else {path}
    plan.passengers = passengers([step for step in plan.steps if not (step.after and step.after.unsaved == GIT)])
    leaving = {step.before.mark for step in plan.steps if step.before}
    for step in plan.steps:
        wanted = step.after
        on_disk: object = (
            wanted and wanted.mark and (wanted.mark in leaving or _set_aside(wanted.mark, step.path, blobs))
        )
        if wanted and wanted.unsaved == GIT and step.path not in plan.passengers.values():
            on_disk = latest_copy(blobs.folder, step.path)
        if wanted and wanted.unsaved and not wanted.blob and not on_disk:
            plan.lost[step.path] = wanted.unsaved
    plan.steps = [step for step in plan.steps if step.path not in plan.lost]
    for path in (*plan.passengers, *plan.passengers.values()):
        plan.lost.pop(path, None)
    return plan


def carry_out(plan: Plan, blobs: Blobs, held: Container[bytes] = ()) -> tuple[list[FileChange], dict[bytes, str]]:
    """Returns what was done, and why the rest was not. The steps are sorted, so a folder comes before its contents."""
    steps, mover = plan.steps, _Mover(plan, blobs)
    failed = in_use({step.path for step in steps}, held, plan.seen.keys() - {step.path for step in steps})

    def each(ordered: Sequence[FileChange], action: Callable[[FileChange], None]) -> None:
        for step in ordered:
            try:
                if step.path not in failed:
                    action(step)
            except (BlobError, ToolError, OSError) as error:
                failed[step.path] = _reason(error)

    every = sorted([*steps, *_locked_folders(steps)], key=lambda step: step.path)
    each(every, _unlock)
    each(steps, mover.move_passengers)
    each(steps[::-1], mover.clear)
    each(steps, mover.put)
    each(every[::-1], _set_folder_mode)
    halfway = {step.path: FileChange(step.path, step.before, None) for step in mover.cleared if step.path in failed}
    return [halfway.get(step.path, step) for step in steps if step.path not in failed or step.path in halfway], failed


class _Mover:
    def __init__(self, plan: Plan, blobs: Blobs) -> None:
        self._plan, self._blobs, self._placed = plan, blobs, dict[bytes, bytes]()
        self._wanted = {step.after.mark: step.path for step in plan.steps if step.after and step.after.mark}
        self._names = Names()
        coming = (step.path for step in plan.steps if step.after and step.after.is_folder and not step.before)
        self._coming = {caseless(os.fsdecode(path)): path for path in coming}
        self.cleared: list[FileChange] = []

    def move_passengers(self, step: FileChange) -> None:
        for old, new in self._plan.passengers.items() if step.after and step.after.is_folder else ():
            free = os.path.dirname(new) == step.path == os.path.realpath(step.path) and not os.path.lexists(new)
            if free and any(other.path == os.path.dirname(old) for other in self._plan.steps):
                os.makedirs(step.path, exist_ok=True)
                os.rename(old, new)

    def clear(self, step: FileChange) -> None:
        if not step.before or _stays(step):
            return
        path, status = step.path, self._unchanged(step)
        if step.before.mark:
            self._move_aside(path, step.before.mark, status)
        elif not step.before.is_folder:
            os.unlink(path)
        elif (twin := self._coming.get(caseless(os.fsdecode(path)))) and _is_one_file(path, twin):
            os.rename(path, twin)  # only its spelling changes, so whatever else is in it stays
        elif os.listdir(path) and holds_only_by_products(path):  # a build may hold a result, so it stays
            shutil.rmtree(path)
        else:
            os.rmdir(path)
        self.cleared.append(step)

    def put(self, step: FileChange) -> None:
        path, wanted = step.path, step.after
        if wanted is None:
            return
        if os.path.realpath(parent := os.path.dirname(path)) != parent:
            raise ToolError("a link now stands in place of its folder")
        if wanted.unsaved == GIT and not os.path.lexists(path) and (copy := latest_copy(self._blobs.folder, path)):
            shutil.move(copy, os.fsdecode(path))
        if not os.path.isdir(folder := path if wanted.is_folder else parent):
            os.makedirs(folder)
        if wanted.is_folder:
            return
        status = self._unchanged(step) if _stays(step) else None
        if not status and os.path.lexists(path):
            raise ToolError("it has just been created")
        if wanted.mark and not status:
            self._bring_back(path, wanted)
        elif stat.S_ISLNK(wanted.mode):
            os.symlink(self._blobs.load(wanted.blob), path)
        elif not (status and step.before and step.before.blob == wanted.blob):
            if status and not os.access(path, os.W_OK):
                os.chmod(path, 0o600)
                status = os.lstat(path)
            _write(path, wanted.blob, self._blobs, status)
        if stat.S_ISREG(wanted.mode):
            os.chmod(path, stat.S_IMODE(wanted.mode))

    def _unchanged(self, step: FileChange) -> os.stat_result:
        assert step.before
        known = self._plan.seen.get(step.path) or FileState(step.before)
        now = Disk(self._blobs, names=self._names).look(step.path, known)
        status = os.lstat(step.path)
        if not (now and (now.version.is_folder if step.before.is_folder else same(now.version, step.before))):
            raise ToolError("it has just been changed")
        if now.stamp not in (b"", stamp_of(status)):
            raise ToolError("it is being changed")
        return status

    def _move_aside(self, path: bytes, mark: bytes, status: os.stat_result) -> None:
        """For a file whose bytes are not saved. One that is wanted under another name waits near both."""
        place = os.fsencode(self._blobs.kept_file(mark))
        if mark in self._wanted:
            place = _waiting(os.path.commonpath(list(map(os.path.dirname, (path, self._wanted[mark])))), mark)
        elif status.st_dev != self._blobs.folder.stat().st_dev:
            saved = Disk(self._blobs, always=True).read(path, status, most_bytes=sys.maxsize)
            if not saved or saved.version.unsaved:
                raise ToolError("its bytes could not be saved")
            return os.unlink(path)
        return os.unlink(path) if os.path.lexists(place) else os.rename(path, place)  # it may have two names

    def _bring_back(self, path: bytes, wanted: Version) -> None:
        if wanted.mark in self._placed:
            os.link(self._placed[wanted.mark], path)
        elif place := _set_aside(wanted.mark, path, self._blobs):
            shutil.move(os.fsdecode(place), os.fsdecode(path))
        else:
            raise ToolError("it was renamed, and the renamed file was left out")
        self._placed[wanted.mark] = path


def _is_one_file(path: bytes, other: bytes) -> bool:
    status = status_of(other)
    return status is not None and os.path.samestat(os.lstat(path), status)


def _waiting(folder: bytes, mark: bytes) -> bytes:
    return folder + b"/.plimsoll-moving-" + mark.hex().encode()


def _set_aside(mark: bytes, path: bytes, blobs: Blobs) -> bytes | None:
    places = (*(_waiting(folder, mark) for folder in ancestors(path)), os.fsencode(blobs.kept_file(mark)))
    return next(filter(os.path.lexists, places), None)


def _reverted(now: Version | None, change: FileChange, blobs: Blobs) -> Version | None:
    before, after = change.before, change.after
    if same(now, before) or same(now, after):
        return before
    if now is None:
        raise Conflict("it was deleted later")
    if after is None:
        if before and before.is_folder and now.is_folder:
            return now
        raise Conflict("it was created again later")
    if before is None:
        raise Conflict("it was changed after it was created")
    if any(side.unsaved or stat.S_IFMT(side.mode) != stat.S_IFMT(now.mode) for side in (now, before, after)):
        raise Conflict(REPLACED)
    mode = before.mode if now.mode == after.mode else now.mode
    if now.blob in (before.blob, after.blob):
        return Version(mode, before.blob)
    if before.blob == after.blob:
        return Version(mode, now.blob)
    if not stat.S_ISREG(mode):
        raise Conflict(REPLACED)
    with tempfile.TemporaryDirectory() as folder:
        for name, side in (("now", now), ("after", after), ("before", before)):
            with open(Path(folder, name), "wb") as file:
                file.writelines(blobs.chunks(side.blob))
        try:
            git(Path(folder), "merge-file", "now", "after", "before")
        except GitError as error:  # as it also does for what is not text
            raise Conflict("the same lines were changed later" if "git failed" in str(error) else error) from error
        return Version(mode, blobs.add(Path(folder, "now").read_bytes(), always=True))


def _stays(step: FileChange) -> bool:
    """Whether what is there can be changed where it stands."""
    kinds = {(stat.S_IFMT(side.mode), side.mark) if side else None for side in (step.before, step.after)}
    return len(kinds) == 1 and not step.relinked and not (step.before and stat.S_ISLNK(step.before.mode))


def _locked_folders(steps: Sequence[FileChange]) -> Iterator[FileChange]:
    """Read-only ones that hold a step, and themselves stay as they are."""
    for folder in {os.path.dirname(step.path) for step in steps} - {step.path for step in steps}:
        with suppress(OSError):
            if not (mode := os.lstat(folder).st_mode) & stat.S_IWUSR:
                yield FileChange(folder, Version(mode), Version(mode))


def _unlock(step: FileChange) -> None:
    if step.before and step.before.is_folder and step.before.mode & stat.S_IRWXU != stat.S_IRWXU:
        os.chmod(step.path, stat.S_IMODE(step.before.mode) | stat.S_IRWXU)


def _write(path: bytes, blob: str, blobs: Blobs, status: os.stat_result | None) -> None:
    """On some disks, freeing the blocks of a file that is replaced takes far longer than writing a small one."""
    data = blobs.load(blob, IN_PLACE_BYTES)
    small = len(data) <= IN_PLACE_BYTES
    if status and small and not status.st_mode & stat.S_IXUSR and stamp_of(status) == stamp_of(os.lstat(path)):
        overwrite(path, io.BytesIO(data), synced=False)  # but not a program, which may be running
    else:
        save(Path(os.fsdecode(path)), [data] if small else blobs.chunks(blob), status, synced=False)


def _set_folder_mode(step: FileChange) -> None:
    if step.after and step.after.is_folder:
        os.chmod(step.path, stat.S_IMODE(step.after.mode))


def _reason(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return OCCUPIED if error.errno == errno.ENOTEMPTY else error.strerror.lower()
    return str(error)
