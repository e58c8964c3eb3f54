"""/retry starts the latest task again, and /attempts shows what was set aside and brings it back."""

from agent.figures import show_cost, show_tokens
from agent.model import Model
from agent.text import one_line
from harness.changes.preview import unified
from harness.cost.prices import prompt_dollars, usual_task_dollars
from harness.errors import UserError
from harness.events import Show
from harness.features.undo.restarts import Restarts
from harness.log.entries import Item, TurnEnded
from harness.log.export import as_markdown
from harness.log.history import Branch, size_of
from harness.log.records import ATTEMPT_OUTCOMES, ATTEMPTS, Attempt
from harness.requests.endpoints import tier_named
from harness.requests.presets import PRESETS
from harness.requests.tiers import ref_across, tier_above
from harness.session.commands import Command
from harness.session.session import Session

VERBS = ("read", "diff", "restore")


def latest_task(branch: Branch) -> Item | None:
    """Its first message. A task goes on until one of its turns ends by itself, or its check is given up."""
    first = None
    for entry in reversed(branch.entries):
        if isinstance(entry, Item) and entry.source == "user" and entry.prompt:
            first = entry
        elif first and isinstance(entry, TurnEnded) and entry.outcome in ("done", "check_failed"):
            break
    return first


class Attempts:
    def __init__(self, session: Session, restarts: Restarts) -> None:
        self._session, self._restarts = session, restarts

    async def retry(self, line: str) -> None:
        session, restarts = self._session, self._restarts
        if not (message := latest_task(session.history.branch)):
            raise UserError("There is no task to try again.")
        word, note = [*line.split(None, 1), "", ""][:2]
        is_named = bool(tier_named(word) or word in session.settings.aliases or self._is_ref(word))
        pin = session.window.pin
        usual = tier_above(session.settings, pin) or pin.tier or pin.model.ref
        name, note = (word, note) if is_named else (usual, line)
        ref = ref_across(session.settings, pin, name)
        model = session.at_same_service((await session.connections.open(ref)).model)
        ledger = await restarts.reversal.ledger()
        title = f"Try “{one_line(message.message.text, 50)}” again on {model.id}?"
        entries = [ledger.batches[number] for number in ledger.since(message.id)]
        if not (choice := await restarts.reversal.agree(title, entries, ledger, None, self._price(model))):
            return
        session.choices.choose(ladder=[])  # the user has chosen the model
        effort = session.history.effort if session.history.effort in model.efforts else None
        await restarts.restart(message, model, tier_named(name), effort, f"On {model.id}.", "retried", choice)
        if note.strip():
            session.turns.prompt(note.strip())
        session.turns.wake()

    async def attempts(self, line: str) -> None:
        session, words = self._session, line.lower().split()
        numbered = {str(number): each for number, each in enumerate(session.history.all(ATTEMPTS).values(), 1)}
        if not numbered:
            return session.emit(Show("No attempt has been set aside. /retry and a ladder of tiers do that."))
        usage = f"/attempts N [{'|'.join(VERBS)}]"
        if not words:
            lines = [f"{number:>3}  {self._about(each)}" for number, each in numbered.items()]
            return session.emit(Show("\n".join(lines), f"Attempts that were set aside. Use {usage}"))
        if words[0] not in numbered or words[1:] not in ([], *([verb] for verb in VERBS)):
            raise UserError(f"Use {usage}, with N from 1 to {len(numbered)}.")
        attempt, title = numbered[words[0]], f"Attempt {words[0]}"
        if words[1:] == ["restore"]:
            return await self._restore(attempt, title)
        if words[1:] == ["diff"]:
            diff = unified(await self._restarts.diffs(attempt.batches))
            return session.emit(Show(diff or "It changed no files.", title, "diff"))
        entries = (entry for entry in session.history.branch_at(attempt.head).entries if entry.id >= attempt.message)
        return session.emit(Show(as_markdown(session.history, entries), title, "markdown"))

    async def _restore(self, attempt: Attempt, title: str) -> None:
        """What stands now becomes an attempt itself, so nothing is lost."""
        session, restarts, history = self._session, self._restarts, self._session.history
        message, ledger = history.originals[attempt.message], await restarts.reversal.ledger()
        undoing = [move for move in ledger.undone if move.batches == attempt.batches][-1:] if attempt.batches else []
        if attempt.batches and not undoing:
            raise UserError("Its files are in place already, or their saved versions have been freed.")
        entries = [ledger.batches[number] for number in ledger.since(message.id)]
        note = "The files and the conversation as they stand are set aside first. /attempts then lists them."
        if not (choice := await restarts.reversal.agree(f"Bring back {title.lower()}?", entries, ledger, None, note)):
            return
        session.choices.choose(ladder=[])
        aside = await restarts.set_aside(message, "replaced", choice)
        left = await restarts.bring_back(undoing[0], ledger) if undoing else ""
        session.rewind_to(attempt.head)
        restarts.tell(aside)
        if left:
            session.note(left)
            session.notice(f"{left} /redo offers that again, after any later undo.", "warning", "undo")
        session.append(TurnEnded("interrupted", back := f"{title} is back, on {attempt.model}."))
        if not session.events.interactive:
            session.emit(Show(back))

    def _is_ref(self, word: str) -> bool:
        """A note may begin with a path, which also has a slash."""
        endpoint, slash, _ = word.partition("/")
        return bool(slash) and endpoint in {*PRESETS, *self._session.settings.endpoints}

    def _price(self, model: Model) -> str:
        history = self._session.history
        tokens = history.scaled(history.prefix + size_of(history.branch.said))
        first, usual = (show_cost(each) for each in (prompt_dollars(model, tokens), usual_task_dollars(model)))
        return (
            f"It starts with your words alone: about {show_tokens(tokens)} tokens, for {first}. "
            f"A usual task costs {usual} there. This attempt is kept in /attempts."
        )

    def _about(self, attempt: Attempt) -> str:
        task = one_line(self._session.history.originals[attempt.message].message.text, 40)
        return f"{attempt.model} {ATTEMPT_OUTCOMES[attempt.outcome]} ({show_cost(attempt.dollars)}): {task}"


def install(session: Session, restarts: Restarts) -> Attempts:
    run = Attempts(session, restarts)
    for command in (
        Command("retry", "Start the latest task again, a tier up", run.retry, (), "[TIER] [NOTE]", True),
        Command("attempts", "Read or bring back a failed attempt", run.attempts, (), f"[N [{'|'.join(VERBS)}]]", True),
    ):
        session.commands.add(command)
    return run
