"""What the readers of other agents' logs share: the file a line at a time, and the words that they translate it to."""

import json
import sys
from abc import ABC, abstractmethod
from collections.abc import Container, Iterable, Iterator
from datetime import datetime
from pathlib import Path
from typing import Any, ClassVar, Literal, NamedTuple

from agent.messages import Block, Json, Message, Text, ToolCall, ToolResult
from agent.model import Usage
from agent.providers.decoding import MALFORMED, count
from agent.serialize import to_json
from harness.log.entries import Item, Source
from harness.window.markers import not_shown
from tools.threads import stop_if_cancelled

LONGEST_LINE = 32_000_000  # bytes; the providers take no larger request, so no one message is longer


class Billed(NamedTuple):
    """A request, as the other agent's log reports it."""

    model: str
    usage: Usage
    at: float
    # A side request is not part of the conversation. The rest is a sum of those that the log does not list.
    kind: Literal["step", "side", "rest"] = "step"
    compactions: int = 0  # how many came before it


class ForeignLog(ABC):
    agent: ClassVar[str]

    def __init__(self, path: Path) -> None:
        self.path = path
        self.title = self.folder = ""  # the name that it was given, and where it ran
        self.damaged: set[int] = set()  # line numbers
        self.requests: dict[object, Billed] = {}  # by any key, so that a later report of one replaces the earlier
        self.compactions = 0
        self.warnings: list[str] = []

    @staticmethod
    @abstractmethod
    def recognises(record: Json) -> bool:
        """Whether only this agent writes such a line."""

    @staticmethod
    @abstractmethod
    def files(folder: Path) -> Iterable[Path]:
        """The logs that may have been written in `folder` or below it."""

    @abstractmethod
    def survey(self, number: int, record: Json) -> None:
        """The first pass, over every line: note what it cost, and where it stands in the conversation."""

    @abstractmethod
    def standing(self) -> Container[int]:
        """After the first pass: the lines that the user has not gone back on."""

    @abstractmethod
    def translate(self, record: Json) -> Iterable[Item]:
        """The second pass. A reply may come in several items, and none has a size yet."""

    def conversation(self) -> Iterator[Item]:
        for number, record in records(self.path, self.damaged):
            try:
                self.survey(number, record)
            except MALFORMED:
                self.damaged.add(number)
        for number, record in records(self.path, self.damaged, only=self.standing()):
            try:
                items = list(self.translate(record))
            except MALFORMED:
                self.damaged.add(number)
            else:
                yield from items

    def bill(
        self, key: object, model: object, usage: Usage, record: Json, kind: Literal["step", "side", "rest"] = "step"
    ) -> None:
        if usage.prompt or usage.output:
            at = datetime.fromisoformat(record["timestamp"]).timestamp() if "timestamp" in record else 0.0
            self.requests[key] = Billed(sys.intern(str(model)), usage, at, kind, self.compactions)


def records(path: Path, damaged: set[int], only: Container[int] | None = None) -> Iterator[tuple[int, Json]]:
    """Each line that is a JSON object, with its number. The numbers of the others are added to `damaged`."""
    with path.open("rb") as file:
        for number, line in enumerate(iter(lambda: file.readline(LONGEST_LINE), b""), 1):
            stop_if_cancelled()
            while len(line) == LONGEST_LINE and not line.endswith(b"\n"):
                damaged.add(number)
                line = file.readline(LONGEST_LINE)
            if line.isspace() or number in damaged or (only is not None and number not in only):
                continue
            try:
                # Unlike msgspec, json takes the half emoji that ends a cut result.
                record = json.loads(line.decode("utf-8-sig", "surrogatepass"))
            except MALFORMED:
                record = None
            if isinstance(record, dict):
                yield number, record
            else:
                damaged.add(number)


def counts(usage: Json, *names: str) -> list[int]:
    return [count(usage.get(name)) or 0 for name in names]


def texts_of(content: Any) -> list[str]:
    """All three write content as a string or as a list of typed parts. Only its text comes along."""
    parts = [{"text": content}] if isinstance(content, str) else content or ()
    texts = [part["text"] if "text" in part else not_shown(f"{part['type']}, which was not imported") for part in parts]
    return [text for text in texts if text.strip()]


def written(source: Source, texts: Iterable[str]) -> list[Item]:
    """A message of the user's, a note of the other agent's, or its summary of the history."""
    text = "\n".join(texts)
    kind: Literal["summary", ""] = "summary" if source == "checkpoint" else ""
    return [Item(source, Message("user", (Text(text),)), 0, kind=kind)] if text.strip() else []


def reply(blocks: Iterable[Block]) -> list[Item]:
    kept = tuple(block for block in blocks if not isinstance(block, Text) or block.text.strip())
    return [Item("reply", Message("assistant", kept), 0)] if kept else []


def call(id: object, name: object, arguments: object) -> ToolCall:
    return ToolCall(
        str(id), str(name), to_json(arguments if isinstance(arguments, dict) else {"input": arguments}).decode()
    )


def result(call_id: object, content: Any, is_error: object = False) -> Item:
    return Item("output", Message("user", (ToolResult(str(call_id), "\n".join(texts_of(content)), bool(is_error)),)), 0)
