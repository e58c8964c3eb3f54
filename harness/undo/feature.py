"""Gives a session its snapshots and the commands that use them."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING

from harness.permissions.modes import effective_mode
from harness.session.commands import Command
from harness.undo.calls import Calls
from harness.undo.commands import UndoCommands
from harness.undo.recovery import Recovery
from harness.undo.tracker import Tracker

if TYPE_CHECKING:
    from harness.session.session import Session


def install(session: Session) -> None:
    tracker = session.provide(session.parent.feature(Tracker) if session.parent else Tracker(session))
    calls, seams = session.provide(Calls(session, tracker)), session.seams
    if not session.parent:
        recovery = Recovery(session, tracker)
        seams.before_turn += [recovery.run, calls.before_turn]
        seams.on_close.append(tracker.close)
        run = UndoCommands(session, tracker, recovery)
        for command in (
            Command("diff", "Show what the agent changed in the last turn or the session", run.diff, usage="[session]"),
            Command("undo", "Take back the last turn's changes to files", run.undo, exclusive=True),
            Command("redo", "Put back what was undone", run.redo, exclusive=True),
            Command("rewind", "Go back to before a message", run.rewind, (), "[N] [files|conversation|both]", True),
        ):
            session.commands.add(command)
    seams.before_call.append(calls.before_call)
    seams.after_call.append(calls.after_call)
    seams.listeners.append(calls.follow)
    seams.after_turn.append(calls.after_turn)


def unprotected_paths(session: Session) -> list[Path]:
    """What the snapshot does not cover. Ask in `Confinement.wrap`, when the turn's snapshot is complete."""
    tracker = session.feature(Tracker)
    if tracker.failure:  # in the other modes a person has approved the command, and has been told
        paths = tracker.snapshot.roots if effective_mode(session) == "auto" else []
    else:
        paths = [path for path in tracker.snapshot.uncovered() if os.path.lexists(path)]
    return [Path(os.fsdecode(path)) for path in sorted(paths)]
