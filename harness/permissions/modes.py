"""The mode of a session: changing it, and telling the model."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, get_args

from harness.errors import UserError
from harness.events import MetersChanged, Show
from harness.settings.schema import Mode

if TYPE_CHECKING:
    from harness.session.session import Session

STRICTEST_FIRST: tuple[Mode, ...] = get_args(Mode)
MEANINGS: dict[Mode, str] = {
    "plan": "read-only",
    "ask": "edits, and commands that may change things, ask first",
    "auto": "edits in the workspace and sandboxed commands run unasked",
    "unrestricted": "nothing asks and nothing is sandboxed",
}
PLAN_NOTE = "Explore, change nothing, and end with a plan that could be followed without this conversation."


def default_mode(root: Path) -> Mode:
    """Undo cannot cover a whole home or disk."""
    return "ask" if Path.home().resolve().is_relative_to(root) else "auto"


def effective_mode(session: Session) -> Mode:
    if session.parent is None:
        return session.mode
    return min(session.mode, effective_mode(session.parent), key=STRICTEST_FIRST.index)


class Modes:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._choices = STRICTEST_FIRST if session.mode == "unrestricted" else STRICTEST_FIRST[:-1]
        self.working: Mode = default_mode(session.root) if session.mode == "plan" else session.mode  # to run a plan in

    def set(self, mode: Mode) -> None:
        self._session.mode = mode
        self._session.emit(MetersChanged())

    async def command(self, argument: str) -> None:
        session, wanted = self._session, argument.strip().lower()
        if wanted == "next":
            self.set(self._choices[(self._choices.index(session.mode) + 1) % len(self._choices)])
            return
        if wanted == "unrestricted" and wanted not in self._choices:
            raise UserError("Only --mode unrestricted, or your own settings, can give that mode.")
        if wanted and wanted not in self._choices:
            raise UserError(f"There is no mode {argument!r}. Choose {', '.join(self._choices)} or next.")
        if wanted == "plan" and session.mode != "plan":
            self.working = session.mode
        self.set(next((mode for mode in self._choices if mode == wanted), session.mode))
        session.emit(Show(f"Mode {session.mode}: {MEANINGS[session.mode]}."))

    async def plan(self, task: str) -> None:
        await self.command("plan")
        if task.strip():
            self._session.turns.prompt(task)

    async def tell(self) -> None:
        """Only the net change since the model last heard. The record follows a rewind, as the note does."""
        session, mode = self._session, effective_mode(self._session)
        told = session.history.branch.latest("mode", str)
        if mode == told or (told is None and mode in ("auto", "unrestricted")):
            return
        session.note(self.describe())
        session.record("mode", mode)

    def describe(self) -> str:
        mode = effective_mode(self._session)
        return f"Mode {mode}: {MEANINGS[mode]}." + (
            f" {PLAN_NOTE}" if mode == "plan" and not self._session.parent else ""
        )
