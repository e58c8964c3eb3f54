"""The changes of a turn, a session or a branch as diffs; reverting them; /diff; and the tally of a turn."""

import os
import tempfile
from collections.abc import Sequence
from contextlib import closing
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from harness.changes.blobs import Blobs
from harness.changes.choice import Choice
from harness.changes.diffs import AGENTS_SCOPES, SCOPE_USAGE, ChangeScope, FileDiff, counts_of, scope_named
from harness.changes.ledger import CHANGES, Ledger
from harness.changes.preview import Row, diff_of, loader, rows_of, show_line_counts, unified, with_generated_marked
from harness.changes.restore import Plan, plan_reversal
from harness.changes.revisions import changes_in, span_of
from harness.changes.tracker import Tracker
from harness.changes.versions import Disk, FileChange, Version, overall
from harness.cost.prices import total
from harness.errors import UserError
from harness.events import Show
from harness.features.undo.reversal import Reversal
from harness.log.entries import Tally
from harness.session.commands import Command
from harness.session.session import Session
from tools.diffs import opcodes
from tools.encoding import decode_text
from tools.threads import perform

TITLES = {"turn": "The latest turn", "session": "All of the session's work"}


class Review:
    def __init__(self, session: Session, tracker: Tracker) -> None:
        self._session, self._tracker, self._reversal = session, tracker, Reversal(session, tracker)

    async def describe(self, scope: ChangeScope) -> str:
        return TITLES.get(scope) or (await perform(partial(span_of, self._session.checkout, scope))).title

    async def files(self, scope: ChangeScope) -> list[FileDiff]:
        ledger = await self._tracker.ledger()

        def diffs() -> list[FileDiff]:
            blobs = self._tracker.blobs
            if scope in AGENTS_SCOPES:
                return self._marked([diff for _, diff in self._compared(scope, ledger, blobs)])
            with tempfile.TemporaryDirectory() as folder, closing(Blobs(Path(folder), blobs.most_bytes)) as scratch:
                return [diff for _, diff in self._compared(scope, ledger, scratch)]

        return await perform(diffs)

    async def revert(self, change: FileDiff, text: str | None) -> None:
        ledger, blobs = await self._reversal.ledger(), self._tracker.blobs

        def planned() -> Choice:
            path = os.fsencode(change.file)
            row, now = next(iter(self._compared(change.scope, ledger, blobs, path)), (None, None))
            if not row or not now or (now.file, now.new) != (change.file, change.new):
                raise UserError(f"{change.path} has changed since it was shown. Look at it again.")
            if why := next((each.before.unsaved for each in row.changes if each.before and each.before.unsaved), ""):
                raise UserError(f"{change.path} is left alone, since its earlier version is not saved: {why}.")
            steps = [each.inverse for each in row.changes]
            if text is not None and text != now.old:
                steps = [replace(steps[0], after=_partly_reverted(row.changes[0], now, text, blobs))]
            return Choice(Plan(steps), [Row(row.path, steps)])

        choice = await perform(planned)
        if not (names := await self._reversal.move("undo", [], choice)):
            raise UserError(f"{change.path} could not be changed.")
        whole = text is None or text == change.old
        await self._reversal.tell("revert", f"The user reverted {'the' if whole else 'some of the'} changes to", names)

    async def show(self, argument: str) -> None:
        title = await self.describe(scope := scope_named(argument.strip() or "turn"))
        if not (diffs := await self.files(scope)):
            return self._session.emit(Show(f"{title}: no file has changed."))
        lines = [f"{diff.path}: {_state(diff)}" for diff in diffs]
        return self._session.emit(Show("\n".join([*lines, "", await perform(partial(unified, diffs))]), title, "diff"))

    async def tally(self) -> None:
        session, tracker = self._session, self._tracker
        if not any(record.id > tracker.turn for record in session.history.records[CHANGES.name][-1:]):
            return

        def counts() -> tuple[int, int, int]:
            ledger, load = Ledger(session.history, tracker.blobs), loader(tracker.blobs)
            rows = rows_of(overall(ledger.edits(ledger.sure(ledger.of_turn(tracker.turn)))), session.root)
            return counts_of(self._marked([diff_of(row, tracker.name, load) for row in rows]))

        files, added, removed = await perform(counts)
        if files:
            dollars = total(charge.dollars for charge in session.history.charges if charge.id > tracker.turn)
            session.turns.tally = Tally(files, added, removed, dollars)

    def _marked(self, diffs: list[FileDiff]) -> list[FileDiff]:
        results = (item for item in self._session.history.originals.values() if item.message.result)
        edited = {change.path for item in results for change in item.changes if change.hash}
        return with_generated_marked(diffs, self._session.root, edited)

    def _compared(
        self, scope: ChangeScope, ledger: Ledger, blobs: Blobs, only: bytes = b""
    ) -> list[tuple[Row, FileDiff]]:
        """From what a file would be without the changes, to what it is now."""
        root, mixed = self._session.root, set[bytes]()
        if scope in AGENTS_SCOPES:
            recorded = ledger.edits(ledger.last_task() if scope == "turn" else ledger.sure(ledger.in_effect))
            recorded = [change for change in recorded if not only or (change.path + b"/").startswith(only + b"/")]
            changes, mixed = _in_effect(recorded, blobs)
        elif (span := span_of(self._session.checkout, scope)).end and only:
            raise UserError(f"{scope} compares two commits, so there is nothing on disk to revert.")
        else:
            changes = changes_in(span, blobs, only)
        load = loader(blobs)
        return [
            (row, replace(diff_of(row, self._tracker.name, load), scope=scope, mixed=row.path in mixed))
            for row in rows_of(changes, root)
        ]


def _in_effect(recorded: Sequence[FileChange], blobs: Blobs) -> tuple[list[FileChange], set[bytes]]:
    """And the paths where someone else's changes could not be merged out."""
    plan, disk = plan_reversal(recorded, blobs), Disk(blobs)
    changes = [step.inverse for step in plan.steps]
    for change in overall(each for each in recorded if each.path in plan.conflicts or each.path in plan.lost):
        seen = disk.look(change.path, plan.seen.get(change.path))
        changes.append(replace(change, after=seen.version if seen else None))
    return sorted((change for change in changes if change.is_real), key=lambda change: change.path), set(plan.conflicts)


def _partly_reverted(change: FileChange, diff: FileDiff, text: str, blobs: Blobs) -> Version:
    """Each line of `text` takes its bytes from the present file or the old one, so encoding and line ends are kept."""
    if change.before and change.after and not diff.note:
        wanted = text.split("\n")
        lines: list[bytes | None] = [None] * len(wanted)
        for version, shown in ((change.before, diff.old or ""), (change.after, diff.new or "")):
            raw = blobs.load(version.blob).split(b"\n")
            for tag, start, end, at, _ in opcodes(shown.split("\n"), wanted):
                if tag == "equal" and len(raw) == shown.count("\n") + 1:
                    lines[at : at + end - start] = raw[start:end]
        data = b"\n".join(line or b"" for line in lines)
        if decode_text(data) == text:
            return Version(change.after.mode, blobs.add(data, always=True))
    raise UserError(f"Part of {diff.path} cannot be reverted by itself. Revert the whole file, or edit it.")


def _state(diff: FileDiff) -> str:
    state = "created" if diff.old is None else "deleted" if diff.new is None else "changed"
    return f"{state} ({diff.note or show_line_counts([diff])}{', with changes by someone else' if diff.mixed else ''})"


def install(session: Session, tracker: Tracker) -> None:
    session.changes = review = Review(session, tracker)
    session.seams.after_turn.append(review.tally)
    session.commands.add(Command("diff", "Show what the agent changed", review.show, usage=SCOPE_USAGE))
