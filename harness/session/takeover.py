"""Importing another agent's session from inside a front end."""

from pathlib import Path

from harness.events import CANCEL, Option, Question
from harness.session.session import Session


async def offer_import(session: Session, path: Path) -> str | None:
    """Show what it cost and the price of going on. Returns the new session's id, if the user wants it."""
    from harness.importing.importer import importing

    async with importing(path, session.checkout, session.settings, session.connections) as made:
        options = Option("yes", "Go on with it here"), CANCEL
        answer = await session.ask(Question(made.title, options, " ".join(made.warnings), made.account))
        if not answer or answer.key != "yes":
            return None
        made.keep()
        return made.id
