"""/btw: a question that reads the warm window and stays out of it."""

from functools import partial

from harness.errors import UserError
from harness.events import Show
from harness.requests.building import build_request
from harness.session.commands import Command
from harness.session.session import Session

ASIDE = "[Plimsoll] A side question from the user. Answer briefly from what is in view, and call no tool.\n"


async def _ask(session: Session, question: str) -> None:
    branch = session.history.branch
    if not question or not branch.said:
        raise UserError("Use /btw QUESTION once the session has begun.")
    if not session.history.pin:  # it was imported
        await session.make_ready()
    items = branch.items
    # Branch from before a step that is under way, or that has filled the window and awaits its checkpoint.
    if branch.unanswered or session.window.tokens > session.window.line:
        items = items[: max((at for at, item in enumerate(items) if item.source == "reply"), default=len(items))]
    request = build_request(session.window, items, "aside", ASIDE + question)
    reply = await session.sender.complete(request, lambda delta: None)
    session.emit(Show(reply.message.text or "The model gave no answer.", f"btw: {question}", "markdown"))


def install(session: Session) -> None:
    explanation = "Ask a side question that stays out of the history"
    session.commands.add(Command("btw", explanation, partial(_ask, session), ("side",), "QUESTION"))
