"""The search index: SQLite FTS5 in a private file, which can be deleted and is rebuilt. All of it blocks."""

import contextlib
import os
import re
import sqlite3
import threading
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

from agent.serialize import encodable
from agent.text import settled
from harness.features.recall.passages import Passage, passages
from harness.features.recall.query import Query
from harness.paths import private_dir, private_opener
from tools.encoding import decode_text
from tools.threads import stop_if_cancelled
from tools.workspace import content_hash

T = TypeVar("T")

SOURCE_BYTES = 8_000_000  # a few thousand pages; anything larger is a log, which ripgrep gets through sooner
BYTES_A_SEARCH = 12_000_000  # about two seconds of indexing; ripgrep covers the rest until a later search
CANDIDATES = 40
VERSION = 1
SCHEMA = f"""
BEGIN;
CREATE TABLE sources (name TEXT PRIMARY KEY, stamp TEXT);
CREATE TABLE passages (
    id INTEGER PRIMARY KEY AUTOINCREMENT, source TEXT, key TEXT UNIQUE, line INT, col INT, text TEXT, label TEXT
);
CREATE INDEX by_source ON passages (source);
CREATE TABLE vectors (id INTEGER PRIMARY KEY, vector BLOB);
CREATE VIRTUAL TABLE words USING fts5 (text, content=passages, content_rowid=id, tokenize='porter unicode61');
CREATE VIRTUAL TABLE grams USING fts5 (text, content=passages, content_rowid=id, tokenize=trigram, detail=none);
PRAGMA user_version = {VERSION};
COMMIT;
"""


class Searchable(NamedTuple):
    name: str  # what `read` takes
    about: str
    file: Path
    size: int
    stamp: str = ""  # empty for a stored value, which never changes
    prose: bool = True  # worth a search by meaning, unlike the output of a command
    attached: bool = False


class Hit(NamedTuple):
    source: str
    passage: Passage


class Index:
    def __init__(self, file: Path) -> None:
        self._file, self._lock = file, threading.Lock()

    def use(self, work: Callable[[sqlite3.Connection], T]) -> T:
        with self._lock:
            try:
                with self._connected() as db:
                    return work(db)
            except sqlite3.DatabaseError:
                for path in (self._file, self._file.with_name(f"{self._file.name}-journal")):
                    path.unlink(missing_ok=True)
            with self._connected() as db:
                return work(db)

    @contextlib.contextmanager
    def _connected(self) -> Iterator[sqlite3.Connection]:
        private_dir(self._file.parent)
        os.close(private_opener(str(self._file), os.O_CREAT | os.O_RDWR))
        with contextlib.closing(sqlite3.connect(self._file)) as db:
            db.execute("PRAGMA synchronous = OFF")
            if db.execute("PRAGMA user_version").fetchone()[0] != VERSION:
                db.executescript(SCHEMA)  # it fails on another version's tables, and the file is made anew
            yield db


def update(db: sqlite3.Connection, sources: Sequence[Searchable]) -> list[Searchable]:
    """Index what is new. Returns the sources that are too large, or for which there was no time."""
    known = dict(db.execute("SELECT name, stamp FROM sources"))
    current = {source.name: source.stamp for source in sources}
    for name in [name for name, stamp in known.items() if current.get(name) != stamp]:
        with db:
            _remove(db, name)
        del known[name]
    room, left = BYTES_A_SEARCH, []
    for source in sorted((source for source in sources if source.name not in known), key=lambda each: not each.prose):
        stop_if_cancelled()
        if source.size > min(room, SOURCE_BYTES):
            left.append(source)
            continue
        room -= source.size
        with contextlib.suppress(OSError), db:
            _add(db, source)
    return left


def exact(db: sqlite3.Connection, text: str) -> list[int]:
    """The passages that hold the text, in any letter case and spacing, oldest first."""
    parts = text.split()
    grams = {part[at : at + 3] for part in parts for at in range(len(part) - 2)}
    if grams:
        sql = "SELECT rowid, text FROM grams WHERE grams MATCH ? ORDER BY rowid"
        rows = db.execute(sql, (" ".join(map(_literal, grams)),))
    else:
        rows = db.execute("SELECT id, text FROM passages")
    pattern, found = re.compile(r"\s+".join(map(re.escape, parts)), re.IGNORECASE), []
    for number, passage in rows:
        if pattern.search(passage):
            found.append(number)
            if len(found) == CANDIDATES:
                break
    return found


def ranked(db: sqlite3.Connection, query: Query) -> list[int]:
    if not query.words:
        return []
    sql = "SELECT rowid FROM words WHERE words MATCH ? ORDER BY rank LIMIT ?"
    return [number for (number,) in db.execute(sql, (" OR ".join(map(_literal, query.words)), CANDIDATES))]


def hits(db: sqlite3.Connection, numbers: Sequence[int]) -> list[Hit]:
    sql = "SELECT source, line, col, text, label FROM passages WHERE id = ?"
    return [Hit(row[0], Passage(*row[1:])) for number in numbers for row in db.execute(sql, (number,))]


def _add(db: sqlite3.Connection, source: Searchable) -> None:
    text = decode_text(source.file.read_bytes())
    if not source.stamp and ("\x1b" in text or "\r" in text):  # line by line, as `read` shows it
        text = "\n".join(map(settled, text.split("\n")))
    # Stored values share their passages. A file keeps its own, since they go when it changes.
    scope = source.name if source.stamp else ""
    rows = (
        (source.name, content_hash(f"{scope}\0{passage.text}".encode()), *passage)
        for passage in passages(encodable(text).replace("\0", " "))
    )
    db.execute("INSERT INTO sources VALUES (?, ?)", (source.name, source.stamp))
    db.executemany("INSERT OR IGNORE INTO passages VALUES (NULL, ?, ?, ?, ?, ?, ?)", rows)
    for table in ("words", "grams"):
        db.execute(f"INSERT INTO {table} (rowid, text) SELECT id, text FROM passages WHERE source = ?", (source.name,))


def _remove(db: sqlite3.Connection, name: str) -> None:
    own = "FROM passages WHERE source = ?"
    for table in ("words", "grams"):
        db.execute(f"INSERT INTO {table} ({table}, rowid, text) SELECT 'delete', id, text {own}", (name,))
    db.execute(f"DELETE FROM vectors WHERE id IN (SELECT id {own})", (name,))
    db.execute(f"DELETE {own}", (name,))
    db.execute("DELETE FROM sources WHERE name = ?", (name,))


def _literal(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'
