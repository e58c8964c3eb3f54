"""The whole of an imported conversation goes to the store as it is read, and only its end stays in memory."""

import re
from collections import Counter, deque
from typing import NamedTuple

from msgspec.structs import replace

from agent.messages import Block, Message, Text, ToolCall, ToolResult
from agent.serialize import encodable
from harness.log.entries import Item
from harness.window.store import Store
from harness.window.transcript import transcript

PART_CHARACTERS = 4_000_000  # small enough for search to index
HELD_CHARACTERS = 4_000_000  # several windows' worth, since old results are about to shrink to a line each
ITEM_CHARACTERS = 500  # about what an item takes in memory besides its text
NAME_CHARACTERS = 64  # the longest tool name that every provider takes


class Placed(NamedTuple):
    item: Item
    pointer: str
    line: int  # where it starts there
    characters: int


class _Latest:
    """The newest items, up to a size."""

    def __init__(self) -> None:
        self.placed: deque[Placed] = deque()
        self._characters = 0

    def add(self, placed: Placed) -> list[Placed]:
        """Returns those that it pushed out."""
        self.placed.append(placed)
        self._characters += _weight(placed)
        out = []
        while self._characters > HELD_CHARACTERS:
            out.append(self.placed.popleft())
            self._characters -= _weight(out[-1])
        return out


def _weight(placed: Placed) -> int:
    return min(placed.characters + ITEM_CHARACTERS, HELD_CHARACTERS // 4)  # one huge item does not push out all others


class Archive:
    def __init__(self, store: Store, agent: str) -> None:
        self._store, self._agent = store, agent
        self.pointers: list[str] = []
        self.characters = Counter[str]()  # by source
        self.items = Counter[str]()
        self._recent, self._said = _Latest(), _Latest()
        self._first: Placed | None = None  # the user's first message
        self._summary: Placed | None = None  # the other agent's latest
        self._open_calls: dict[str, str] = {}  # its ids to ours
        self._part: list[str] = []
        self._count = self._size = self._lines = 0

    def add(self, item: Item) -> None:
        self._count += 1
        item = replace(item, id=self._count, message=self._with_own_ids(item.message))
        text = transcript([item])
        if not self._part:
            self.pointers.append(f"out:{len(self._store.values) + 1}")
            self._part, self._size, self._lines = [f"{self._agent} session, part {len(self.pointers)}\n"], 0, 1
        placed = Placed(item, self.pointers[-1], self._lines + 1, len(text))
        self._part.append(text)
        self._size, self._lines = self._size + len(text), self._lines + text.count("\n")
        if self._size > PART_CHARACTERS:
            self.flush()
        self._hold(placed)

    def flush(self) -> None:
        if self._part:
            self._store.put("".join(self._part), f"the history from {self._agent}")
        self._part = []

    def held(self) -> list[Placed]:
        """In order: what the user said earlier, the latest summary, and the end of the conversation."""
        every = [self._first, self._summary, *self._said.placed, *self._recent.placed]
        by_id = {placed.item.id: placed for placed in every if placed}
        return [by_id[id] for id in sorted(by_id)]

    def _hold(self, placed: Placed) -> None:
        source = placed.item.source
        self.characters[source] += placed.characters
        self.items[source] += 1
        if source == "checkpoint":
            self._summary = placed
            return
        if source == "user":
            self._first = self._first or placed
        for old in self._recent.add(placed):
            if old.item.source == "user":
                self._said.add(old)

    def _with_own_ids(self, message: Message) -> Message:
        """Ids and names that any provider takes, whichever one made them."""
        blocks: list[Block] = []
        for at, block in enumerate(message.blocks):
            match block:
                case ToolCall():
                    id = self._open_calls[block.id] = f"imported_{self._count}_{at}"
                    name = re.sub("[^A-Za-z0-9_-]", "_", block.name)[:NAME_CHARACTERS] or "tool"
                    blocks.append(ToolCall(id, name, block.arguments))
                case ToolResult():
                    blocks.append(
                        ToolResult(self._open_calls.pop(block.call_id, ""), encodable(block.text), block.is_error)
                    )
                case Text():
                    blocks.append(Text(encodable(block.text)))
        return Message(message.role, tuple(blocks))
