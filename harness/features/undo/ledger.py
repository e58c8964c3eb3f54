"""What the log says about undo: which changes each turn made, and which of them are in effect."""

from collections.abc import Iterable
from typing import Literal, cast

import msgspec
from msgspec import Struct

from harness.features.undo.shadow import Shadow
from harness.features.undo.versions import FileChange
from harness.log.history import History
from harness.log.records import Topic


class Owner(Struct, frozen=True, array_like=True):
    turn: int  # the last entry before the turn
    message: int  # the user's latest message when the call was made


class Batch(Struct, frozen=True, omit_defaults=True):
    owner: Owner
    edits: str  # a blob, since one command can change a whole tree
    commands: bool = False  # some ran, and they can do things that no snapshot sees
    others: tuple[str, ...] = ()  # files that changed in the turn while none of its commands ran


class Move(Struct, frozen=True):
    """An undo or a redo, with what it did to the files."""

    kind: Literal["undo", "redo"]
    batches: tuple[int, ...]
    edits: str


class Opened(Struct, frozen=True):
    """Logged before a turn's first change, so that the changes can be found after a kill."""

    owner: Owner
    outside: tuple[FileChange, ...] = ()  # files beyond the snapshot that are about to be written


CHANGES = Topic("undo.changes", Batch)
MOVES = Topic("undo.moves", Move)
OPEN = Topic("undo.open", cast(type[Opened | None], Opened | None))  # None once the turn's changes are all logged
WARNED = Topic("undo.warned", str)


class Ledger:
    def __init__(self, history: History, shadow: Shadow) -> None:
        self._shadow = shadow
        self.batches = history.all(CHANGES)
        self.moves = history.all(MOVES)
        self.in_effect: list[int] = []  # oldest first
        self.undone: list[Move] = []
        for number in sorted(self.batches | self.moves):
            move = self.moves.get(number)
            if move is None:
                self.in_effect.append(number)
            elif move.kind == "undo":
                self.in_effect = [batch for batch in self.in_effect if batch not in move.batches]
                self.undone.append(move)
            else:
                self.in_effect += move.batches
                del self.undone[-1:]

    def last_turn(self) -> list[int]:
        turns = [self.batches[number].owner.turn for number in self.in_effect]
        return [number for number, turn in zip(self.in_effect, turns, strict=True) if turn == turns[-1]]

    def since(self, message: int) -> list[int]:
        return [number for number in self.in_effect if self.batches[number].owner.message >= message]

    def edits(self, entries: Iterable[int]) -> list[FileChange]:
        """Of batches and moves. It blocks."""
        blobs = [(self.batches.get(number) or self.moves[number]).edits for number in entries]
        return load_edits(self._shadow, blobs)


def keep_edits(shadow: Shadow, edits: list[FileChange]) -> str:
    return shadow.keep(msgspec.msgpack.encode(edits))


def load_edits(shadow: Shadow, blobs: list[str]) -> list[FileChange]:
    if not blobs:
        return []
    with shadow.reading() as load:
        return [edit for blob in blobs for edit in msgspec.msgpack.decode(load(blob), type=list[FileChange])]
