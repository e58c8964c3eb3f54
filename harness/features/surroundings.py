"""The date, the folder, the branch and outside edits. They arrive as notes, so the prefix never changes for them."""

import contextlib
import sys
import time
from pathlib import Path

from agent.serialize import encodable
from harness.log.records import Topic
from harness.session.session import Session
from tools.watch import Watcher
from tools.workspace import content_hash

NAMES_LISTED = 10
PLACE_TOLD = Topic("place", str)


class Surroundings:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._suspects: set[Path] = set()
        self._told: dict[Path, str | None] = {}
        self.watcher = Watcher(self._suspects.update)

    async def tell_place(self) -> None:
        session = self._session
        if session.window.is_small:
            return  # a small model takes the folder, or even the date, for the file that it was asked about
        branch = session.checkout.branch
        date = time.strftime("%Y-%m-%d", time.localtime(session.clock()))
        git = f"git branch {branch}" if branch else "no git repository"
        place = encodable(f"Date {date}. Workspace {session.root} ({sys.platform}, {git}).")
        if place != session.history.branch.latest(PLACE_TOLD):
            session.note(place)
            session.record(PLACE_TOLD, place)

    async def tell_changes(self) -> None:
        session = self._session
        in_view = {item.view.path for item in session.history.branch.items if item.view}
        seen = session.history.branch.seen
        changed = []
        for path in sorted(self._suspects):
            known = seen.get(str(path)) if str(path) in in_view else None
            if known and self._told.get(path) != known and self._hash(path) not in (known, ""):
                self._told[path] = known
                changed.append(session.workspace.name(path))
        self._suspects.clear()
        if changed:
            more = f" and {len(changed) - NAMES_LISTED} more" if len(changed) > NAMES_LISTED else ""
            session.note(f"Changed on disk since you last saw it: {', '.join(changed[:NAMES_LISTED])}{more}.")
        self.watcher.watch(Path(path) for path in in_view if not path.startswith(str(session.store.folder)))

    def _hash(self, path: Path) -> str | None:
        """None for a file that is gone; empty for one too big to check between steps."""
        with contextlib.suppress(OSError):
            small = path.is_file() and path.stat().st_size <= self._session.settings.budgets.whole_file_bytes
            return content_hash(path.read_bytes()) if small else "" if path.exists() else None
        return None

    def carried(self) -> str:
        workspace = self._session.workspace
        shell = f" The shell is in {workspace.cwd}." if workspace.cwd != workspace.root else ""
        return (self._session.history.branch.latest(PLACE_TOLD) or "") + shell


def install(session: Session) -> None:
    surroundings = Surroundings(session)
    session.seams.before_turn.append(surroundings.tell_place)
    session.seams.before_request.append(surroundings.tell_changes)
    session.seams.carried.append(surroundings.carried)
    session.seams.on_close.append(surroundings.watcher.close)
