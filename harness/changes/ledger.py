"""What the log says about undo: which changes each turn made, and which of them are in effect."""

import bisect
from collections.abc import Iterable, Sequence
from typing import Literal

import msgspec
from msgspec import Struct

from harness.changes.blobs import Blobs
from harness.changes.references import GitChange
from harness.changes.versions import FileChange, Version
from harness.log.entries import TurnEnded
from harness.log.history import History
from harness.log.records import Topic
from harness.repo.git import blob_id
from tools.stamps import IDENTITY


class Owner(Struct, frozen=True, array_like=True):
    turn: int  # the last entry before the turn
    message: int  # the user's latest message when the call was made


class Batch(Struct, frozen=True, omit_defaults=True):
    owner: Owner
    edits: str  # a blob of file changes, since one command can change a whole tree
    git: str = ""  # a blob of changes to repositories
    doubt: str = ""  # why they may not be the agent's. An undo then leaves them, unless it is told otherwise


class Move(Struct, frozen=True, omit_defaults=True):
    """An undo or a redo, with what it did. A revert is an undo of no batches."""

    kind: Literal["undo", "redo"]
    batches: tuple[int, ...]
    edits: str
    git: str = ""
    partial: bool = False  # a redo that left something out


CHANGES = Topic("undo.changes", Batch)
MOVES = Topic("undo.moves", Move)
WARNED = Topic("undo.warned", str)
NO_EDITS = blob_id(msgspec.msgpack.encode([]))


class Ledger:
    """It blocks. What has been freed to save space is left out."""

    def __init__(self, history: History, blobs: Blobs) -> None:
        self._history, self._blobs = history, blobs
        batches = history.all(CHANGES)
        self.batches = {number: batch for number, batch in batches.items() if self._is_kept(batch)}
        self.moves = {number: move for number, move in history.all(MOVES).items() if self._is_kept(move)}
        self.freed = [batch for number, batch in batches.items() if number not in self.batches]
        self.in_effect: list[int] = []  # oldest first
        self.undone: list[Move] = []
        self._rank: dict[int, int] = {}  # of each turn; the highest is undone first
        for number in sorted(self.batches | self.moves):
            if move := self.moves.get(number):
                self._apply(number, move)
            else:
                self.in_effect.append(number)
                self._rank.setdefault(self._turn(number), self._turn(number))

    def last_turn(self, *, doubts_count: bool = False) -> list[int]:
        """With any later turns that have only changes in doubt. If `doubts_count`, those come by themselves."""
        sure = self.sure(self.in_effect)
        rank = max((self._rank[self._turn(number)] for number in sure), default=-1)
        later = [number for number in self.in_effect if doubts_count and self._rank[self._turn(number)] > rank]
        return later or [number for number in self.in_effect if self._rank[self._turn(number)] >= rank]

    def passed_over(self) -> list[int]:
        """Those of an undo that has just changed nothing, as when no row was ticked."""
        move = self.moves.get(max(self.batches | self.moves, default=0))
        is_idle = move and move.kind == "undo" and move.edits == NO_EDITS and not move.git
        return [number for number in move.batches if number in self.batches] if move and is_idle else []

    def last_task(self) -> list[int]:
        """The latest one that changed files. It goes on until one of its turns ends by itself."""
        entries = self._history.entries
        ends = [entry.id for entry in entries if isinstance(entry, TurnEnded) and entry.outcome == "done"]
        with_files = [number for number in self.sure(self.in_effect) if self.batches[number].edits != NO_EDITS]
        tasks = {number: bisect.bisect(ends, self._turn(number)) for number in with_files}
        last = max(tasks.values(), default=0)
        return [number for number, task in tasks.items() if task == last]

    def of_turn(self, turn: int) -> list[int]:
        return [number for number in self.in_effect if self._turn(number) == turn]

    def since(self, message: int) -> list[int]:
        return [number for number in self.in_effect if self.batches[number].owner.message >= message]

    def sure(self, batches: Iterable[int]) -> list[int]:
        return [number for number in batches if not self.batches[number].doubt]

    def edits(self, entries: Iterable[int]) -> list[FileChange]:
        """Of batches and moves."""
        return [edit for number in entries for edit in self.edits_of(self.batches.get(number) or self.moves[number])]

    def edits_of(self, entry: Batch | Move) -> list[FileChange]:
        edits = msgspec.msgpack.decode(self._blobs.load(entry.edits), type=list[FileChange])
        return [
            FileChange(each.path, self._known(each.before), self._known(each.after), each.relinked) for each in edits
        ]

    def git_of(self, entry: Batch | Move) -> list[GitChange]:
        return msgspec.msgpack.decode(self._blobs.load(entry.git), type=list[GitChange]) if entry.git else []

    def _known(self, version: Version | None) -> Version | None:
        """With its bytes, if they have been saved since. Format 2 had a whole stamp for a mark."""
        if not (version and version.mark):
            return version
        mark = version.mark[IDENTITY] if len(version.mark) > IDENTITY.stop else version.mark
        blob = self._blobs.marks.get(mark)
        return Version(version.mode, blob) if blob else Version(version.mode, "", version.unsaved, mark)

    def _is_kept(self, entry: Batch | Move) -> bool:
        return entry.edits in self._blobs and (not entry.git or entry.git in self._blobs)

    def _turn(self, number: int) -> int:
        return self.batches[number].owner.turn

    def _apply(self, number: int, move: Move) -> None:
        moved = [batch for batch in move.batches if batch in self.batches]
        turns = set(map(self._turn, moved))
        if move.kind == "undo":
            gone = set(moved)
            self.in_effect = [batch for batch in self.in_effect if batch not in gone]
            self.undone = [*(each for each in self.undone if not moved or each.batches != move.batches), move]
            # What a job of an undone turn writes next, often because of the undo, must not hold up going further back.
            self._rank |= dict.fromkeys(turns - set(map(self._turn, self.in_effect)), 0)
        else:
            self.in_effect += moved
            if undoings := [at for at, each in enumerate(self.undone) if each.batches == move.batches]:
                undoing = self.undone.pop(undoings[-1])
                if move.partial:  # no other command can reach the rest, but it must not hold up the next redo
                    self.undone.insert(0, msgspec.structs.replace(undoing, batches=()))
            self._rank |= {turn: number + place for place, turn in enumerate(sorted(turns), 1 - len(turns))}


def keep(blobs: Blobs, changes: Sequence[FileChange] | Sequence[GitChange]) -> str:
    return blobs.add(msgspec.msgpack.encode(changes), always=True)
