"""Moves settled changes into the session's log, as batches."""

import asyncio
import itertools
from collections.abc import Callable, Iterator
from functools import partial

from harness.changes.blobs import Blobs
from harness.changes.ledger import CHANGES, Batch, keep
from harness.changes.versions import net
from harness.changes.write_ahead import Logged, Settled, WriteAheadLog
from harness.errors import UserError
from harness.log.journal import Journal
from tools.threads import complete, perform


class Recorder:
    def __init__(
        self,
        journal: Journal,
        blobs: Blobs,
        ahead: WriteAheadLog,
        is_idle: Callable[[], bool],
        warn: Callable[[str], None],
    ) -> None:
        self._journal, self._blobs, self._ahead, self._is_idle, self._warn = journal, blobs, ahead, is_idle, warn
        self._logging = asyncio.Lock()
        self.problem = ""  # why the latest changes are not in the log. They stay noted, and the next call tries again

    async def log(self) -> None:
        async with self._logging:
            if not (settled := list(self._ahead.settled)):
                return
            try:
                batches = await perform(lambda: list(_batches(settled, self._blobs)))
            except UserError as error:
                problem = f"The latest changes can be undone once there is room to record them: {error}"
                if problem != self.problem:
                    self._warn(problem)
                self.problem = problem
                return
            self.problem = ""
            for batch in batches:
                self._journal.record(CHANGES, batch)
            await complete(partial(self._strike_off, len(settled)))

    def _strike_off(self, count: int) -> None:
        with self._ahead.lock:
            self._ahead.note(Logged(count))
            if self._is_idle():
                self._ahead.clear()


def _batches(settled: list[Settled], blobs: Blobs) -> Iterator[Batch]:
    for owner, group in itertools.groupby(settled, lambda each: each.owner):
        run = list(group)
        for doubt in dict.fromkeys(each.doubt for each in run):
            edits = net(each.change for each in run if each.change and each.doubt == doubt)
            moved = [each.git for each in run if each.git and each.doubt == doubt]
            moved = [change for change in moved if change.references or change.index or change.unregistered]
            if edits or moved:
                yield Batch(owner, keep(blobs, edits), keep(blobs, moved) if moved else "", doubt)
