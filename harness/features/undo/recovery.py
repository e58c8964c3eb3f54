"""Finds the changes of a turn that was killed before it could log them."""

from harness.features.undo.ledger import CHANGES, OPEN, Batch, Ledger, keep_edits
from harness.features.undo.shadow import ShadowError
from harness.features.undo.tracker import PAUSE_S, Tracker
from harness.features.undo.versions import FileChange, FileState
from harness.log.entries import Item
from harness.session.session import Session
from tools.threads import perform


class Recovery:
    """Made when the session opens, before anything is added to the log."""

    def __init__(self, session: Session, tracker: Tracker) -> None:
        self._session, self._tracker = session, tracker
        history = session.history
        marks = history.all(OPEN)
        self._closed = max((id for id, mark in marks.items() if mark is None), default=0)
        self._marks = [mark for id, mark in marks.items() if mark and id > self._closed]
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

    def _find(self, ledger: Ledger) -> list[FileChange]:
        snapshot, edits = self._tracker.snapshot, []
        logged = ledger.edits(number for number in sorted(ledger.batches | ledger.moves) if number > self._closed)
        if snapshot.load(snapshot.baseline):
            for edit in logged:
                if snapshot.covers(edit.path):
                    snapshot.update(edit.path, FileState(edit.after) if edit.after else None)
            found = snapshot.walk()
            for path, now in found.changed.items():
                if path not in found.shifted and found.times.get(path, 0) <= self._until:
                    edits.append(FileChange(path, snapshot.version(path), now.version if now else None))
        outside = {edit.path: edit.before for mark in reversed(self._marks) for edit in mark.outside}
        outside |= {edit.path: edit.after for edit in logged if edit.path in outside}
        for path, before in outside.items():
            now = snapshot.look(path)
            edits.append(FileChange(path, before, now.version if now else None))
        return [edit for edit in edits if edit.before != edit.after]
