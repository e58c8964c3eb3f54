"""The `search` tool: one way to whatever is outside the window."""

from __future__ import annotations

import contextlib
import json
import os
import stat
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from agent.text import encodable, one_line, plain
from agent.tool import Effects, Output, Scope, Tool, ToolError
from harness.context.memory import memory_path, read_memory
from harness.log.tokens import CALL_TOKENS, text_tokens
from harness.recall.library import Library
from harness.recall.passages import RESULTS_HEAD
from harness.recall.query import Query, excerpt
from tools.slips import respelled

if TYPE_CHECKING:
    from harness.recall.finder import Finder
    from harness.recall.index import Hit, Source
    from harness.session.session import Session

MOST_HITS = 6
RESULT_SHARE = 0.5  # of a result's budget, so that the read which follows has room too
LINES_AROUND = 10
MEMORY = "project memory"


class SearchArguments(Struct):
    query: str


class Search(Tool[SearchArguments]):
    name = "search"
    description = (
        "Find text that is outside the window: checkpointed history, stored outputs, memory and attachments. "
        "Give words or an exact string. For the repository, use grep."
    )
    small_description = "Find words in earlier history, stored outputs, memory and attachments."
    arguments = SearchArguments

    def __init__(self, session: Session) -> None:
        self._session, self._main = session, session.parent or session
        self._finder: Finder | None = None

    def mend(self, raw: dict[str, Any]) -> dict[str, Any]:
        return respelled(raw, query=("pattern", "q", "text"))

    def effects(self, arguments: SearchArguments) -> Effects:
        return Effects(one_line(arguments.query))

    async def run(self, arguments: SearchArguments, scope: Scope) -> Output:
        query = Query.of(encodable(arguments.query))
        if not query.text:
            raise ToolError("The query is empty.")
        sources = {source.name: source for source in self._sources(scope.hidden)}
        found = await self._main.feature(Search).finder().find(query, list(sources.values()))
        room = self._session.window.allowance(self._session.settings.budgets.result) * RESULT_SHARE - CALL_TOKENS
        shown: dict[str, str] = {}
        for hit in found.hits:
            if hit.source not in sources:  # a subagent's search has just added it
                continue
            part = excerpt(hit.passage, query)
            if (key := " ".join(part.best.split())) in shown:
                continue
            # No line is blank or unindented, which is how the index knows these results when it meets them again.
            lines = [f"  {line}" for line in plain(part.text).split("\n") if line.strip()]
            text = "\n".join([_heading(hit, sources[hit.source]), *lines])
            room -= text_tokens(text)
            if shown and (room < 0 or len(shown) == MOST_HITS):
                break
            shown[key] = text
            if not self._session.parent:
                self._session.feature(Library).use(hit.source)
        count = f"{len(shown)} hit{'s' * (len(shown) != 1)}"
        nothing = "Nothing matches. Try other words." if sources else "Nothing is outside the window yet."
        head = f"{RESULTS_HEAD}{found.method}: {count}]"
        return Output("\n".join([head, *(shown.values() or [nothing])]), summary=count)

    def finder(self) -> Finder:
        from harness.recall.finder import Finder  # SQLite is loaded on first use

        self._finder = self._finder or Finder(self._session)
        return self._finder

    def _sources(self, hidden: Callable[[Path], bool]) -> Iterator[Source]:
        from harness.recall.index import Source

        store, documents = self._session.store, self._main.feature(Library).documents
        files = [(each.handle, "attached", Path(each.path)) for each in documents if each.handle not in store.values]
        for name, about, file in files:
            with contextlib.suppress(OSError):
                status = file.stat()
                # A link that is new could lead where the user allowed no read.
                if stat.S_ISREG(status.st_mode) and os.path.realpath(file) == str(file) and not hidden(file):
                    yield Source(name, about, file, status.st_size, f"{status.st_size} {status.st_ctime_ns}")
        if read_memory(self._session.root):
            status = (file := memory_path(self._session.root)).stat()
            yield Source(encodable(str(file)), MEMORY, file, status.st_size, f"{status.st_size} {status.st_ctime_ns}")
        for value in list(store.values.values()):
            if value.kind != "binary":
                prose = value.kind == "text" and not value.origin.startswith(("bash ", "job ", "grep "))
                about = one_line(value.origin, 60)
                yield Source(value.pointer, about, store.file(value.pointer), value.size, prose=prose)


def _heading(hit: Hit, source: Source) -> str:
    passage = hit.passage
    if passage.column:
        place = f"offset={passage.line}, column={passage.column}"
    else:
        first = max(1, passage.line - LINES_AROUND)
        place = f"offset={first}, limit={passage.line - first + passage.text.count(chr(10)) + 1 + LINES_AROUND}"
    about = ", ".join(filter(None, (source.about, passage.label)))
    return f"read(path={json.dumps(source.name, ensure_ascii=False)}, {place}) · {about}"
