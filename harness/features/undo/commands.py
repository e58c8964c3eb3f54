"""/diff, /undo, /redo and /rewind."""

import asyncio
from collections.abc import Sequence
from typing import Literal

from agent.text import one_line
from harness.errors import UserError
from harness.events import CANCEL, Draft, Option, Question, Show
from harness.features.undo.ledger import MOVES, Ledger, Move, keep_edits, load_edits
from harness.features.undo.preview import diff_of, explained, without_parents
from harness.features.undo.recovery import Recovery
from harness.features.undo.restore import Plan, carry_out, plan_reversal
from harness.features.undo.tracker import Tracker, listed
from harness.features.undo.versions import FileChange, joined
from harness.features.undo.walk import BUILD
from harness.log.entries import Item, Record, Rewind, Stored
from harness.log.history import Branch
from harness.log.records import DOCUMENTS, TO_ATTACH
from harness.session.commands import Command
from harness.session.session import Session
from tools.threads import perform

YES = Option("yes", "Go ahead")
SCOPES = {"both": "Conversation and files", "conversation": "Conversation only", "files": "Files only"}
UNSEEN = "What commands did outside the workspace, in .git or in build folders stays as it is."


class UndoCommands:
    def __init__(self, session: Session, tracker: Tracker, recovery: Recovery) -> None:
        self._session, self._tracker, self._recovery = session, tracker, recovery

    async def diff(self, argument: str) -> None:
        if (scope := argument.lower() or "turn") not in ("turn", "session"):
            raise UserError("Use /diff for the latest turn that changed files, or /diff session.")
        ledger, tracker = await self._ledger(), self._tracker
        batches = ledger.in_effect if scope == "session" else ledger.last_turn()

        def text() -> str:
            edits = [edit for chain in joined(ledger.edits(batches)).values() for edit in chain]
            own = [edit for edit in edits if not (edit.after and edit.after.unsaved == BUILD)]
            return diff_of(own, tracker.shadow, tracker.name) if own else ""

        if diff := await perform(text):
            self._session.emit(Show(diff, f"Changes of the {scope}", "diff"))
        else:
            self._session.emit(Show(self._nothing("The agent has changed no files.")))

    async def undo(self, argument: str) -> None:
        ledger = await self._ledger(alone=True)
        if not (batches := ledger.last_turn()):
            raise UserError(self._nothing("There is nothing to undo."))
        said = self._session.history.originals.get(ledger.batches[batches[0]].owner.message)
        title = f"Undo the changes for “{one_line(said.message.text, 60)}”?" if said else "Undo the last changes?"
        edits = await perform(lambda: ledger.edits(batches))
        if plan := await self._agreed(title, edits, self._caveats(ledger, batches)):
            await self._tell("The user undid your changes to", await self._move("undo", batches, plan))

    async def redo(self, argument: str) -> None:
        ledger = await self._ledger(alone=True)
        if not ledger.undone:
            raise UserError("There is nothing to redo.")
        move = ledger.undone[-1]
        edits = await perform(lambda: load_edits(self._tracker.shadow, [move.edits]))
        if plan := await self._agreed("Redo the changes?", edits, []):
            await self._tell("The user put back the undone changes to", await self._move("redo", move.batches, plan))

    async def rewind(self, argument: str) -> None:
        session, ledger = self._session, await self._ledger(alone=True)
        words = argument.lower().split()
        scope = next((word for word in words if word in SCOPES), "")
        if not (message := await self._pick([word for word in words if word != scope])):
            return
        head, batches = head_before(session.history.branch, message), ledger.since(message.id)
        text = session.history.prompts[message.prompt].text
        title = f"Rewind to before “{one_line(text, 60)}”?"
        price = session.sender.quotes.next_message(session.history.branch_at(head))
        if not scope and batches and session.events.interactive:
            options = (*(Option(key, label) for key, label in SCOPES.items()), CANCEL)
            answer = await session.ask(Question(title, options, price))
            if not answer or answer.key not in SCOPES:
                return
            scope = answer.key
        if scope == "files" and not batches:
            raise UserError(self._nothing("The agent has changed no files since that message."))
        batches = [] if scope == "conversation" else batches
        edits = await perform(lambda: ledger.edits(batches))
        notes = [price if scope != "files" else "", *self._caveats(ledger, batches)]
        if not (plan := await self._agreed(title, edits, notes)):
            return
        changed = await self._move("undo", batches, plan) if batches else []
        if scope == "files":
            await self._tell("The user undid your changes to", changed)
            return
        unexpected = await perform(lambda: self._changed_after(head))
        session.append(Rewind(head))
        await self._tell("Changed since this point in the conversation", unexpected)
        session.emit(Draft(text))

    async def _pick(self, words: list[str]) -> Item | None:
        session = self._session
        said = [item for item in reversed(session.history.branch.said) if item.prompt in session.history.prompts]
        if not said:
            raise UserError("There is no message to go back to.")
        choices = {str(number): item for number, item in enumerate(said, 1)}
        if words:
            if len(words) > 1 or words[0] not in choices:
                raise UserError(f"Use /rewind [N] [{'|'.join(SCOPES)}], with N from 1 (the latest) to {len(said)}.")
            return choices[words[0]]
        options = tuple(Option(key, one_line(item.message.text, 80)) for key, item in choices.items())
        if not session.events.interactive:
            lines = "\n".join(f"{option.key:>3}  {option.label}" for option in options)
            session.emit(Show(lines, "Use /rewind N to go back to before a message"))
            return None
        answer = await session.ask(Question("Go back to before which message?", (*options, CANCEL)))
        return choices.get(answer.key) if answer else None

    async def _agreed(self, title: str, edits: list[FileChange], notes: list[str]) -> Plan | None:
        """Preview, and do so again if the files change while the person looks."""
        session, tracker = self._session, self._tracker

        def planned() -> Plan:
            return plan_reversal(edits, tracker.snapshot, tracker.shadow) if edits else Plan()

        plan = await perform(planned)
        while True:
            conflicts = explained("In conflict", plan.conflicts, tracker.name)
            merged = f"Later changes are kept in {listed([*map(tracker.name, plan.merged)])}." if plan.merged else ""
            lost = explained("Cannot be restored", plan.lost, tracker.name)
            reason = "\n".join(filter(None, (conflicts, lost, merged, *notes)))
            if conflicts and not (session.events.interactive and plan.steps):
                raise UserError(f"Stopped, and nothing was changed. {conflicts}")
            body = await asyncio.to_thread(diff_of, plan.steps, tracker.shadow, tracker.name) if plan.steps else ""
            if not session.events.interactive:
                session.emit(Show(f"{reason}\n{body}".strip(), title, "diff"))
                return plan
            options = (CANCEL, Option("rest", "Leave those, do the rest")) if conflicts else (YES, CANCEL)
            answer = await session.ask(Question(title, options, reason, body, "diff"))
            if not answer or answer.key != ("rest" if conflicts else "yes"):
                return None
            shown, plan = plan, await perform(planned)
            if plan == shown:
                return plan

    async def _move(self, kind: Literal["undo", "redo"], batches: Sequence[int], plan: Plan) -> list[FileChange]:
        session, tracker = self._session, self._tracker

        async def finish() -> list[FileChange]:
            done, failed = await asyncio.to_thread(carry_out, plan.steps, tracker.shadow)
            session.record(MOVES, Move(kind, tuple(batches), keep_edits(tracker.shadow, done)))
            names = [tracker.name(edit.path) for edit in without_parents(done)]
            left = explained("Not restored", plan.conflicts | plan.lost | failed, tracker.name)
            report = f"{'Undid' if kind == 'undo' else 'Redid'} {listed(names)}." if names else "No file was changed."
            session.notice(f"{report} {left}".strip(), "warning" if left else "info", "undo")
            return done

        work = asyncio.create_task(finish())
        try:
            return await asyncio.shield(work)
        except asyncio.CancelledError:  # stopping half-way would leave the files and the log at odds
            return await work

    async def _tell(self, what: str, edits: Sequence[FileChange]) -> None:
        session = self._session
        if names := list(dict.fromkeys(self._tracker.name(edit.path) for edit in without_parents(edits))):
            session.note(f"{what}: {listed(names)}. Read a file again before you rely on it.", title="undo")
            await session.make_ready()
            await session.inbox.deliver_notes()

    def _changed_after(self, head: int) -> list[FileChange]:
        """What the conversation up to `head` knows nothing of."""
        ledger, snapshot = Ledger(self._session.history, self._tracker.shadow), self._tracker.snapshot
        later = joined(ledger.edits(number for number in sorted(ledger.batches | ledger.moves) if number > head))
        edits = (
            FileChange(path, chain[0].before, seen.version if (seen := snapshot.look(path)) else None)
            for path, chain in later.items()
        )
        return [edit for edit in edits if edit.before != edit.after and not (edit.after and edit.after.is_folder)]

    async def _ledger(self, alone: bool = False) -> Ledger:
        if alone and (self._tracker.busy or self._session.subagents_busy):
            raise UserError("A subagent is still at work. Wait for it, or stop it first.")
        await self._recovery.run()
        await self._tracker.flush()
        return Ledger(self._session.history, self._tracker.shadow)

    def _caveats(self, ledger: Ledger, numbers: list[int]) -> list[str]:
        batches = [ledger.batches[number] for number in numbers]
        others = sorted({name for batch in batches for name in batch.others})
        notes = [f"Someone else changed these during the turn, which stays: {listed(others)}."] if others else []
        if any(batch.commands for batch in batches):
            notes.append(self._nothing("").strip() or UNSEEN)
        return notes

    def _nothing(self, text: str) -> str:
        failure = self._tracker.failure
        return f"{text} What commands changed is not known, since {failure}." if failure else text


def head_before(branch: Branch, message: Item) -> int:
    """The last entry before a message and its attachments. A message only ever goes in between whole steps."""
    topics = (DOCUMENTS.name, TO_ATTACH.name)
    for entry in reversed(branch.entries):
        attached = isinstance(entry, Stored) or (isinstance(entry, Record) and entry.topic in topics)
        if entry.id < message.id and not attached and not (isinstance(entry, Item) and entry.source == "attachment"):
            return entry.id
    return 0


def install(session: Session, tracker: Tracker) -> None:
    recovery = Recovery(session, tracker)
    session.seams.before_turn += [recovery.run, tracker.begin_turn]
    session.seams.on_close.append(tracker.close)
    run = UndoCommands(session, tracker, recovery)
    for command in (
        Command("diff", "Show what the agent changed in the last turn or the session", run.diff, usage="[session]"),
        Command("undo", "Take back the last turn's changes to files", run.undo, exclusive=True),
        Command("redo", "Put back what was undone", run.redo, exclusive=True),
        Command("rewind", "Go back to before a message", run.rewind, (), "[N] [files|conversation|both]", True),
    ):
        session.commands.add(command)
