"""Starting a task again: its attempt is set aside, files and conversation together, and a fresh window begins."""

import os
from collections import defaultdict
from collections.abc import Awaitable, Callable, Collection, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from agent.model import Effort, Model, Tier
from harness.changes.build_deletions import PRUNED
from harness.changes.choice import Choice, Wishes, make_choice
from harness.changes.diffs import FileDiff
from harness.changes.ledger import Batch, Ledger, Move
from harness.changes.preview import diff_of, explained, listed, loader, rows_of
from harness.changes.restore import plan_reversal
from harness.changes.tracker import Tracker
from harness.changes.versions import ancestors, overall
from harness.cost.prices import total
from harness.errors import UserError
from harness.features.undo.reversal import Reversal
from harness.log.entries import Item, Prompt, Rewind
from harness.log.records import ATTEMPTS, Attempt, AttemptOutcome
from harness.session.session import Session
from harness.window.checkpoint_plan import words_after
from harness.window.transcript import call_text
from tools.threads import perform


class SetAside(NamedTuple):
    taken: list[str]  # the names of what went back
    left: list[str]


class _Earlier(NamedTuple):
    """What came before a prompt."""

    jobs: int
    entries: dict[Path, int]  # the latest of each subagent's log, by its folder


class Restarts:
    def __init__(self, session: Session, tracker: Tracker, end_subagents: Callable[[int], Awaitable[None]]) -> None:
        self._end_subagents = end_subagents
        self._session, self._tracker, self.reversal = session, tracker, Reversal(session, tracker)
        self._earlier: dict[int, _Earlier] = defaultdict(lambda: _Earlier(0, {}))  # by prompt
        session.seams.on_prompt.append(self._note_earlier)

    async def begin_on(self, model: Model, tier: Tier | None, effort: Effort | None, why: str) -> None:
        """With the files as they are. Of the history, only the user's words go along."""
        session = self._session
        has_history = any(item.source == "reply" for item in session.history.branch.items)
        if has_history:  # so that a rewind to before the message brings all of it back
            await session.inbox.deliver()
        session.append(await session.new_pin(model, tier, effort))
        if has_history:
            await session.rewriter.restart(why)

    async def restart(
        self,
        message: Item,
        model: Model,
        tier: Tier | None,
        effort: Effort | None,
        why: str,
        outcome: AttemptOutcome | None,
        choice: Choice | None = None,
    ) -> None:
        """From just after `message`, and with the user's later words. With no `outcome`, no attempt was begun."""
        aside = await self.set_aside(message, outcome, choice) if outcome else None
        session, pin = self._session, await self._session.new_pin(model, tier, effort)
        later = words_after(session.history, message)
        session.append(Rewind(message.id))
        session.append(pin)
        for item in later:
            session.append(item)
        session.workspace.cwd = session.root
        await session.rewriter.restart(why)
        if aside:
            self.tell(aside)

    async def set_aside(self, message: Item, outcome: AttemptOutcome, choice: Choice | None) -> SetAside:
        """Takes back what was done since `message`, or the part that the user chose."""
        session, history = self._session, self._session.history
        await self._end_subagents(message.id)
        for job in session.jobs.rows()[self._earlier[message.prompt].jobs :]:
            await session.jobs.stop_for_user(job.number)
        session.inbox.notes[:] = [note for note in session.inbox.notes if note.source == "report"]
        ledger = await self.reversal.ledger()
        batches, head, pin = ledger.since(message.id), history.last_id, session.window.pin
        began = max([message.id, *history.all(ATTEMPTS)])
        dollars = total(charge.dollars for charge in history.charges if charge.id > began)
        attempt = Attempt(message.id, head, pin.model.ref, pin.tier, outcome, tuple(batches), dollars)
        logged = history.branch.latest(ATTEMPTS)  # by a restart that was cut short
        if not logged or any(item.source == "reply" and item.id > logged.head for item in history.branch.all_items):
            session.record(ATTEMPTS, attempt)
        if not batches:
            return SetAside([], [])
        entries = [ledger.batches[number] for number in batches]
        choice = choice or await self._all_of(entries, ledger, await self._unnamed(message, ledger))
        left = {*choice.plan.conflicts, *choice.plan.lost, *choice.blocked}
        left |= {path for path in choice.left_out if choice.doubts.get(path) != PRUNED}
        taken = await self.reversal.move("undo", batches, choice, quiet=True)
        return SetAside(taken, sorted(map(self._tracker.name, left)))

    async def bring_back(self, undoing: Move, ledger: Ledger) -> str:
        """Says what could not be."""
        choice = await self._all_of([undoing], ledger)
        await self.reversal.move("redo", undoing.batches, choice, quiet=True)
        return explained("Not restored", choice.blocked | choice.plan.conflicts | choice.plan.lost, self._tracker.name)

    def tell(self, aside: SetAside) -> None:
        """Once the conversation has gone back, which would take the notice with it."""
        session, (taken, left) = self._session, aside
        number = len(session.history.all(ATTEMPTS))
        files = f" These went back: {listed(taken)}." if taken else ""
        session.notice(f"The work so far is set aside.{files} `/attempts {number} restore` undoes that.", topic="until")
        if left:
            text = f"These changed during an earlier attempt, and could not safely be taken back: {listed(left)}."
            session.note(text)
            session.notice(text, "warning", "undo")

    async def _unnamed(self, message: Item, ledger: Ledger) -> set[bytes]:
        """With no sandbox to say who wrote, a file that no call names may be one that the user saved meanwhile."""
        if not self._tracker.has_snapshot:
            return set()
        session, earlier = self._session, self._earlier[message.prompt].entries
        starts = [(session, message.id), *((each, earlier.get(each.folder, 0)) for each in session.subagents.values())]
        replies = (item for agent, start in starts for item in agent.history.branch.all_items if item.id > start)
        calls = (call for item in replies for call in item.message.calls if call.name not in ("read", "grep"))
        said = os.fsencode("\n".join(map(call_text, calls)))
        changed = {edit.path for edit in await perform(lambda: ledger.edits(ledger.since(message.id)))}
        named = {path for path in changed if os.path.basename(path) in said}
        return {path for path in changed - named if named.isdisjoint(ancestors(path))} - {
            folder for path in named for folder in ancestors(path)
        }

    async def _all_of(self, entries: Sequence[Batch | Move], ledger: Ledger, but: Collection[bytes] = ()) -> Choice:
        root, tracker, wishes = self._session.root, self._tracker, Wishes(paths=dict.fromkeys(but, False))
        return await perform(partial(make_choice, entries, ledger, tracker.blobs, wishes, root, tracker.held))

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

    async def put_back(self, names: Collection[str], entry: int) -> None:
        """These files as they were after that entry of the log, as a change of the agent's own."""
        ledger, paths = await self._tracker.ledger(), {os.fsencode(self._session.root / name) for name in names}
        later = [number for number in ledger.sure(ledger.in_effect) if number > entry]
        edits = await perform(partial(ledger.edits, later))
        async with self._session.executor.changing:
            own = [edit for edit in edits if edit.path in paths]
            await self._tracker.apply(await perform(partial(plan_reversal, own, self._tracker.blobs)))

    async def _note_earlier(self, prompt: Prompt) -> Sequence[Item]:
        entries = {each.folder: each.history.last_id for each in self._session.subagents.values()}
        self._earlier[prompt.id] = _Earlier(len(self._session.jobs.rows()), entries)
        return ()
