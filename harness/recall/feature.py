"""Gives a session the `search` tool, attachments, and their commands."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from agent.tool import Scope
from harness.errors import UserError
from harness.events import Option, Question, Show
from harness.recall.attachments import Attachments
from harness.recall.library import Library
from harness.recall.search import Search, SearchArguments
from harness.session.commands import Command
from tools.threads import perform

if TYPE_CHECKING:
    from harness.session.session import Session


def install(session: Session) -> None:
    session.add_tool(session.provide(Search(session)))
    if session.parent:  # a brief is the model's text, so its mentions attach nothing
        return
    library = session.provide(Library(session))
    attachments, seams = Attachments(session, library), session.seams
    seams.on_prompt.append(attachments.attach)
    seams.after_call.append(attachments.note_use)
    seams.carried.append(library.carried)
    seams.before_rewrite.append(library.without_closed)
    for command in (
        Command("attach", "Send a file with your next message", attachments.command, usage="[PATH]"),
        Command("search", "Search what is outside the window", partial(_search, session), usage="QUERY"),
        Command("semantic", "Download the model for search by meaning", partial(_semantic, session)),
    ):
        session.commands.add(command)


async def _search(session: Session, query: str) -> None:
    if not query or not session.history.pin:
        raise UserError("Use /search QUERY once the session has begun.")
    session.emit(Show(str((await session.feature(Search).run(SearchArguments(query), Scope())).body), "Search"))


async def _semantic(session: Session, argument: str) -> None:
    from harness.recall import meaning

    if not meaning.is_installed():
        raise UserError("Search by meaning needs the extra: install plimsoll-agent[semantic].")
    if not meaning.is_ready():
        options = (Option("yes", "Download"), Option("cancel", "Cancel", kind="no"))
        question = Question(f"Download {meaning.MODEL}?", options, "24 MB, from Hugging Face. It runs on this machine.")
        if session.frontend.interactive and not ((answer := await session.ask(question)) and answer.key == "yes"):
            return
        await perform(meaning.download)
    session.emit(Show("Search is lexical and semantic."))
