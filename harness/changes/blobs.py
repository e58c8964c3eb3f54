"""The bytes of one session's saved versions, in SQLite, under the ids that git would give them. It blocks."""

import contextlib
import hashlib
import sqlite3
import threading
import zlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

from agent.figures import show_bytes
from harness.errors import UserError
from harness.paths import private_dir
from harness.repo.git import blob_id

PART_BYTES = 4_000_000  # a larger file is kept in parts, so it never fills memory and its versions share most of them
COMPRESSED_BYTES = 1_000_000  # larger files are seldom text, and a command may be waiting
ID_CHARACTERS = 40
PLAIN, COMPRESSED, PARTS = range(3)
OWN = "versions.db"
SHARED = "shared-*.db"  # snapshots, which never change, so that sessions can hold hard links to one

# A killed process loses nothing in a write-ahead log, with no need to wait for the disk.
_SET_UP = """PRAGMA synchronous = OFF; PRAGMA auto_vacuum = FULL; PRAGMA journal_mode = WAL;
CREATE TABLE IF NOT EXISTS blobs (id TEXT PRIMARY KEY, form INTEGER, data BLOB);
CREATE TABLE IF NOT EXISTS marks (mark BLOB PRIMARY KEY, id TEXT)"""


class BlobError(UserError):
    pass


class Blobs:
    def __init__(self, folder: Path, most_bytes: int, name: str = OWN) -> None:
        """Nothing is created until something is added."""
        self.folder, self.most_bytes, self._file = folder, most_bytes, folder / name
        self._own: sqlite3.Connection | None = None
        self._shared: list[sqlite3.Connection] | None = None
        self._marks: dict[bytes, str] | None = None
        self._lock = threading.RLock()
        self.size = self._file.stat().st_size if self._file.exists() else 0

    def __contains__(self, blob: str) -> bool:
        return self._find("SELECT 1 FROM blobs WHERE id = ?", blob) is not None

    def add(self, data: bytes, *, always: bool = False) -> str:
        """With `always`, past the budget too: the list of a turn's changes is worth more than any one version."""
        blob = blob_id(data)
        if blob not in self:
            if self.size + len(data) > self.most_bytes and not always:
                raise self._full()
            small = len(data) <= COMPRESSED_BYTES
            self.put(blob, zlib.compress(data, 1) if small else data, COMPRESSED if small else PLAIN)
        return blob

    @property
    def marks(self) -> dict[bytes, str]:
        """Of the files that were recorded unread, each with its blob if it has been saved since."""
        if self._marks is None:
            with self._using():
                self._marks = dict(self._writable().execute("SELECT * FROM marks")) if self._file.exists() else {}
        return self._marks

    def is_owed(self, mark: bytes) -> bool:
        """Whether a record needs that file, and there is no copy of it."""
        return self.marks.get(mark) == ""

    def set_mark(self, mark: bytes, blob: str) -> None:
        with contextlib.suppress(BlobError), self._using():  # with a full disk, it holds for this process
            self.marks[mark] = blob
            self._writable().execute("INSERT OR REPLACE INTO marks VALUES (?, ?)", (mark, blob))

    def kept_file(self, mark: bytes) -> Path:
        """Where a file that was never read goes, whole, when an undo removes it."""
        return self.folder / f"kept-{mark.hex()}"

    def add_file(self, file: BinaryIO, size: int, *, always: bool = False) -> str:
        if size <= PART_BYTES:
            return self.add(file.read(), always=always)
        if self.size + size > self.most_bytes and not always and file_id(file, size) not in self:
            raise self._full()  # before its parts use up what room there is
        file.seek(0)
        parts: list[str] = []
        blob = file_id(file, size, lambda part: parts.append(self.add(part, always=True)))
        self.put(blob, "".join(parts).encode(), PARTS)
        return blob

    def put(self, name: str, data: bytes, form: int = PLAIN) -> None:
        with self._using():
            self._writable().execute("INSERT OR IGNORE INTO blobs VALUES (?, ?, ?)", (name, form, data))
            self.size += len(data)

    def load(self, blob: str, most_bytes: int | None = None) -> bytes:
        """It may stop soon after `most_bytes`."""
        data = b""
        for chunk in self.chunks(blob):
            data += chunk
            if most_bytes is not None and len(data) > most_bytes:
                break
        return data

    def chunks(self, blob: str) -> Iterator[bytes]:
        if (row := self._find("SELECT form, data FROM blobs WHERE id = ?", blob)) is None:
            raise BlobError("its saved copy has been freed")
        form, data = row
        if form == PARTS:
            for part in _ids(data):
                yield from self.chunks(part)
            return
        try:
            yield zlib.decompress(data) if form == COMPRESSED else data
        except zlib.error as error:
            raise BlobError("its saved copy is damaged") from error

    @contextlib.contextmanager
    def in_one_go(self) -> Iterator[None]:
        """Much quicker for many blobs, and none is kept if one fails."""
        with self._using(), self._writable() as connection:
            connection.execute("BEGIN")
            yield

    def keep_only(self, groups: Iterable[Iterable[str]], most_bytes: int) -> None:
        """Keep the first group, and as many of the next as fit."""
        with self.in_one_go():
            connection, kept, size = self._writable(), set[str](), 0
            sizes = dict(connection.execute("SELECT id, length(data) FROM blobs"))
            parts = dict(connection.execute("SELECT id, data FROM blobs WHERE form = ?", (PARTS,)))
            for number, group in enumerate(groups):
                new = {part for blob in group for part in (blob, *_ids(parts.get(blob, b"")))} - kept
                size += sum(sizes.get(blob, 0) for blob in new)
                if size > most_bytes and number:
                    break
                kept |= new
            connection.executemany("DELETE FROM blobs WHERE id = ?", ((blob,) for blob in sizes.keys() - kept))
            self.size = sum(sizes.get(blob, 0) for blob in kept)
        for file in self.folder.glob("kept-*"):
            if file.name not in kept:
                file.unlink()

    def close(self) -> None:
        """The next use opens it again, with any snapshot that has been added to the folder."""
        with self._lock:
            for connection in filter(None, (self._own, *(self._shared or ()))):
                connection.close()
            self._own = self._shared = None

    def look_again(self) -> None:
        """Another process has added to it."""
        self._marks = None

    def _full(self) -> BlobError:
        return BlobError(f"this session's saved versions have reached {show_bytes(self.most_bytes)}")

    def _find(self, query: str, blob: str) -> Any:
        with self._using():
            if self._shared is None:
                files = self.folder.glob(SHARED)
                self._shared = [_connect(f"{file.as_uri()}?immutable=1") for file in files]
            own = [self._writable()] if self._own or self._file.exists() else []
            return next(filter(None, (each.execute(query, (blob,)).fetchone() for each in own + self._shared)), None)

    def _writable(self) -> sqlite3.Connection:
        if self._own is None:
            private_dir(self._file.parent)
            self._file.touch(0o600)
            connection = _connect(self._file.as_uri())
            connection.executescript(_SET_UP)
            self._own = connection
        return self._own

    @contextlib.contextmanager
    def _using(self) -> Iterator[None]:
        try:
            with self._lock:
                yield
        except (sqlite3.Error, OSError) as error:
            raise BlobError(f"{error}, in {self.folder}") from error


def file_id(file: BinaryIO, size: int, on_part: Callable[[bytes], object] = len) -> str:
    """`blob_id`, without holding all of the file. Of one that is growing, only the first `size` bytes count."""
    digest = hashlib.sha1(b"blob %d\0" % size, usedforsecurity=False)
    for start in range(0, size, PART_BYTES):
        part = file.read(min(PART_BYTES, size - start))
        digest.update(part)
        on_part(part)
    return digest.hexdigest()


def _ids(joined: bytes) -> list[str]:
    return [joined[start : start + ID_CHARACTERS].decode() for start in range(0, len(joined), ID_CHARACTERS)]


def _connect(uri: str) -> sqlite3.Connection:
    return sqlite3.connect(uri, uri=True, isolation_level=None, check_same_thread=False)
