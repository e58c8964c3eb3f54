"""/compact, /checkpoint and /pin: make a checkpoint, correct one, or keep a rule through all of them."""

from agent.figures import show_dollars
from agent.tool import Output
from harness.errors import UserError
from harness.events import CANCEL, Option, Question, Show
from harness.session.commands import Command
from harness.session.session import Session
from harness.window.checkpoint_plan import pinned_items
from harness.window.inspector import toggle_pin
from harness.window.shrink import revised


class CheckpointCommands:
    def __init__(self, session: Session) -> None:
        self._session = session

    async def compact(self, focus: str) -> None:
        session = self._session
        if not any(item.source == "reply" for item in session.history.branch.items):
            raise UserError("There is nothing to checkpoint yet.")
        await session.make_ready()
        if not await session.events.confirm("Checkpoint now?", "Checkpoint", session.sender.quotes.checkpoint()):
            return
        if not await session.rewriter.checkpoint(focus):
            session.notice("A checkpoint would not make the window smaller, so the history stays as it is.")

    async def correct(self, argument: str) -> None:
        session, items = self._session, self._session.history.branch.items
        summary = next((item for item in items if item.kind == "summary"), None)
        if summary is None:
            raise UserError("This session has no checkpoint yet. /compact makes one.")
        text = summary.message.text
        if not session.events.interactive:
            return session.emit(Show(text, "Checkpoint", "markdown"))
        await session.make_ready()
        dollars = session.sender.quotes.rewrite(items).dollars
        price = f"Saving a change rewrites the cache, for about {show_dollars(dollars)}."
        options = (Option("save", "Save"), CANCEL)
        answer = await session.ask(Question("Checkpoint", options, price, text, "markdown", editable=True))
        if answer and answer.key == "save" and answer.text.strip() and answer.text != text:
            body = await session.gate.fit(
                answer.text, "your checkpoint", session.window.allowance(session.settings.budgets.read)
            )
            session.rewriter.rewrite(
                "correction", [revised(item, body.text) if item is summary else item for item in items]
            )
        return None

    async def pin(self, rule: str) -> None:
        session = self._session
        if not rule:
            texts = [f"- {item.title or item.message.text}" for item in pinned_items(session.history)]
            return session.emit(Show("\n".join(texts) or "Nothing is pinned. Use /pin RULE, or /context.", "Pinned"))
        await session.make_ready()
        item = await session.gate.output("user", Output(f"A standing rule for this session: {rule}"), "a pinned rule")
        toggle_pin(session.journal, session.append(item).id)
        return session.emit(Show("Pinned. Every checkpoint will carry it word for word."))


def install(session: Session) -> None:
    commands = CheckpointCommands(session)
    for command in (
        Command("compact", "Checkpoint now", commands.compact, usage="[FOCUS]", exclusive=True),
        Command("checkpoint", "Read or correct the latest checkpoint", commands.correct, exclusive=True),
        Command("pin", "Pin a rule so that it outlives every checkpoint", commands.pin, ("goal",), "[RULE]", True),
    ):
        session.commands.add(command)
