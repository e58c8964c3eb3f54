from harness.routing.standby import check_standbys
from harness.routing.switching import Switching
from harness.session.commands import Command
from harness.session.session import Session


def install(session: Session) -> None:
    if session.parent:
        return
    check_standbys(session.settings)
    switching = Switching(session)
    for command in (
        Command("model", "Choose a model, or price a switch", switching.model, ("models",), "[TIER|MODEL]", True),
        Command("effort", "Choose the effort, or price a change", switching.effort, ("thinking",), "[LEVEL]", True),
        Command("new", "Start a new task; `carry` hands over", switching.new, ("clear",), "[TIER] [carry]", True),
    ):
        session.commands.add(command)
