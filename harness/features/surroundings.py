"""The date, the folder and the branch. They arrive as notes, so the prefix never changes for them."""

import sys
import time

from agent.serialize import encodable
from harness.log.records import Topic
from harness.session.session import Session
from tools.shells import runs_zsh

ZSH = " Commands run in zsh, set to split and glob as bash does; it lacks shopt, mapfile, read -a and PIPESTATUS."
PLACE_TOLD = Topic("place", str)


class Surroundings:
    def __init__(self, session: Session) -> None:
        self._session = session

    async def tell_place(self) -> None:
        session = self._session
        if not session.hears_of_surroundings:
            return
        branch = session.checkout.branch
        date = time.strftime("%Y-%m-%d", time.localtime(session.clock()))
        git = f"git branch {branch}" if branch else "no git repository"
        place = encodable(f"Date {date}. Workspace {session.root} ({sys.platform}, {git}).{ZSH if runs_zsh() else ''}")
        if place != session.history.branch.latest(PLACE_TOLD):
            session.note(place)
            session.record(PLACE_TOLD, place)

    def carried(self) -> str:
        workspace = self._session.workspace
        shell = f" The shell is in {workspace.cwd}." if workspace.cwd != workspace.root else ""
        return (self._session.history.branch.latest(PLACE_TOLD) or "") + shell


def install(session: Session) -> None:
    surroundings = Surroundings(session)
    session.seams.before_turn.append(surroundings.tell_place)
    session.seams.carried.append(surroundings.carried)
