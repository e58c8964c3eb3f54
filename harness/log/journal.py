"""The one way to change a session: an entry is written, then applied, then announced."""

import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from agent.serialize import to_json
from harness.log.entries import Entry, Header, Item, Level, Notice, NoticeTopic, Prompt, Record
from harness.log.file import LogFile, read_log
from harness.log.history import History
from harness.log.records import Topic
from harness.secrets.masker import without_keys

T = TypeVar("T")
E = TypeVar("E", bound=Entry)


class Journal:
    def __init__(self, path: Path, header: Header, clock: Callable[[], float] = time.time) -> None:
        """Open the log at `path`. A new one reaches the disk with its first message, so an unused one leaves none."""
        self.path, self.clock = path, clock
        self.announce: Callable[[Entry], None] = lambda entry: None
        self.secrets: Callable[[], Sequence[bytes]] = tuple
        self._released = False
        self._file = LogFile(path) if path.exists() else None
        try:
            entries, self.damaged_lines = read_log(path) if self._file else ([], [])
        except BaseException:
            self.close()
            raise
        self.history = History(entries)
        if not entries:
            self.append(header)

    @property
    def saved(self) -> bool:
        return self._file is not None

    def new_id(self) -> int:
        self.history.last_id += 1
        return self.history.last_id

    def append(self, entry: E) -> E:
        """What is applied is decoded from the masked line, so a resume rebuilds exactly the same state."""
        line = without_keys(to_json(replace(entry, id=self.new_id(), at=round(self.clock(), 3))), self.secrets())
        entry = msgspec.json.decode(line, type=type(entry))
        if self._released:
            return entry
        if self._file:
            self._file.append([entry])
        elif isinstance(entry, Prompt | Item):
            self.save(entry)
        self.history.apply(entry)
        self.announce(entry)
        return entry

    def record(self, topic: Topic[T], data: T) -> None:
        self.append(Record(topic.name, data))

    def notice(self, text: str, level: Level = "info", topic: NoticeTopic = "") -> None:
        """A logged line for the person."""
        self.append(Notice(text, level, topic))

    def save(self, *more: Entry) -> None:
        """Put a new log on disk."""
        if self._file:
            return
        file = LogFile(self.path)
        try:
            file.append([*self.history.entries, *more])
        except BaseException:
            self.path.unlink(missing_ok=True)
            file.close()
            raise
        self._file = file

    def release(self) -> None:
        """Let another process have the log while this one lives on. Nothing more is written or announced."""
        self._released = True
        self.close()

    def close(self) -> None:
        if self._file:
            self._file.close()
