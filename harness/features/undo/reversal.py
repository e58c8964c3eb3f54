"""Previews an undo, gets the user's agreement, carries it out, logs it and tells the model."""

import asyncio
import shlex
from collections.abc import Sequence, Sized
from functools import partial
from typing import Literal

from agent.tool import ToolError
from harness.changes.choice import Choice, Wishes, make_choice
from harness.changes.ledger import Batch, Ledger, Move
from harness.changes.overwritten import write_out
from harness.changes.preview import NAMES_KEPT, diff_of, explained, listed, loader, name_of, rows_of, unified
from harness.changes.references import OPERATION, GitChange, described
from harness.changes.restore import OCCUPIED
from harness.changes.tracker import Tracker
from harness.changes.versions import GIT, FileChange
from harness.errors import UserError
from harness.events import CANCEL, Option, Question, Show, checklist_text
from harness.session.session import Session
from tools.threads import perform

Kind = Literal["undo", "redo"]
KEPT_JOBS = "An earlier run left jobs running. What they have changed since can be undone once they have ended."
YES, REST = Option("yes", "Go ahead"), Option("rest", "Leave those, and restore the rest")


class Reversal:
    def __init__(self, session: Session, tracker: Tracker) -> None:
        self._session, self._tracker = session, tracker

    async def ledger(self) -> Ledger:
        """For a change to the files, which must not meet another."""
        if self._tracker.busy or self._session.subagents_busy:
            raise UserError("A subagent is still at work. Wait for it, or stop it first.")
        return await self._tracker.ledger(thorough=True)

    async def agree(
        self, title: str, entries: Sequence[Batch | Move], ledger: Ledger, typed: Wishes | None, note: str = ""
    ) -> Choice | None:
        """Preview, and do so again if the files change while the person looks.

        `typed` is None for a command that takes no `except` or `also`.
        """
        session, name, wishes = self._session, self._tracker.name, typed or Wishes()
        command = "this command" if typed else "/undo"
        planned = partial(make_choice, entries, ledger, self._tracker.blobs, wishes, session.root, self._tracker.held)
        choice = await perform(planned)
        while True:
            asks = session.events.interactive and not wishes.only_list
            stop = self._why_stop(choice, asks and bool(choice.rows or choice.repositories), command)
            unreached = await perform(partial(self._hand_over, choice))
            if stop and not wishes.only_list and not (asks and (choice.rows or choice.repositories)):
                raise UserError(f"Nothing was changed. {stop} {unreached}".strip())
            changes = not wishes.only_list and (choice.taken.steps or choice.returns)
            again = f"run {'/redo, and then ' if changes else ''}{command} with `also PATH`"
            reason = "\n".join(
                filter(None, (stop, unreached, *self._remarks(choice, "tick it" if asks else again), note))
            )
            checklist, body = await perform(partial(self._preview, choice))
            if not (checklist or note or wishes.only_list):  # there is nothing to agree to
                return choice
            if not asks:
                first = next(iter(entries), None) if changes else None
                is_redo, batches = isinstance(first, Move), first.batches if isinstance(first, Move) else entries
                way_back = _way_back(is_redo, batches, choice) if first else ""
                text = "\n\n".join(filter(None, (checklist_text(checklist), reason, body, way_back)))
                session.emit(Show(text, title, "diff"))
                return None if wishes.only_list else choice
            options = (CANCEL, REST) if stop else (YES, CANCEL)
            answer = await session.ask(Question(title, options, reason, body, "diff", checklist=checklist))
            if not answer or answer.key != (REST if stop else YES).key:
                return None
            shown, choice = choice, await perform(planned)
            if choice == shown:
                if answer.left_out is not None:
                    choice.leave_out(answer.left_out, name)
                return choice

    async def move(self, kind: Kind, batches: Sequence[int], choice: Choice, *, quiet: bool = False) -> list[str]:
        """Returns the names of what was changed. The user is told, unless it is `quiet` and all went well."""
        work = asyncio.create_task(self._move(kind, batches, choice, quiet))
        try:
            return await asyncio.shield(work)
        except asyncio.CancelledError:  # stopping half-way would leave the files and the log at odds
            return await work

    async def tell(self, title: str, what: str, names: Sequence[str]) -> None:
        session = self._session
        if names:
            session.note(f"{what}: {listed(names)}. Read a file again before you rely on it.", title=title)
        if names and session.history.pin:
            await session.make_ready()
            await session.inbox.deliver_notes()

    def names(self, changes: Sequence[FileChange]) -> list[str]:
        """It blocks."""
        return [name_of(row, self._tracker.name) for row in rows_of(changes, self._session.root)]

    async def _move(self, kind: Kind, batches: Sequence[int], choice: Choice, quiet: bool) -> list[str]:
        session, tracker, returns = self._session, self._tracker, choice.returns
        stopped = choice.blocked | choice.plan.conflicts
        move = Move(kind, tuple(batches), "", partial=kind == "redo" and bool(choice.left_out or stopped))
        async with session.executor.changing:
            done, failed = await tracker.move(move, choice.taken, returns)
        rows = {row.path for row in choice.rows}  # a folder that has no row may well stay for someone else's files
        failed = {path: why for path, why in failed.items() if why != OCCUPIED or path in rows}
        names = [*map(self._git_name, returns), *await asyncio.to_thread(self.names, done)]
        report = f"{'Undid' if kind == 'undo' else 'Redid'} {listed(names)}." if names else _no_change(kind, choice)
        left = explained("Not restored", choice.plan.conflicts | choice.plan.lost | failed, tracker.name)
        left = " ".join(filter(None, (*self._blocked(choice), left)))
        kept = [option.label for option in choice.checklist(tracker.name) if option.kind == "no"]
        way_back = _way_back(kind == "redo", batches, choice) if names else ""
        parts = (report, f"Left as they are: {listed(kept)}." if kept else "", left, way_back)
        if failed or not quiet:
            is_news = left or not (names or choice.rows)  # print mode has shown no preview that says so
            session.notice(" ".join(filter(None, parts)), "warning" if is_news else "info", "undo")
        return names

    def _hand_over(self, choice: Choice) -> str:
        """It blocks."""
        name, unreached = self._tracker.name, choice.plan.unreached.items()
        if not (versions := {path: blobs for path, blobs in unreached if blobs and path not in choice.left_out}):
            return ""
        what = f"The earlier versions of {listed([name(path) for path in versions])}"
        try:
            return f"{what} are in {write_out(versions, self._tracker.blobs, name)}, numbered from the oldest."
        except (UserError, ToolError, OSError) as error:
            return f"{what} could not be written out: {error}."

    def _git_name(self, change: GitChange) -> str:
        return f"{self._tracker.name(change.top + b'/.git')} ({described(change)})"

    def _blocked(self, choice: Choice) -> list[str]:
        tops = {path: self._tracker.name(path).rpartition(".git")[0].rstrip("/") for path in choice.blocked}
        whose = {
            path: f"The branches and commits of {top}" if top else "Git's branches and commits"
            for path, top in tops.items()
        }
        return [f"{whose[path]} have to stay as they are, since {why}." for path, why in choice.blocked.items()]

    def _why_stop(self, choice: Choice, asks: bool, command: str) -> str:
        name, conflicts = self._tracker.name, choice.plan.conflicts
        sentences = [*self._blocked(choice), explained("These cannot be restored safely", conflicts, name)]
        if (stopping := [*choice.blocked, *conflicts]) and not asks:
            words = f"except {shlex.join(map(name, stopping[:NAMES_KEPT]))}"
            wish = "leave them and restore the rest" if conflicts else "restore only the files"
            sentences.append(f"To {wish}, run {command} with `{words}` after it.")
        return " ".join(filter(None, sentences))

    def _remarks(self, choice: Choice, way: str) -> list[str]:
        failure, doubts = self._tracker.failure, choice.doubts.keys() & choice.left_out
        doubted = not doubts.isdisjoint([*choice.repositories, *(each.path for each in choice.plan.steps)])
        return [
            explained("These cannot be restored", choice.plan.lost, self._tracker.name),
            f"A row with no tick stays as it is, for the reason that it gives. To restore it too, {way}."
            if doubted
            else "",
            f"What commands outside the sandbox changed is not known, since {failure}." if failure else "",
            KEPT_JOBS if self._tracker.has_kept_jobs else "",
        ]

    def _preview(self, choice: Choice) -> tuple[tuple[Option, ...], str]:
        name, load = self._tracker.name, loader(self._tracker.blobs)
        taken = (row for row in choice.rows if any(change.path not in choice.left_out for change in row.changes))
        return choice.checklist(name), unified(diff_of(row, name, load) for row in taken)


def _way_back(is_redo: bool, batches: Sized, choice: Choice) -> str:
    if is_redo and not batches:  # it takes back a revert, which is no turn for /undo to find
        return ""
    if any(OPERATION in change.references for change in choice.returns):
        return "`/redo except .git` brings back the files, but git cannot take up what was under way."
    plan = choice.taken
    copied_back = (step for step in plan.steps if step.path not in plan.passengers.values())
    stays = any(step.after and step.after.unsaved == GIT for step in copied_back)
    return f"/{'undo' if is_redo else 'redo'} reverses this{', but never deletes a .git folder' if stays else ''}."


def _no_change(kind: Kind, choice: Choice) -> str:
    if choice.left_out or choice.blocked or choice.plan.conflicts or choice.plan.lost or choice.rows:
        return "No file was changed."
    return f"The files were like that already, so none was changed. Another /{kind} takes the next step."
