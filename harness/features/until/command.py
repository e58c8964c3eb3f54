"""/until sets a check, and a ladder of tiers for it."""

import re

from harness.errors import UserError
from harness.events import Show
from harness.features.until.ladder import describe, too_close
from harness.features.until.rounds import TOLD, Restarts, Until
from harness.requests.endpoints import tier_named
from harness.requests.tiers import select_model
from harness.session.commands import Command
from harness.session.session import Session


def install(session: Session, restarts: Restarts) -> None:
    until, seams = Until(session, restarts), session.seams

    async def command(line: str) -> None:
        first, *rest = re.split(r"(?<![,\s])\s+", line.strip(), maxsplit=1)  # a comma may have a space after it
        names = [name.lower() if tier_named(name) else name for name in first.replace(",", " ").split()]
        ladder = names if "," in first or tier_named(first) else []
        check, before = ("".join(rest) if ladder else line).strip(), session.settings
        if ladder and not check:
            raise UserError("Give the check after the tiers, as in /until fast,standard pytest -q.")
        if check.lower() == "off":
            session.choices.choose(until=None, ladder=[])
            until.end_climb()
        elif check:  # once the work has begun, a new check keeps its tiers
            session.choices.choose(until=check, ladder=ladder or (before.ladder if session.history.pin else []))
        if not (check := session.settings.until or ""):
            return session.emit(Show("No check is set. Use /until [TIERS] COMMAND."))
        try:
            rungs = await until.rungs()
        except UserError:
            session.choices.choose(until=before.until, ladder=before.ladder)
            raise
        if ladder and not session.history.pin:
            select_model(session.choices, ladder[0])
        lines = [f"Work goes on until `{check}` passes.", *describe(rungs), *too_close(rungs)]
        return session.emit(Show("\n".join(lines)))

    seams.before_turn.append(until.begin_turn)
    seams.before_request.append(until.before_request)
    seams.before_stop.append(until.before_stop)
    seams.on_stop.append(until.on_stop)
    seams.after_turn.append(until.end_turn)
    seams.carried.append(lambda: TOLD.format(session.settings.until) if session.settings.until else "")
    session.commands.add(Command("until", "Work until a check passes", command, usage="[TIERS] [COMMAND|off]"))
