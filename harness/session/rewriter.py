"""Every rewrite of a session's window: the checkpoint, the sweep, and the step that they share with all others."""

from collections.abc import Collection, Sequence
from typing import Any

from harness.cost.prices import total
from harness.events import EventBus, Waiting
from harness.log.entries import Item, Reason, Rewrite
from harness.log.journal import Journal
from harness.log.records import IMPORTED, PINS
from harness.requests.sender import Sender
from harness.requests.summary import write_summary
from harness.session.seams import Seams
from harness.window.checkpoint import new_window, state_lines
from harness.window.gate import Gate
from harness.window.rewrite import archive, rewrite
from harness.window.shrink import pointed
from harness.window.sweep import plan_sweep, swept_window
from tools.workspace import Workspace


class Rewriter:
    def __init__(
        self, journal: Journal, gate: Gate, sender: Sender, events: EventBus, seams: Seams, workspace: Workspace
    ) -> None:
        self._journal, self._gate, self._sender = journal, gate, sender
        self._events, self._seams, self._workspace = events, seams, workspace

    def rewrite(self, reason: Reason, items: Sequence[Item], **receipt: Any) -> Rewrite:
        for seam in self._seams.before_rewrite:
            items = seam(list(items))
        return rewrite(self._journal, self._gate, self._sender.quotes, reason, items, **receipt)

    async def checkpoint(self, focus: str = "", overflows: int = 0) -> Rewrite:
        """A summary takes the place of the history. `overflows` counts the requests just rejected for their size."""
        history, gate, remember = self._journal.history, self._gate, self._seams.remember
        self._events.emit(Waiting("writing a checkpoint"))
        charged = len(history.charges)
        summary = await write_summary(
            self._journal, gate, self._sender, focus, remember=bool(remember), after_overflow=overflows > 0
        )
        archived = archive(gate.store, history.branch.items)
        # An overflow straight after a checkpoint shows that what it kept is far above its estimate.
        share = 0.5 ** max(0, overflows - 1)
        return self.rewrite(
            "checkpoint",
            await new_window(gate, self._workspace, summary.text, self.state(), archived, share),
            detail=summary.lack,
            spent=total(charge.dollars for charge in history.charges[charged:] if charge.purpose == "checkpoint"),
            archived=archived,
            remembered=remember(summary.facts) if remember else (),
        )

    async def sweep_if_cold(self) -> None:
        if bulk := plan_sweep(self._gate.window, self._journal.clock()):
            detail = f"the cache had expired, so {len(bulk)} old results were cut at no extra cost"
            self.rewrite("sweep", await swept_window(self._gate, bulk), detail=detail)

    def drop(self, ids: Collection[int]) -> Rewrite:
        """Each item gives way to a pointer to itself."""
        branch = self._journal.history.branch
        items = [pointed(self._gate, item) if item.id in ids else item for item in branch.items]
        if set(ids) & set(branch.pinned):
            self._journal.record(PINS, [id for id in branch.pinned if id not in ids])
        return self.rewrite("drop", items, detail=f"you dropped {len(ids)} item(s)")

    def state(self) -> str:
        """What code carries across a checkpoint: the to-do list, running jobs, files changed, live pointers."""
        carried = [self._journal.history.latest(IMPORTED), *(carry() for carry in self._seams.carried)]
        return "\n".join(filter(None, [*carried, *state_lines(self._gate, self._workspace)]))
