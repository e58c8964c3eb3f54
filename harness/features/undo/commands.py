"""/undo, /redo and /rewind."""

from functools import partial

from agent.text import one_line
from harness.changes.choice import USAGE, Wishes
from harness.changes.ledger import Ledger
from harness.changes.tracker import Tracker
from harness.changes.versions import Disk, FileChange, FileState, joined
from harness.errors import UserError
from harness.events import CANCEL, Draft, Option, Question, Show
from harness.features.undo.reversal import KEPT_JOBS, Reversal
from harness.log.entries import Item, Record, Stored
from harness.log.history import Branch
from harness.log.records import DOCUMENTS, TO_ATTACH
from harness.session.commands import Command
from harness.session.session import Session
from tools.threads import perform

SCOPES = {"both": "Conversation and files", "conversation": "Conversation only", "files": "Files only"}
UNDID = "The user undid your changes to"


class UndoCommands:
    def __init__(self, session: Session, tracker: Tracker) -> None:
        self._session, self._tracker, self._reversal = session, tracker, Reversal(session, tracker)

    async def undo(self, line: str) -> None:
        reversal, wishes = self._reversal, self._wishes("undo", line)
        ledger = await reversal.ledger()
        wants_more = any(wishes.paths.values())
        if not (batches := (ledger.passed_over() if wants_more else []) or ledger.last_turn(doubts_count=wants_more)):
            raise UserError(self._nothing("There is nothing to undo.", ledger))
        first = ledger.batches[(ledger.sure(batches) or batches)[0]]
        said = self._session.history.originals.get(first.owner.message)
        title = f"Undo the changes for “{one_line(said.message.text, 60)}”?" if said else "Undo the last changes?"
        if choice := await reversal.agree(title, [ledger.batches[number] for number in batches], ledger, wishes):
            await reversal.tell("undo", UNDID, await reversal.move("undo", batches, choice))

    async def redo(self, line: str) -> None:
        reversal, wishes = self._reversal, self._wishes("redo", line)
        ledger = await reversal.ledger()
        if not ledger.undone:
            raise UserError(self._nothing("There is nothing to redo.", ledger))
        move = ledger.undone[-1]
        if choice := await reversal.agree("Redo the changes?", [move], ledger, wishes):
            names = await reversal.move("redo", move.batches, choice)
            await reversal.tell("redo", "The user put back the undone changes to", names)

    async def rewind(self, line: str) -> None:
        session, reversal, wishes = self._session, self._reversal, Wishes.parse(line, self._session.root)
        ledger = await reversal.ledger()
        scope = next((word for word in wishes.words if word in SCOPES), "")
        if not (message := await self._pick([word for word in wishes.words if word != scope])):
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
        if scope != "conversation" and any(batch.owner.message >= message.id for batch in ledger.freed):
            raise UserError("The saved versions for that far back have been freed. Only the conversation can go back.")
        if scope == "files" and not batches:
            raise UserError(self._nothing("The agent has changed no files since that message.", ledger))
        batches = [] if scope == "conversation" else batches
        entries = [ledger.batches[number] for number in batches]
        if not (choice := await reversal.agree(title, entries, ledger, wishes, price if scope != "files" else "")):
            return
        names = await reversal.move("undo", batches, choice) if batches else []
        if scope == "files":
            await reversal.tell("undo", UNDID, names)
            return
        unexpected = await perform(partial(self._changed_after, head, await self._tracker.ledger()))
        session.rewind_to(head)
        await reversal.tell("rewind", "Changed since this point in the conversation", unexpected)
        session.emit(Draft(text))

    def _wishes(self, command: str, line: str) -> Wishes:
        if (wishes := Wishes.parse(line, self._session.root)).words:
            raise UserError(f"Use /{command} {USAGE}.")
        return wishes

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

    def _changed_after(self, head: int, ledger: Ledger) -> list[str]:
        """What the conversation up to `head` knows nothing of."""
        disk = Disk(self._tracker.blobs)
        later = joined(ledger.edits(number for number in sorted(ledger.batches | ledger.moves) if number > head))
        changes = []
        for path, chain in later.items():
            seen = disk.look(path, FileState(last) if (last := chain[-1].after) else None)
            changes.append(FileChange(path, chain[0].before, seen.version if seen else None))
        return self._reversal.names(
            [each for each in changes if each.is_real and not (each.after and each.after.is_folder)]
        )

    def _nothing(self, text: str, ledger: Ledger) -> str:
        if failure := self._tracker.failure:
            return f"{text} What commands outside the sandbox changed is not known, since {failure}."
        if self._tracker.has_kept_jobs:
            return f"{text} {KEPT_JOBS}"
        return f"{text} The saved versions of earlier turns have been freed." if ledger.freed else text


def head_before(branch: Branch, message: Item) -> int:
    """The last entry before a message and its attachments. A message only ever goes in between whole steps."""
    topics = (DOCUMENTS.name, TO_ATTACH.name)
    for entry in reversed(branch.entries):
        attached = isinstance(entry, Stored) or (isinstance(entry, Record) and entry.topic in topics)
        if entry.id < message.id and not attached and not (isinstance(entry, Item) and entry.source == "attachment"):
            return entry.id
    return 0


async def _on_close(session: Session, tracker: Tracker) -> None:
    await (tracker.stay_behind() if session.keeps_jobs else tracker.close())


async def _after_jobs(session: Session, tracker: Tracker) -> None:
    if session.keeps_jobs:
        await tracker.close(stayed_behind=True)


def install(session: Session, tracker: Tracker) -> None:
    session.seams.before_turn.append(tracker.begin_turn)
    session.seams.after_turn.append(tracker.end_turn)
    session.seams.on_close.append(partial(_on_close, session, tracker))
    session.seams.after_jobs.append(partial(_after_jobs, session, tracker))
    run = UndoCommands(session, tracker)
    for command in (
        Command("undo", "Take back the last turn's changes to files", run.undo, usage=USAGE, exclusive=True),
        Command("redo", "Put back what was undone", run.redo, exclusive=True),
        Command("rewind", "Go back to before a message", run.rewind, (), "[N] [files|conversation|both]", True),
    ):
        session.commands.add(command)
