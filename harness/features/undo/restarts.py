"""Starting a task again: its attempt is set aside, files and conversation together, and a fresh window begins."""

import asyncio
import os
from collections.abc import Collection, Sequence
from functools import partial

from agent.model import Effort, Model, Tier
from harness.changes.choice import Choice, Wishes, make_choice
from harness.changes.diffs import FileDiff
from harness.changes.ledger import Batch, Ledger, Move
from harness.changes.preview import diff_of, listed, loader, rows_of
from harness.changes.restore import plan_reversal
from harness.changes.tracker import Tracker
from harness.changes.versions import FileChange, overall
from harness.cost.prices import total
from harness.errors import UserError
from harness.features.undo.reversal import Reversal
from harness.log.entries import Item, Prompt, Rewind
from harness.log.records import ATTEMPTS, Attempt, AttemptOutcome
from harness.session.session import Session
from harness.window.checkpoint_plan import words_after
from tools.threads import perform


class Restarts:
    def __init__(self, session: Session, tracker: Tracker) -> None:
        self._session, self._tracker, self.reversal = session, tracker, Reversal(session, tracker)
        self._older_jobs: dict[int, int] = {}  # how many had been started before each prompt
        session.seams.on_prompt.append(self._count_jobs)

    async def begin_on(self, model: Model, tier: Tier | None, effort: Effort | None, why: str) -> None:
        """With the files as they are. Of the history, only the user's words go along."""
        session = self._session
        has_history = any(item.source == "reply" for item in session.history.branch.items)
        if has_history:  # so that a rewind to before the message brings all of it back
            await session.inbox.deliver()
        session.append(await session.new_pin(model, tier, effort))
        if has_history:
            await session.rewriter.restart(why)

    async def restart(self, message: Item, model: Model, tier: Tier | None, effort: Effort | None, why: str) -> None:
        """From just after `message`, once the attempt is set aside. What the user has said since goes along."""
        session, pin = self._session, await self._session.new_pin(model, tier, effort)
        later = words_after(session.history, message)
        session.inbox.notes.clear()
        session.append(Rewind(message.id))
        session.append(pin)
        for item in later:
            session.append(item)
        session.workspace.cwd = session.root
        await session.rewriter.restart(why)

    async def set_aside(self, message: Item, outcome: AttemptOutcome, choice: Choice | None = None) -> list[str]:
        """Takes back what was done since `message`, or the part that the user chose. Returns what could not be."""
        session, history = self._session, self._session.history
        await self.stop_work(message)
        ledger = await self.reversal.ledger()
        batches, head, pin = ledger.since(message.id), history.last_id, session.window.pin
        began = max([message.id, *history.all(ATTEMPTS)])
        dollars = total(charge.dollars for charge in history.charges if charge.id > began)
        session.record(ATTEMPTS, Attempt(message.id, head, pin.model.ref, pin.tier, outcome, tuple(batches), dollars))
        if not batches:
            return []
        choice = choice or await self.all_of([ledger.batches[number] for number in batches], ledger)
        await self.reversal.move("undo", batches, choice)
        left = {*choice.plan.conflicts, *choice.plan.lost, *choice.blocked, *choice.left_out}
        return sorted(map(self._tracker.name, left))

    def tell_of(self, left: Sequence[str]) -> None:
        if left:
            text = f"These still hold changes of an earlier attempt, which could not be taken back: {listed(left)}."
            self._session.note(text)
            self._session.notice(text, "warning", "undo")

    async def stop_work(self, message: Item) -> None:
        """Subagents, and the jobs that were started since `message`."""
        session = self._session
        for subagent in session.subagents.values():
            subagent.interrupt()
        await asyncio.gather(*(subagent.turns.wait() for subagent in session.subagents.values()))
        for job in session.jobs.rows()[self._older_jobs.get(message.prompt, 0) :]:
            await session.jobs.stop_for_user(job.number)

    async def all_of(self, entries: Sequence[Batch | Move], ledger: Ledger) -> Choice:
        root, tracker = self._session.root, self._tracker
        return await perform(partial(make_choice, entries, ledger, tracker.blobs, Wishes(), root, tracker.held))

    async def diffs(self, batches: Sequence[int]) -> list[FileDiff]:
        ledger, tracker = await self._tracker.ledger(), self._tracker
        if not ledger.batches.keys() >= set(batches):
            raise UserError("The saved versions of those files have been freed.")

        def compared() -> list[FileDiff]:
            rows = rows_of(overall(ledger.edits(ledger.sure(batches))), self._session.root)
            return [diff_of(row, tracker.name, loader(tracker.blobs)) for row in rows]

        return await perform(compared)

    async def changes_since(self, message: Item) -> list[FileDiff]:
        return await self.diffs((await self._tracker.ledger()).since(message.id))

    async def put_back(self, message: Item, names: Collection[str]) -> list[FileChange]:
        """These files as they were before `message`, as a change of the agent's own. `reverse` takes the result."""
        ledger = await self._tracker.ledger()
        paths = {os.fsencode(self._session.root / name) for name in names}
        edits = await perform(lambda: ledger.edits(ledger.sure(ledger.since(message.id))))
        return await self.reverse([edit for edit in edits if edit.path in paths])

    async def reverse(self, changes: Sequence[FileChange]) -> list[FileChange]:
        async with self._session.executor.changing:
            plan = await perform(partial(plan_reversal, changes, self._tracker.blobs))
            return [] if await self._tracker.apply(plan) else plan.steps

    async def _count_jobs(self, prompt: Prompt) -> Sequence[Item]:
        self._older_jobs[prompt.id] = len(self._session.jobs.rows())
        return ()
