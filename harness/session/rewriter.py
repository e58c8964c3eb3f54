"""Every rewrite of a session's window: the fold, the checkpoint, and the step that they share with all others."""

from collections.abc import Collection, Sequence
from typing import Any

from harness.cost.prices import total
from harness.events import EventBus, Waiting
from harness.log.entries import Charge, Item, Reason, Rewrite
from harness.log.history import size_of
from harness.log.journal import Journal
from harness.log.records import IMPORTED, PINS
from harness.requests.early_summary import EarlySummary, Written, nears_line
from harness.requests.sender import Sender
from harness.requests.summary import write_summary
from harness.session.seams import Seams
from harness.window.checkpoint import new_window, state_lines, words_alone
from harness.window.checkpoint_plan import LOW_GAIN, stop_if_futile
from harness.window.fold import fold, occasion
from harness.window.gate import Gate
from harness.window.images import without_older_images
from harness.window.rewrite import archive, repair_window, rewrite
from harness.window.shrink import pointed
from tools.workspace import Workspace


class Rewriter:
    def __init__(
        self, journal: Journal, gate: Gate, sender: Sender, events: EventBus, seams: Seams, workspace: Workspace
    ) -> None:
        self._journal, self._gate, self._sender = journal, gate, sender
        self._events, self._seams, self._workspace = events, seams, workspace
        self._early = EarlySummary(gate.window, sender)
        self._fruitless = 0  # checkpoints in a row that made too little room
        seams.after_turn.append(self._early.stop)

    def rewrite(self, reason: Reason, items: Sequence[Item], same: int = 0, **receipt: Any) -> Rewrite:
        """The first `same` items are not offered to features for revision, which would cost their cache."""
        rest = list(items[same:])
        for seam in self._seams.before_rewrite:
            rest = seam(rest)
        return rewrite(self._journal, self._gate, self._sender.quotes, reason, [*items[:same], *rest], **receipt)

    async def make_room(self, overflowed: bool, overflows: int) -> None:
        """Before each step. `overflows` counts the requests just rejected for their size."""
        window = self._gate.window
        if self._sender.choices.settings.fold and not overflowed:
            await self._fold()
        # While its summary is being written, a checkpoint can wait until the margin is used up.
        line = window.line + (window.budgets.margin.of(window.size) // 2 if self._early.under_way else 0)
        if overflowed or window.tokens > line:
            await self.checkpoint(overflows=overflows, early=True)
            self._fruitless = self._fruitless + 1 if window.tokens > window.line * LOW_GAIN else 0
            stop_if_futile(window, self._fruitless)
        elif nears_line(window):
            await self._early.start_if_worthwhile(bool(self._seams.remember))

    async def _fold(self) -> None:
        gate, quotes = self._gate, self._sender.quotes
        when = occasion(gate.window, quotes.now, near_line=nears_line(gate.window))
        if when and (folded := await fold(gate, self._workspace, quotes, when, self._carried)):
            await self._early.stop()
            self.rewrite("fold", folded.items, when.start, detail=folded.detail, archived=folded.archive)

    async def checkpoint(self, focus: str = "", overflows: int = 0, early: bool = False) -> Rewrite | None:
        """A summary takes the place of the history, unless that would not be smaller. It may be the `early` one."""
        history, gate, remember = self._journal.history, self._gate, self._seams.remember
        self._events.emit(Waiting("writing a checkpoint"))
        if not (early and (written := await self._early.take())):
            summary = await write_summary(
                self._journal, gate, self._sender, focus, remember=bool(remember), after_overflow=overflows > 0
            )
            written = Written(summary, len(history.branch.items))
        summary, archived = written.summary, archive(gate.store, history.branch.items)
        # An overflow straight after a checkpoint shows that what it kept is far above its estimate.
        share = 0.5 ** max(0, overflows - 1)
        items = await new_window(gate, self._workspace, summary.text, self.state(), archived, share, written.items)
        if size_of(repair_window(gate.window, items)) >= history.branch.tokens:
            return None
        return self.rewrite(
            "checkpoint",
            items,
            detail=summary.lack,
            spent=self._summary_dollars(),
            archived=archived,
            remembered=remember(summary.facts) if remember else (),
        )

    async def restart(self, why: str) -> Rewrite:
        """For a model that has just been pinned."""
        return self.rewrite("restart", await words_alone(self._gate, self._carried()), detail=why)

    def drop(self, ids: Collection[int]) -> Rewrite:
        """Each item gives way to a pointer to itself."""
        branch = self._journal.history.branch
        items = [pointed(self._gate, item) if item.id in ids else item for item in branch.items]
        if set(ids) & set(branch.pinned):
            self._journal.record(PINS, [id for id in branch.pinned if id not in ids])
        return self.rewrite("drop", items, detail=f"you dropped {len(ids)} item(s)")

    def drop_old_images(self, why: str) -> Rewrite:
        branch = self._journal.history.branch
        return self.rewrite("drop", without_older_images(self._gate.store, branch.items, branch.pinned), detail=why)

    def state(self) -> str:
        """What code carries across a checkpoint: the to-do list, running jobs, files changed, live pointers."""
        return "\n".join(filter(None, [self._carried(), *state_lines(self._gate, self._workspace)]))

    def _carried(self) -> str:
        carried = [self._journal.history.latest(IMPORTED), *(carry() for carry in self._seams.carried)]
        return "\n".join(filter(None, carried))

    def _summary_dollars(self) -> float | None:
        """For the summaries of this epoch."""
        branch = self._journal.history.branch
        since = branch.rewrite.id if branch.rewrite else 0
        charges = (entry for entry in branch.entries if isinstance(entry, Charge) and entry.id > since)
        return total(charge.dollars for charge in charges if charge.purpose == "checkpoint" and not charge.agent)
