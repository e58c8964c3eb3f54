"""One search: exact, ranked and semantic results, fused. A session and its subagents share one finder."""

import asyncio
import itertools
import sqlite3
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from harness.errors import UserError
from harness.events import Show
from harness.features.recall import embeddings, index
from harness.features.recall.index import Hit, Index, Searchable
from harness.features.recall.passages import Passage
from harness.features.recall.query import Excerpt, Query, excerpt, parts_of
from harness.features.recall.scan import scan
from harness.session.session import Session
from tools.threads import perform

FUSION = 60  # the usual constant of reciprocal rank fusion
EMBEDDED_AT_ONCE = 48  # passages; a second or so, after which the rest are done beside the turn
EMBEDDED_BYTES = 8_000_000  # some minutes of one core, for attachments first
SCAN_S = 20  # enough for the largest stored value on a slow disk


class Found(NamedTuple):
    hits: list[Hit]
    method: str
    vector: bytes = b""  # the query's, when the search was semantic too


class Finder:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._index = Index(session.folder / "search.db")
        self._embedding: asyncio.Task[None] | None = None
        self._offered = False

    async def find(self, query: Query, sources: Sequence[Searchable]) -> Found:
        if not sources:
            return Found([], "lexical")
        unindexed = await perform(lambda: self._index.use(lambda db: index.update(db, sources)))
        vector, method = await self._query_vector(query, sources)

        def search(db: sqlite3.Connection) -> list[Hit]:
            index.update(db, [source for source in sources if source not in skipped])  # in case it was just rebuilt
            whole = index.exact(db, query.text)
            rankings = [index.ranked(db, query), *(index.exact(db, name) for name in query.identifiers)]
            rankings += [embeddings.nearest(db, vector)] if vector else []
            return index.hits(db, fused(whole, rankings))

        skipped = set(unindexed)
        hits = await perform(lambda: self._index.use(search))
        try:
            scanned = await asyncio.wait_for(scan(unindexed, query), SCAN_S)
        except TimeoutError:
            scanned, method = [], f"{method}; no time for {', '.join(source.name for source in unindexed[:5])}"
        return Found(_interleaved(hits, scanned, query), method, vector)

    async def excerpt(self, passage: Passage, query: Query, vector: bytes) -> Excerpt:
        """The part that holds the query's words or, failing that, the part nearest to its meaning."""
        if not vector or query.is_in(passage.text) or len(parts := parts_of(passage)) < 2:
            return excerpt(passage, query)
        vectors = await perform(lambda: embeddings.embed(parts))
        return Excerpt(parts[embeddings.ranked(vectors, vector)[0][0]], passage.text)

    async def _query_vector(self, query: Query, sources: Sequence[Searchable]) -> tuple[bytes, str]:
        if not embeddings.is_ready():
            if not self._offered and self._session.events.interactive and embeddings.is_installed():
                self._session.emit(Show("Search matches words only. To search by meaning too, run /semantic."))
            self._offered = True
            return b"", "lexical"
        prose = sorted((source for source in sources if source.prose), key=lambda each: not each.attached)
        sizes = itertools.accumulate(min(source.size, EMBEDDED_BYTES) for source in prose)
        names = [source.name for source, size in zip(prose, sizes, strict=True) if size <= EMBEDDED_BYTES]
        try:
            vector = (await perform(lambda: embeddings.embed([query.text])))[0]
        except UserError as error:
            self._session.emit(Show(str(error), level="warning"))
            return b"", "lexical"
        behind = self._embedding is not None and not self._embedding.done()
        if not behind and (behind := await self._embed_some(names)):
            self._embedding = self._session.spawn(self._embed_rest(names))
        partly = behind or len(names) < len(prose)
        return vector, "lexical, and semantic for a part" if partly else "lexical and semantic"

    async def _embed_some(self, names: list[str]) -> bool:
        """Returns whether there are more."""

        def work() -> bool:
            waiting = self._index.use(lambda db: embeddings.unembedded(db, names, EMBEDDED_AT_ONCE + 1))
            vectors = embeddings.embed([text for _, text in waiting[:EMBEDDED_AT_ONCE]])
            self._index.use(lambda db: embeddings.keep_vectors(db, waiting[:EMBEDDED_AT_ONCE], vectors))
            return len(waiting) > EMBEDDED_AT_ONCE

        return await perform(work)

    async def _embed_rest(self, names: list[str]) -> None:
        while await self._embed_some(names):
            pass


def fused(whole: list[int], rankings: list[list[int]]) -> list[int]:
    """Passages with the very text come first. Within that, agreement among the rankings decides."""
    scores = defaultdict[int, float](float, dict.fromkeys(whole, 1.0))
    for ranking in (whole, *rankings):
        for place, number in enumerate(ranking):
            scores[number] += 1 / (FUSION + place)
    return sorted(scores, key=lambda number: -scores[number])


def _interleaved(indexed: list[Hit], scanned: list[Hit], query: Query) -> list[Hit]:
    if not scanned:
        return indexed
    placed = [*enumerate(indexed), *enumerate(scanned)]
    text = query.text.lower()
    return [hit for _, hit in sorted(placed, key=lambda pair: (text not in pair[1].passage.text.lower(), pair[0]))]
