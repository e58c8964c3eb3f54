"""Finds the changes of a turn that was killed before it could log them."""

from __future__ import annotations

from typing import TYPE_CHECKING

import msgspec

from harness.log.entries import Item
from harness.undo.ledger import CHANGES, OPEN, Batch, Ledger, Opened, keep_edits
from harness.undo.shadow import ShadowError
from harness.undo.tracker import PAUSE_S, Tracker
from harness.undo.versions import Edit, Sighting
from tools.threads import perform

if TYPE_CHECKING:
    from harness.session.session import Session


class Recovery:
    """Made when the session opens, before anything is added to the log."""

    def __init__(self, session: Session, tracker: Tracker) -> None:
        self._session, self._tracker = session, tracker
        history = session.history
        closed = max((record.id for record in history.records[OPEN] if record.data is None), default=0)
        self._marks = [msgspec.convert(record.data, Opened) for record in history.records[OPEN] if record.id > closed]
        self._closed = closed
        # The last call may have run on until its timeout. Whatever changed after that is not the turn's.
        last = next((entry.at for entry in reversed(history.entries) if isinstance(entry, Item)), 0)
        running = session.settings.timeouts.command_s if history.branch.unanswered else PAUSE_S
        self._until = int((last + running) * 1e9)

    async def run(self) -> None:
        if not self._marks:
            return
        session, tracker = self._session, self._tracker
        ledger = Ledger(session.history, tracker.shadow)
        try:
            if edits := await perform(lambda: self._find(ledger)):
                session.record(CHANGES, Batch(self._marks[0].owner, keep_edits(tracker.shadow, edits), commands=True))
        except (ShadowError, OSError) as error:
            session.notice(f"The changes of the turn that was cut short cannot be undone: {error}", "warning", "undo")
        session.record(OPEN, None)
        self._marks = []
        tracker.snapshot.baseline.unlink(missing_ok=True)

    def _find(self, ledger: Ledger) -> list[Edit]:
        snapshot, edits = self._tracker.snapshot, []
        logged = ledger.edits(number for number in sorted(ledger.batches | ledger.moves) if number > self._closed)
        if snapshot.load(snapshot.baseline):
            for edit in logged:
                if snapshot.covers(edit.path):
                    snapshot.update(edit.path, Sighting(edit.after) if edit.after else None)
            found = snapshot.survey()
            for path, now in found.changed.items():
                if path not in found.shifted and found.times.get(path, 0) <= self._until:
                    edits.append(Edit(path, snapshot.version(path), now.version if now else None))
        outside = {edit.path: edit.before for mark in reversed(self._marks) for edit in mark.outside}
        outside |= {edit.path: edit.after for edit in logged if edit.path in outside}
        for path, before in outside.items():
            now = snapshot.look(path)
            edits.append(Edit(path, before, now.version if now else None))
        return [edit for edit in edits if edit.before != edit.after]
