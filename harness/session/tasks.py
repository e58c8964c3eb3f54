"""The tasks of a log, and what each tier made of them. A task goes on until one of its turns ends by itself."""

import contextlib
from collections.abc import Iterable

import msgspec
from msgspec import Struct

from harness.changes.ledger import CHANGES, MOVES
from harness.cost.prices import total
from harness.cost.track_record import Tried
from harness.log.entries import Charge, Entry, Item, Pin, Prompt, Record, Rewind, TurnEnded
from harness.log.records import ATTEMPTS, Topic

Task = dict[str, Tried]  # by tier, the latest last


class _Round(Struct):
    passed: bool | None


class _Receipt(Struct):
    rounds: list[_Round]


_RECEIPTS = Topic("until", _Receipt)  # as much of it as matters here


def tried_in(entries: Iterable[Entry]) -> list[Tried]:
    reader = _TaskReader()
    for entry in entries:
        reader.read(entry)
    for batch in reader.undone & reader.batches.keys():
        reader.batches[batch].undone = True
    return [tried for task in reader.tasks for tried in task.values()]


class _TaskReader:
    """It goes through every branch, since work that was rewound was still done."""

    def __init__(self) -> None:
        self._task: Task = {}
        self.tasks = [self._task]
        self.batches: dict[int, Tried] = {}  # undo's records of changes, by who made them
        self.undone: set[int] = set()
        self._of_message: dict[int, Task] = {}
        self._set_aside: set[int] = set()  # batches whose next undo is a restart's, not the user's
        self._tier = ""
        self._open = self._restarting = self._has_check = False
        self._worked_at: float | None = None  # None between turns

    def read(self, entry: Entry) -> None:
        match entry:
            case Pin():
                self._tier = entry.tier or entry.model.ref
            case Prompt():  # the turn before may have been killed long ago
                self._worked_at = None
            case Item(source="user") if entry.prompt:
                if not self._open:
                    self._task, self._open = {}, True
                    self.tasks.append(self._task)
                self._of_message[entry.id], self._worked_at = self._task, entry.at
            case Item() if entry.message.result:
                self._work_until(entry.at)
            case Charge(inherited=False):  # what a fork copied is the original's
                self._charge(entry)
            case Rewind():
                self._open, self._restarting = self._restarting, False
            case TurnEnded():
                self._end_turn(entry)
            case Record():
                with contextlib.suppress(msgspec.ValidationError):  # format 1 has another shape under some topics
                    self._record(entry)

    def _work_until(self, at: float) -> None:
        if self._worked_at is not None and (tried := self._task.get(self._tier)):
            tried.seconds += max(0, at - self._worked_at)
            self._worked_at = at

    def _charge(self, charge: Charge) -> None:
        if charge.purpose == "step" and not charge.agent and charge.usage.prompt:
            self._task[self._tier] = self._task.pop(self._tier, Tried(self._tier))
            self._worked_at = charge.started if self._worked_at is None else self._worked_at
            self._work_until(charge.at)
        if (tried := self._task.get(self._tier)) and (charge.agent or self._worked_at is not None):
            tried.dollars = total([tried.dollars, charge.dollars])

    def _end_turn(self, ended: TurnEnded) -> None:
        self._work_until(ended.at)
        if self._has_check and ended.outcome in ("stuck", "check_failed") and (tried := self._task.get(self._tier)):
            tried.passed = False
        self._open &= ended.outcome != "done"
        self._worked_at, self._has_check, self._restarting = None, False, False

    def _record(self, record: Record) -> None:
        match record.topic:
            case _RECEIPTS.name:
                self._has_check, last = True, _RECEIPTS.read(record).rounds[-1:]
                if last and last[0].passed is not None and (tried := self._task.get(self._tier)):
                    tried.passed = last[0].passed
            case ATTEMPTS.name:
                attempt = ATTEMPTS.read(record)
                self._work_until(record.at)
                self._task = self._of_message.get(attempt.message, self._task)
                self._open = self._restarting = True
                self._set_aside.update(attempt.batches)
                if tried := self._task.get(attempt.tier or attempt.model):
                    tried.retried |= attempt.outcome == "retried"
                    tried.passed = False if attempt.outcome in ("failed", "stuck", "spent") else tried.passed
            case CHANGES.name:
                batch = CHANGES.read(record)
                if not batch.doubt and (task := self._of_message.get(batch.owner.message, self._task)):
                    self.batches[record.id] = next(reversed(task.values()))
            case MOVES.name:
                move = MOVES.read(record)
                moved = set(move.batches)
                self.undone = self.undone | (moved - self._set_aside) if move.kind == "undo" else self.undone - moved
                self._set_aside -= moved
