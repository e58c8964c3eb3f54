"""What `/` and `@` offer."""

import asyncio
import bisect
import itertools
import os
import re
from collections.abc import Callable, Iterator

from agent.text import one_line
from harness.session.interface import SessionHandle
from tui.prompt.box import Completion

MATCHES = 30  # nobody scrolls further; they type another letter
COMMAND = re.compile(r"/([\w:?-]*)")
MENTION = re.compile(r'(?<!\S)@(?:"([^"\n]*)|([^\s"]*))\Z')


class FileIndex:
    """Paths, shortest first, so that the first matches of each kind are the best and a search can stop there."""

    def __init__(self, paths: list[str]) -> None:
        from rapidfuzz import distance, process  # here, since the index is built off the event loop

        self._extract, self._common_letters = process.extract, distance.LCSseq.similarity
        self.paths = sorted(sorted(paths), key=len)
        self._lowered = [path if path.islower() else path.lower() for path in self.paths]  # most need no copy
        self._whole = _Lines(self._lowered)
        self._names = _Lines([path.rpartition("/")[2] for path in self._lowered])

    def find(self, query: str) -> list[str]:
        found: dict[int, None] = {}
        for number in self._candidates(query.lower().removeprefix("./")):
            found[number] = None
            if len(found) == MATCHES:
                break
        return [self.paths[number] for number in found]

    def _candidates(self, query: str) -> Iterator[int]:
        if not query:
            yield from range(len(self.paths))
            return
        yield from self._names.holding(f"\n{query}")
        yield from self._names.holding(query)
        yield from self._whole.holding(query)
        # A path has the letters in order exactly when their longest common subsequence is the whole query.
        scattered = self._extract(
            query, self._lowered, scorer=self._common_letters, score_cutoff=len(query), limit=MATCHES * 10
        )
        in_name = sorted(scattered, key=lambda hit: -self._common_letters(query, hit[0].rpartition("/")[2]))
        yield from (number for _, _, number in in_name)


class _Lines:
    """Many strings as one, which `str.find` searches far quicker than any loop."""

    def __init__(self, lines: list[str]) -> None:
        self._text = "\n" + "\n".join(lines)
        self._starts = list(itertools.accumulate((len(line) + 1 for line in lines), initial=0))

    def holding(self, needle: str) -> Iterator[int]:
        at = 0
        while (at := self._text.find(needle, at)) >= 0:
            number = bisect.bisect(self._starts, at) - 1
            yield number
            at = self._starts[number + 1]


class Completer:
    def __init__(self, session: SessionHandle, on_ready: Callable[[], None]) -> None:
        self._session, self._on_ready = session, on_ready
        self._index: FileIndex | None = None
        self._listing: bytes | None = None
        self._following: asyncio.Task[None] | None = None

    def __call__(self, before_cursor: str) -> list[Completion]:
        if not (mention := MENTION.search(before_cursor, max(0, len(before_cursor) - 500))):
            if self._following:
                self._following.cancel()
                self._following = None
            return self._commands(command[1].lower()) if (command := COMMAND.fullmatch(before_cursor)) else []
        query = mention[1] or mention[2] or ""
        self._following = self._following or self._session.spawn(self._follow())
        paths = self._index.find(query) if self._index else []
        return [
            Completion(mention.start(), f'@"{path}"' if " " in path else f"@{path}", path, runs=path == query)
            for path in paths
        ]

    def _commands(self, query: str) -> list[Completion]:
        scattered = re.compile(".*?".join(map(re.escape, query)))
        ranked = []
        for command in self._session.commands:
            names = (command.name, *command.aliases)
            ranks = [(name != query, not name.startswith(query), query not in name, name != command.name, name)
                     for name in names if scattered.search(name)]  # fmt: skip
            if ranks:
                name = min(ranks)[-1]
                runs = name == query or not command.usage or command.usage.startswith("[")
                label = one_line(f"/{name} {command.usage}")
                ranked.append((min(ranks), Completion(0, f"/{name}", label, one_line(command.help, 200), runs)))
        return [completion for _, completion in sorted(ranked)]

    async def _follow(self) -> None:
        """For as long as a mention is being typed."""
        async for listing in self._session.follow_files():
            if listing != self._listing:
                self._index, self._listing = await asyncio.to_thread(_index_of, listing), listing
                self._on_ready()


def _index_of(listing: bytes) -> FileIndex:
    return FileIndex([path for path in os.fsdecode(listing).split("\0") if path and path.isprintable()])
