"""Records who changed what, for a session and its subagents, and puts that in the session's log."""

import asyncio
import contextlib
import os
from collections.abc import Callable, Container, Sequence
from functools import partial
from pathlib import Path

import msgspec
from msgspec.structs import replace

from agent.serialize import encodable
from agent.tool import PendingWrite, Scope
from harness.changes.announced import Announced, Writer
from harness.changes.blobs import BlobError, Blobs
from harness.changes.build_deletions import BuildDeletions
from harness.changes.ledger import MOVES, WARNED, Ledger, Move, Owner, keep
from harness.changes.migrate import migrate_project
from harness.changes.moved_folders import repoint_submodules
from harness.changes.neighbours import Neighbours
from harness.changes.preview import listed
from harness.changes.rebuildable import Rebuildable
from harness.changes.recorder import Recorder
from harness.changes.recovery import recover, take_up_notes
from harness.changes.references import GitChange, carry_out_return, with_objects_saved
from harness.changes.repositories import Repositories
from harness.changes.restore import OCCUPIED, Plan, carry_out, plan_reversal
from harness.changes.snapshot import Snapshot, holds_home
from harness.changes.space import DiskBudget
from harness.changes.unobserved import Unobserved
from harness.changes.versions import FileChange, FileState, net
from harness.changes.write_ahead import Settled, WriteAheadLog
from harness.errors import UserError
from harness.log.journal import Journal
from harness.log.sessions import OF_KEPT_JOBS, UNDO
from harness.paths import children, is_locked, real
from harness.project import Checkout
from harness.repo.git import GitError, repository_top
from harness.settings.choices import Choices
from harness.settings.schema import Mode
from tools.saving import remove_drafts
from tools.threads import complete, perform

MOVING = "moving"  # a file with the undo that is under way
AWAITED_PATHS = 1_000  # when a command has written more, they are looked at while the model thinks


class Tracker:
    def __init__(self, journal: Journal, checkout: Checkout, choices: Choices, warn: Callable[[str], None]) -> None:
        self._journal, self._checkout, self._choices = journal, checkout, choices
        self._folder, roots = journal.path.parent, self._roots()
        self.turn = journal.history.last_id
        self._budget = DiskBudget(choices.settings.budgets.undo_bytes)
        self.blobs = blobs = Blobs(self._folder / UNDO, self._budget.share)
        self.rebuildable = Rebuildable(roots)
        self._ahead = ahead = WriteAheadLog(blobs.folder)
        self._neighbours = Neighbours(self._folder.name)
        self._snapshot = Snapshot(roots, blobs, self.rebuildable, ahead.lock)
        self._loop = asyncio.get_running_loop()
        self._repositories = Repositories(checkout.top, blobs, ahead, self._warn_from_thread)
        self._announced = Announced(blobs, ahead, self.rebuildable, self._account_for, self._repositories.settle)
        self._deletions = BuildDeletions(blobs, ahead, self.rebuildable)
        self.held: Container[bytes] = self._announced.pending  # the files that the agent's jobs have open
        self._unobserved = Unobserved(
            self._snapshot, ahead, self._neighbours, self._announced.pending, self._repositories.moved_by_others
        )
        self._recorder = Recorder(journal, blobs, ahead, lambda: self._is_idle, warn)
        self.copies = 0  # subagents' worktrees, which need the versions that they began from
        self._calls: set[Writer] = set()
        self._lingering: dict[Writer, Callable[[], bool]] = {}
        self._opened = self._closed = False
        self.has_kept_jobs = False  # of an earlier run, whose changes are not known until they have ended
        self._opening = asyncio.Lock()

    @property
    def owner(self) -> Owner:
        said = self._journal.history.branch.said
        return Owner(self.turn, said[-1].id if said else 0)

    @property
    def busy(self) -> bool:
        return bool(self._calls)

    @property
    def has_snapshot(self) -> bool:
        return self._snapshot.known is not None

    @property
    def failure(self) -> str:
        """Why commands whose writes are not observed have no snapshot."""
        return self._unobserved.failure

    def name(self, path: bytes) -> str:
        root = os.fsencode(self._checkout.root).rstrip(b"/") + b"/"
        return encodable(os.fsdecode(path.removeprefix(root)))

    async def begin_turn(self) -> None:
        self.turn = self._journal.history.last_id
        self.rebuildable.look_again(ask_git=True)
        if self._budget.is_crowded(self.blobs) and self._is_idle and not self.copies:
            ledger = await self.ledger()
            if not self.has_kept_jobs:
                await complete(partial(self._budget.free_oldest_turns, ledger, self.blobs))
                self._snapshot.forget()

    async def end_turn(self) -> None:
        if self._opened:
            await self.flush()
            if self._budget.is_due(self.blobs):
                await perform(partial(self._budget.free_oldest_sessions, self.blobs))

    async def prepare_snapshot(self, *, thorough: bool) -> None:
        """While the model thinks, where commands are going to need one."""
        if thorough or self._snapshot.is_watched:
            await self._get_ready()
            await perform(partial(self._unobserved.prepare, thorough=thorough))

    async def apply(self, plan: Plan) -> dict[bytes, str]:
        """As part of the latest turn, and whole or not at all. Returns why not. Hold the checkout's lock."""
        owner, blobs = self.owner, self.blobs

        def work() -> dict[bytes, str]:
            self._unobserved.catch_up()
            self._ahead.note(*(Settled(owner, step) for step in plan.steps))  # first, so that a kill loses none
            done, failed = carry_out(plan, blobs, self.held)
            wanted = {step.path for step in plan.steps if step.after}  # a folder that only goes may stay
            if failed := {path: why for path, why in failed.items() if why != OCCUPIED or path in wanted}:
                done = net([*done, *carry_out(plan_reversal(done, blobs), blobs, self.held)[0]])
            self._ahead.note(*(Settled(owner, step) for step in [*(each.inverse for each in plan.steps), *done]))
            self._account_for_steps(done)
            return failed

        await self._get_ready()
        try:
            return await complete(work)
        finally:
            await self._recorder.log()

    async def move(self, move: Move, plan: Plan, returns: list[GitChange]) -> tuple[list[FileChange], dict[bytes, str]]:
        """Carries out an undo or a redo, and logs it. Hold the checkout's lock, and do not cancel it."""
        blobs, under_way = self.blobs, self.blobs.folder / MOVING

        def work() -> tuple[Move, list[FileChange], dict[bytes, str]]:
            saved = [with_objects_saved(change, blobs) for change in returns]
            planned = Move("undo", (), keep(blobs, plan.steps), keep(blobs, saved) if saved else "")
            under_way.write_bytes(msgspec.msgpack.encode(planned))  # a disk too full to record the move stops it here
            for change in saved:
                carry_out_return(change)
            done, failed = carry_out(plan, blobs, self.held)
            self._account_for_steps(done)
            try:
                repoint_submodules(done)
            except GitError as error:
                self._warn_from_thread(f"A submodule has moved, and git could not be told, since {error}")
            return replace(move, edits=keep(blobs, done), git=planned.git), done, failed

        self._journal.save()
        try:
            move, done, failed = await asyncio.to_thread(work)
        except GitError as error:
            under_way.unlink(missing_ok=True)
            raise UserError(f"Stopped before any file was changed, since {error}") from error
        self._journal.record(MOVES, move)
        under_way.unlink()
        self.turn = self._journal.history.last_id  # what the user sends off from here on is no part of an undone turn
        return done, failed

    async def begin_write(self, writer: Writer, paths: Sequence[Path]) -> None:
        """Raises ToolError if the old bytes cannot be saved. Call `end` in any case."""
        await self._begin(writer)
        if self._unobserved.running:
            await perform(self._unobserved.catch_up)
        missing = (folder for path in paths for folder in reversed(path.parents) if not os.path.isdir(folder))
        names = [os.fsencode(path) for path in dict.fromkeys((*missing, *paths))]
        self._neighbours.tell(names)
        await complete(partial(self._announced.before_named, writer, names))

    async def begin_command(self, writer: Writer, scope: Scope) -> None:
        await self._begin(writer)
        if scope.observed:
            self.rebuildable.look_again()
            scope.before_write = partial(self._before_write, writer)
            scope.after_writes = lambda: None if self._closed else self._settle(writer)
            return
        if writer.apart:
            await perform(partial(self._repositories.watch, writer, writer.apart, []))
            return

        def begin() -> None:
            self._unobserved.begin(writer, self._roots())
            nested = self._snapshot.repositories()
            for top in filter(None, {repository_top(self._checkout.root), repository_top(writer.cwd), *nested}):
                self._repositories.watch(writer, top, [])
            with self._ahead.lock:
                self._deletions.foresee(writer, self._snapshot.builds())

        await perform(begin)
        if self.failure:
            what = "what commands outside the sandbox change cannot be undone. Those of edit and write still can"
            self._warn(f"There is no snapshot, since {self.failure}: {what}.")
        elif left := sorted(f"{self.name(path)} ({why})" for path, why in self._snapshot.uncovered().items()):
            self._warn(f"Undo cannot restore these if this command changes them: {listed(left)}.")

    async def end(self, writer: Writer, lingers: Callable[[], bool] | None = None) -> list[bytes]:
        """`lingers` says whether a job of its own still runs. Returns the paths that are still to be looked at."""

        def finish() -> list[bytes]:
            for path, saved in writer.saved.items():
                self._announced.wrote(os.fsencode(path), saved, last=not writer.hooked)
            self._unobserved.end(writer)
            return self._settle(writer)

        writer.ended |= lingers is None
        self._lingering |= {writer: lingers} if lingers and writer in self._unobserved.running else {}
        try:
            if self._is_idle:  # as after most commands, which write nothing
                return []
            left = await complete(finish)
        finally:
            self._calls.discard(writer)
        await self._recorder.log()
        return left

    async def flush(self, *, jobs_too: bool = False, thorough: bool = False) -> None:
        """Log all that is known. With `jobs_too`, also the files that jobs hold open, as they are now."""
        await self._get_ready()
        if not self._is_idle or self._unobserved.jobs or thorough:
            await complete(partial(self._settle_all, jobs_too=jobs_too, thorough=thorough))
            await self._recorder.log()

    def _settle_all(self, *, jobs_too: bool, thorough: bool) -> None:
        if self._unobserved.jobs or thorough:
            self._unobserved.catch_up(thorough=thorough)
        self._announced.settle(list(self._announced.pending), unfinished_too=jobs_too)
        self._repositories.settle()
        with self._ahead.lock:
            self._deletions.settle()

    async def ledger(self, *, thorough: bool = False) -> Ledger:
        await self.flush(jobs_too=True, thorough=thorough)
        if self._recorder.problem:
            raise UserError(self._recorder.problem)
        return await perform(lambda: Ledger(self._journal.history, self.blobs))

    def _account_for(self, states: dict[bytes, FileState | None]) -> None:
        """These changes are on record, so no walk, of this session or another, is to take them for a command's."""
        with self._ahead.lock:
            self._snapshot.update(states)
            for path in states.keys() & self._announced.pending.keys():  # an undo has changed what a job holds open
                self._announced.pending[path].before = states[path]
        self._neighbours.tell(states)

    def unprotected(self, mode: Mode) -> list[Path]:
        """What a command whose writes are not observed must not change. Ask just before it starts."""
        if self.failure:  # in the other modes a person has approved the command, and has been told
            paths = list(self._snapshot.roots) if mode == "auto" else []
        else:
            paths = [path for path in self._snapshot.uncovered() if os.path.lexists(path)]
        return [Path(os.fsdecode(path)) for path in sorted(paths)]

    async def stay_behind(self) -> None:
        """For jobs that outlive the run. What they change from now on is noted, for the session's next process."""
        await self.flush(jobs_too=True)
        self._ahead.stay_behind()

    async def close(self, *, stayed_behind: bool = False) -> None:
        try:
            if stayed_behind:
                await complete(partial(self._settle_all, jobs_too=True, thorough=False))
                self._ahead.close()
            elif self._opened:
                await self.flush(jobs_too=True)
                if not self._ahead.settled:
                    self._announced.pending.clear()
                    self._ahead.clear()
                    self._snapshot.forget()
        finally:
            self._closed = True
            self._repositories.copies.close()
            self.blobs.close()

    @property
    def _is_idle(self) -> bool:
        """Whether all that has been noted is in the log."""
        watched = self._repositories.watched or self._deletions.pending
        return not (self._announced.pending or self._unobserved.running or watched or self._ahead.settled)

    async def _get_ready(self) -> None:
        """Take up what earlier processes left, and note which jobs have ended."""
        for writer in [writer for writer, lingers in self._lingering.items() if not lingers()]:
            writer.ended = True
            del self._lingering[writer]

        def take_up() -> None:
            migrate_project(self._folder.parents[1], self._folder)
            if self._ahead.path.exists():
                self._ahead.settled += recover(
                    self._ahead, self.blobs, self._snapshot, self._neighbours, self._warn_from_thread
                )
                if not self._ahead.settled:  # or else the notes stay until the log has them
                    self._ahead.clear()

        async with self._opening:
            if self._opened:
                return await self._take_up_kept_jobs()
            self._opened = True
            try:
                await complete(take_up)
            except (UserError, OSError) as error:
                self._journal.notice(f"Some earlier changes cannot be undone: {error}", "warning", "undo")
            if (under_way := self.blobs.folder / MOVING).exists():
                with contextlib.suppress(msgspec.DecodeError, BlobError):  # it was cut off before the move began
                    self._journal.record(MOVES, move := msgspec.msgpack.decode(under_way.read_bytes(), type=Move))
                    self._warn("An undo was cut short. /undo finishes it, and /redo takes back what it did.")
                    steps = msgspec.msgpack.decode(self.blobs.load(move.edits), type=list[FileChange])
                    await complete(partial(remove_drafts, [Path(os.fsdecode(step.path)) for step in steps]))
                under_way.unlink()
            await self._take_up_kept_jobs()
        return await self._recorder.log()

    async def _take_up_kept_jobs(self) -> None:
        files = children(self.blobs.folder / OF_KEPT_JOBS)
        ended = [file for file in files if not is_locked(file)]
        self.has_kept_jobs = len(ended) < len(files)
        for file in ended:
            await complete(
                partial(take_up_notes, file, self._ahead, self.blobs, self._neighbours, self._warn_from_thread)
            )

    async def _begin(self, writer: Writer) -> None:
        await self._get_ready()
        self._calls.add(writer)

    def _before_write(self, writer: Writer, write: PendingWrite) -> None:
        holds = self._repositories.holds
        with self._ahead.lock:
            if writer.apart and not holds(write.path):
                return
            if not holds(write.path):
                self._announced.before_write(writer, write)
                if (path := os.fsencode(write.path)) not in self.held:
                    self._deletions.before_write(writer, write)
                else:  # a rename may bring a whole tree
                    self._deletions.give_way(self._announced.pending.keys() if write.operation == "rename" else {path})
                return
            self._repositories.before_write(writer, write)
            self._announced.wake()
            if write.operation == "rename" and not (writer.apart or holds(write.source)):
                self._announced.before_write(writer, PendingWrite("remove", write.source, "", write.progress))

    def _settle(self, writer: Writer) -> list[bytes]:
        self._repositories.settle(writer)
        with self._ahead.lock:
            self._deletions.settle(writer)
        paths = self._announced.unsettled(writer)
        if len(paths) > AWAITED_PATHS and not writer.named:
            self._announced.put_off(paths)
            return paths
        self._announced.settle(paths)
        return []

    def _account_for_steps(self, steps: list[FileChange]) -> None:
        self._account_for({step.path: FileState(step.after) if step.after else None for step in steps})

    def _warn_from_thread(self, text: str) -> None:
        self._loop.call_soon_threadsafe(self._warn, text)

    def _warn(self, text: str) -> None:
        if not self._closed and encodable(text) not in self._journal.history.all(WARNED).values():
            self._journal.record(WARNED, text)
            self._journal.notice(text, "warning", "undo")

    def _roots(self) -> list[bytes]:
        root = self._checkout.root
        added = {real(root / os.path.expanduser(name)) for name in self._choices.settings.add_dirs}
        folders = sorted({root, *(folder for folder in added if not holds_home(folder))})
        return [os.fsencode(folder) for folder in folders if not any(other in folder.parents for other in folders)]
