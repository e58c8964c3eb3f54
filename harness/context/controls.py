"""The user's commands over the window: checkpoint now, correct a checkpoint, pin a rule, ask on the side."""

from __future__ import annotations

from typing import TYPE_CHECKING

from agent.messages import user_text
from agent.text import show_dollars, show_tokens
from agent.tool import Output
from harness.context import exact
from harness.context.carried import pinned_items
from harness.context.checkpoint import checkpoint
from harness.context.inspector import toggle_pin
from harness.context.rewrite import quote, rewrite
from harness.context.shrink import revised
from harness.context.store import label
from harness.context.summary import is_summary
from harness.cost.quotes import checkpoint_quote
from harness.errors import UserError
from harness.events import CANCEL, Option, Question, Show
from harness.session.commands import Command

if TYPE_CHECKING:
    from harness.session.session import Session

ASIDE = "[Plimsoll] A side question from the user. Answer briefly from what is in view, and call no tool.\n"


class Controls:
    def __init__(self, session: Session) -> None:
        self._session = session

    async def compact(self, focus: str) -> None:
        session = self._session
        if not any(item.source == "reply" for item in session.history.branch.items):
            raise UserError("There is nothing to checkpoint yet.")
        await session.turns.make_ready()
        question = Question("Checkpoint now?", (Option("yes", "Checkpoint"), CANCEL), checkpoint_quote(session))
        if await self._agreed(question):
            await checkpoint(session, focus)

    async def correct(self, argument: str) -> None:
        session, items = self._session, self._session.history.branch.items
        summary = next((item for item in items if is_summary(item)), None)
        if summary is None:
            raise UserError("This session has no checkpoint yet. /compact makes one.")
        text = summary.message.text
        if not session.frontend.interactive:
            return session.emit(Show(text, "Checkpoint", "markdown"))
        price = f"Saving a change rewrites the cache, for about {show_dollars(quote(session, items).dollars)}."
        options = (Option("save", "Save"), CANCEL)
        answer = await session.ask(Question("Checkpoint", options, price, text, "markdown", editable=True))
        if answer and answer.key == "save" and answer.text.strip() and answer.text != text:
            body = await session.gate.fit(
                answer.text, "your checkpoint", session.window.allowance(session.settings.budgets.read)
            )
            rewrite(session, "correction", [revised(item, body.text) if item is summary else item for item in items])
        return None

    async def pin(self, rule: str) -> None:
        session = self._session
        if not rule:
            texts = [f"- {item.title or item.message.text}" for item in pinned_items(session)]
            return session.emit(Show("\n".join(texts) or "Nothing is pinned. Use /pin RULE, or /context.", "Pinned"))
        await session.turns.make_ready()
        item = await session.gate.output("user", Output(f"A standing rule for this session: {rule}"), "a pinned rule")
        toggle_pin(session, session.append(item).id)
        return session.emit(Show("Pinned. Every checkpoint will carry it word for word."))

    async def aside(self, question: str) -> None:
        session, branch = self._session, self._session.history.branch
        if not question or not branch.said:
            raise UserError("Use /btw QUESTION once the session has begun.")
        items = branch.items
        # Branch from before a step that is under way, or that has filled the window and awaits its checkpoint.
        if branch.unanswered or session.window.tokens > session.window.line:
            items = items[: max((at for at, item in enumerate(items) if item.source == "reply"), default=len(items))]
        request = session.conversation.request(items, "aside", user_text(ASIDE + question))
        reply = await session.sender.complete(request, lambda delta: None)
        session.emit(Show(reply.message.text or "The model gave no answer.", f"btw: {question}", "markdown"))

    async def stored(self, argument: str) -> None:
        lines = [f"{label(value)} from {value.origin}" for value in self._session.store.values.values()]
        self._session.emit(
            Show("\n".join(lines) or "Nothing is stored yet.", f"Stored in {self._session.store.folder}")
        )

    async def budgets(self, argument: str) -> None:
        session = self._session
        window = session.history.window or session.settings.window or session.settings.budgets.window
        cut = [item for item in session.history.originals.values() if item.saved]
        rows = []
        for name, sources in BUDGET_SOURCES.items():
            hit = [item.saved for item in cut if item.source in sources]
            used = f"kept {show_tokens(session.window.scaled(sum(hit)))} out of {len(hit)} item(s)" if hit else ""
            rows.append(f"{name:14} {show_tokens(getattr(session.settings.budgets, name).of(window)):>6}  {used}")
        session.emit(Show("\n".join(rows), f"Budgets in tokens, for a {show_tokens(window)} window"))

    async def tokenizer(self, argument: str) -> None:
        reason = "3.6 MB, from OpenAI's public storage. It sharpens page sizes near the limit, and /context."
        question = Question("Download tiktoken's vocabulary?", (Option("yes", "Download"), CANCEL), reason)
        if not exact.has_vocabulary() and await self._agreed(question):
            await exact.download_vocabulary()
        self._session.emit(Show(f"Token counts use {'tiktoken' if exact.has_vocabulary() else 'the plain estimate'}."))

    async def _agreed(self, question: Question) -> bool:
        """With nobody to ask, having typed the command is agreement."""
        if not self._session.frontend.interactive:
            return True
        answer = await self._session.ask(question)
        return bool(answer and answer.key == "yes")


BUDGET_SOURCES = {
    "read": ("file", "user", "attachment"),
    "result": ("output",),
    "report": ("report",),
    **dict.fromkeys(("step", "rules", "memory", "kept_messages", "kept_summary", "kept_steps", "kept_files"), ()),
}


def install(session: Session) -> None:
    controls = Controls(session)
    for command in (
        Command("compact", "Checkpoint now", controls.compact, usage="[FOCUS]", exclusive=True),
        Command("checkpoint", "Read or correct the latest checkpoint", controls.correct, exclusive=True),
        Command("pin", "Pin a rule so that it outlives every checkpoint", controls.pin, ("goal",), "[RULE]", True),
        Command("btw", "Ask a side question that stays out of the history", controls.aside, ("side",), "QUESTION"),
        Command("stored", "List stored outputs", controls.stored),
        Command("budgets", "Show each budget and what it has kept out", controls.budgets),
        Command("tokenizer", "Download the vocabulary for sharper token counts", controls.tokenizer),
    ):
        session.commands.add(command)
