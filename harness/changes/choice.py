"""What an undo would do, as a list from which the user can leave things out."""

import os
import shlex
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from harness.changes.blobs import Blobs
from harness.changes.build_deletions import apart_from_builds
from harness.changes.in_use import is_lone_log
from harness.changes.ledger import Batch, Ledger, Move
from harness.changes.preview import Name, Row, name_of, rows_of
from harness.changes.rebuildable import Rebuildable
from harness.changes.references import Blocked, GitChange, described, plan_return, way_to_commits
from harness.changes.restore import Plan, plan_reversal
from harness.changes.versions import FileChange, ancestors, mark_of, overall, status_of
from harness.errors import UserError
from harness.events import Option
from harness.repo.folders import git_folders

DOUBTED_REFS = b"/.git/refs"  # the row of the moves that may not be the agent's
STRANDED = "it was moved here, and cannot go back"
MAY_HOLD = "it may hold a deleted file that cannot come back"
LONE_LOG = "it would damage the database if that has changed since; only its own path selects it"
USAGE = "[list] [except PATH...] [also PATH...]"


@dataclass
class Wishes:
    """As typed after a command, for where there is no list to choose from."""

    words: list[str] = field(default_factory=list)  # the command's own
    only_list: bool = False
    paths: dict[bytes, bool] = field(default_factory=dict)  # whether each, and what is in it, is to be taken

    @classmethod
    def parse(cls, line: str, root: Path) -> "Wishes":
        wishes, taken = cls(), None
        try:
            words = shlex.split(line)
        except ValueError as error:
            raise UserError(
                "A quotation mark is not closed. Put a path that has an apostrophe in double quotes."
            ) from error
        for word in words:
            if word.lower() in ("except", "also"):
                taken = word.lower() == "also"
            elif taken is not None:
                wishes.paths[os.fsencode(os.path.normpath(root / os.path.expanduser(word)))] = taken
            elif word.lower() == "list":
                wishes.only_list = True
            else:
                wishes.words.append(word.lower())
        if taken is not None and not wishes.paths:
            raise UserError("Name the files after `except` or `also`.")
        return wishes

    def takes(self, path: bytes, otherwise: bool) -> bool:
        named = (self.paths[each] for each in (path, *ancestors(path)) if each in self.paths) if self.paths else ()
        return next(iter(named), otherwise)


@dataclass
class Choice:
    plan: Plan = field(default_factory=Plan)
    rows: list[Row] = field(default_factory=list)
    repositories: dict[bytes, GitChange] = field(default_factory=dict)  # by the path of each .git
    blocked: dict[bytes, str] = field(default_factory=dict)  # repositories that cannot be put back, and why
    doubts: dict[bytes, str] = field(default_factory=dict)
    left_out: set[bytes] = field(default_factory=set)
    partly: set[bytes] = field(default_factory=set)  # these also have a change in doubt, which stays
    homes: dict[bytes, set[bytes]] = field(default_factory=dict)  # for each moved file, where it can go back to

    @property
    def taken(self) -> Plan:
        """Without what is left out. A folder that has no row follows the files in it."""
        listed = {change.path for row in self.rows for change in row.changes}
        taken = listed - self.left_out
        holding = {folder for inner in set(map(os.path.dirname, taken)) for folder in (inner, *ancestors(inner))}
        taken |= holding - listed - self.left_out
        return replace(self.plan, steps=[step for step in self.plan.steps if step.path in taken])

    @property
    def returns(self) -> list[GitChange]:
        return [change for path, change in self.repositories.items() if path not in self.left_out]

    def checklist(self, name: Name) -> tuple[Option, ...]:
        rows = [(name(path), [path], described(change)) for path, change in self.repositories.items()]
        rows += [(name_of(row, name), [step.path for step in row.changes], self._action(row)) for row in self.rows]
        return tuple(self._option(*row) for row in rows)

    def leave_out(self, keys: Sequence[str], name: Name) -> None:
        """Exactly these rows of the checklist."""
        groups = [[path] for path in self.repositories] + [[step.path for step in row.changes] for row in self.rows]
        unwanted, insisted = set(keys), set[bytes]()
        for option, paths in zip(self.checklist(name), groups, strict=True):
            if option.key in unwanted:
                self.left_out.update(paths)
            elif option.kind == "no":
                self.left_out.difference_update(paths, *map(ancestors, paths))
                insisted.update(paths)
        self.keep_moved_files(insisted.__contains__)

    def keep_moved_files(self, insists: Callable[[bytes], bool]) -> None:
        """Leaves out the removal of a moved file that will not go back, since it is the only one in the workspace."""
        moved = {path: homes for path, homes in self.homes.items() if not insists(path)}
        # One that stays may be in the way of another.
        while stranded := [path for path in moved.keys() - self.left_out if moved[path] <= self.left_out]:
            self.left_out.update(stranded)
            self.doubts |= dict.fromkeys(stranded, STRANDED)

    def keep_new_files_after_a_loss(self, changes: Sequence[FileChange], insists: Callable[[bytes], bool]) -> None:
        """A file that was deleted with no copy may live on in one of them, as after `gzip`."""
        lost = overall(each for each in changes if each.path in self.plan.lost and each.path not in self.left_out)
        if any(each.before and not (each.after or each.before.is_folder) for each in lost):
            new = (step.path for step in self.plan.steps if step.before and not (step.after or step.before.is_folder))
            staying = {path for path in new if not insists(path) and path not in self.homes} - self.left_out
            self.left_out |= staying
            self.doubts |= dict.fromkeys(staying, MAY_HOLD)

    def _option(self, label: str, paths: list[bytes], action: str) -> Option:
        detail = f"{action} ({doubt})" if (doubt := self.doubts.get(paths[0])) else action
        return Option(label, label, detail, kind="no" if self.left_out.issuperset(paths) else "yes")

    def _action(self, row: Row) -> str:
        step = row.changes[0]
        if row.is_folded:
            return f"{len(row.changes):,} files that git ignores"
        if step.after is None:
            return "move away" if step.before and step.before.mark in self._moved else "delete"
        action = (
            "move back" if step.after.mark in self._moved else "bring back" if step.before is None else "change back"
        )
        if step.path in self.partly:
            return f"{action}, but for a change that may not be the agent's (`also PATH` takes that too)"
        return f"{action}, keeping later changes" if step.path in self.plan.merged else action

    @cached_property
    def _moved(self) -> set[bytes]:
        """The marks of the files that only change their names."""
        marks = {step.before.mark for step in self.plan.steps if step.before and step.before.mark}
        return marks.intersection(step.after.mark for step in self.plan.steps if step.after)


def make_choice(
    entries: Sequence[Batch | Move], ledger: Ledger, blobs: Blobs, wishes: Wishes, root: Path, held: Container[bytes]
) -> Choice:
    """It blocks. Where a path has changes that are surely the agent's, those in doubt stay unless it is named."""
    choice, changes, moves = Choice(), list[tuple[FileChange, str]](), dict[bytes, list[GitChange]]()
    for entry in entries:
        doubt = entry.doubt if isinstance(entry, Batch) else ""
        changes += ((change, doubt) for change in ledger.edits_of(entry))
        for change in ledger.git_of(entry):
            apart = doubt and not wishes.takes(change.top + DOUBTED_REFS, False)
            moves.setdefault(change.top + (DOUBTED_REFS if apart else b"/.git"), []).append(change)
            choice.doubts |= {change.top + DOUBTED_REFS: doubt} if apart else {}
    recorded = [change for change, _ in changes]
    if not any(isinstance(entry, Move) for entry in entries):
        changes = list(apart_from_builds(changes, Rebuildable([os.fsencode(root)]), blobs))
    sure = {change.path for change, doubt in changes if not doubt}
    choice.doubts |= {change.path: doubt for change, doubt in changes if change.path not in sure}
    paths = {*sure, *choice.doubts, *moves}
    _check_named(wishes, {*paths, *(path + b"/refs" for path in moves)})
    choice.left_out = {path for path in paths if not wishes.takes(path, path not in choice.doubts)}
    choice.partly = {
        each.path for each, doubt in changes if doubt and each.path in sure and not wishes.takes(each.path, False)
    }
    wanted = [change for change, doubt in changes if not (doubt and change.path in choice.partly)]
    plan = choice.plan = plan_reversal(wanted, blobs)
    plan.spare_files_in_use(held)
    logs = [step.path for step in plan.steps if step.after and is_lone_log(step.path, paths)]
    choice.doubts |= dict.fromkeys(logs, LONE_LOG)
    choice.left_out.update(path for path in logs if not wishes.paths.get(path))
    choice.homes = _homes(recorded, plan, paths.difference(plan.conflicts, plan.lost))
    choice.keep_moved_files(lambda path: wishes.takes(path, False))
    choice.keep_new_files_after_a_loss(wanted, lambda path: wishes.takes(path, False))
    choice.rows = rows_of(plan.steps, root)
    plan.conflicts = {path: why for path, why in plan.conflicts.items() if path not in choice.left_out}
    plan.lost = {path: why for path, why in plan.lost.items() if path not in choice.left_out}
    for path, chain in moves.items():
        gone = (each for change in chain for each in change.unregistered.items() if path not in choice.left_out)
        plan.lost |= {top: f"git no longer lists this worktree, which was at {at[:12].decode()}" for top, at in gone}
        if not git_folders(chain[0].folder / ".git"):  # git would answer for a repository further out
            plan.lost.setdefault(path, "its branches stay as they were when it was moved or deleted")
            continue
        try:
            if (change := plan_return(chain)).references or change.index:
                choice.repositories[path] = change
        except Blocked as why:
            if path not in choice.left_out:
                choice.blocked[path] = f"{why}{way_to_commits(chain, blobs)}"
    return choice


def _homes(changes: Iterable[FileChange], plan: Plan, restorable: set[bytes]) -> dict[bytes, set[bytes]]:
    """Moves are not recorded as such. A file that the plan removes is known by its mark or its bytes."""
    earlier, homes = defaultdict[bytes | str, set[bytes]](set), {}
    for change in overall(changes):
        if change.before and (known := change.before.mark or change.before.blob):
            earlier[known].add(change.path)
    for step in plan.steps if earlier else ():
        if step.before and (step.before.mark or not step.after) and (status := status_of(step.path)):
            names = step.before.mark, step.before.blob, mark_of(status)  # it may have been read only after the move
            if found := [earlier[name] & restorable for name in names if name in earlier]:
                homes[step.path] = set().union(*found)
    return homes


def _check_named(wishes: Wishes, paths: set[bytes]) -> None:
    """A slip in a name must not undo the very file that was to stay."""
    for named in wishes.paths:
        if named not in paths and not any(path.startswith(named + b"/") for path in paths):
            raise UserError(f"{os.fsdecode(named)} is not among the changes, so nothing was done. `list` shows them.")
