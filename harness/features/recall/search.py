"""The `search` tool: one way to whatever is outside the window."""

from __future__ import annotations

import contextlib
import functools
import json
import stat
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from agent.figures import counted
from agent.serialize import encodable
from agent.text import one_line, plain
from agent.tool import Effects, Output, Scope, Tool, ToolError
from harness.errors import UserError
from harness.events import Show
from harness.features.recall.library import Library
from harness.features.recall.passages import RESULTS_HEAD
from harness.features.recall.query import Query
from harness.log.tokens import CALL_TOKENS, text_tokens
from harness.paths import real
from harness.session.commands import Command
from harness.session.session import Session
from tools.argument_aliases import with_aliases
from tools.stamps import stamp_of
from tools.threads import perform

if TYPE_CHECKING:
    from harness.features.recall.finder import Finder
    from harness.features.recall.index import Hit, Searchable

MOST_HITS = 6
RESULT_SHARE = 0.5  # of a result's budget, so that the read which follows has room too
LINES_AROUND = 10
COMMAND_TOOLS = ("bash", "job", "grep")  # their output is searched by its words only


class Corpus:
    """All that can be searched. A session and its subagents share one."""

    def __init__(self, session: Session, library: Library) -> None:
        self._session, self._library = session, library

    @functools.cached_property
    def finder(self) -> Finder:
        from harness.features.recall.finder import Finder  # SQLite is loaded on first use

        return Finder(self._session)

    def sources(self, hidden: Callable[[Path], bool]) -> Iterator[Searchable]:
        from harness.features.recall.index import Searchable

        store, memory = self._session.store, self._session.project.memory_file
        attached = {each.handle: Path(each.path) for each in self._library.documents}
        # A link that is new could lead where the user allowed no read.
        files = [
            (name, "attached", file)
            for name, file in attached.items()
            if name not in store.values and real(file) == file and not hidden(file)
        ]
        for name, about, file in [*files, (encodable(str(memory)), "project memory", memory)]:
            with contextlib.suppress(OSError):
                if stat.S_ISREG((status := file.stat()).st_mode) and status.st_size:
                    stamp = stamp_of(status).hex()
                    yield Searchable(name, about, file, status.st_size, stamp, attached=name in attached)
        for name, value in list(store.values.items()):
            if value.kind != "binary":
                about, prose = one_line(value.origin, 60), value.kind == "text" and value.tool not in COMMAND_TOOLS
                yield Searchable(name, about, store.file(name), value.size, prose=prose, attached=name in attached)


class SearchArguments(Struct):
    query: str


class Search(Tool[SearchArguments]):
    name = "search"
    description = (
        "Find words or a string in earlier history, stored outputs, memory and attachments. For the repository, "
        "use grep."
    )
    small_description = "Find words in earlier history, stored outputs, memory and attachments."
    arguments = SearchArguments

    def __init__(self, session: Session, corpus: Corpus, on_hit: Callable[[str], None] = lambda name: None) -> None:
        self._session, self._corpus, self._on_hit = session, corpus, on_hit

    def mend(self, raw: dict[str, Any]) -> dict[str, Any]:
        return with_aliases(raw, query=("pattern", "q", "text"))

    def effects(self, arguments: SearchArguments) -> Effects:
        return Effects(one_line(arguments.query))

    async def run(self, arguments: SearchArguments, scope: Scope) -> Output:
        query = Query.of(encodable(arguments.query))
        if not query.text:
            raise ToolError("The query is empty.")
        sources = {source.name: source for source in self._corpus.sources(scope.hidden)}
        found = await self._corpus.finder.find(query, list(sources.values()))
        room = self._session.window.allowance(self._session.settings.budgets.result) * RESULT_SHARE - CALL_TOKENS
        shown: dict[str, str] = {}
        for hit in found.hits:
            if hit.source not in sources:  # a subagent's search has just added it
                continue
            part = await self._corpus.finder.excerpt(hit.passage, query, found.vector)
            if (key := " ".join(part.best.split())) in shown:
                continue
            # No line is blank or unindented, which is how the index knows these results when it meets them again.
            lines = [f"  {line}" for line in plain(part.text).split("\n") if line.strip()]
            text = "\n".join([_heading(hit, sources[hit.source]), *lines])
            room -= text_tokens(text)
            if shown and (room < 0 or len(shown) == MOST_HITS):
                break
            shown[key] = text
            self._on_hit(hit.source)
        count = counted(len(shown), "hit")
        nothing = "Nothing matches. Try other words." if sources else "Nothing is outside the window yet."
        head = f"{RESULTS_HEAD}{found.method}: {count}]"
        return Output("\n".join([head, *(shown.values() or [nothing])]), summary=count)


def _heading(hit: Hit, source: Searchable) -> str:
    passage = hit.passage
    if passage.column:
        place = f"offset={passage.line}, column={passage.column}"
    else:
        first = max(1, passage.line - LINES_AROUND)
        place = f"offset={first}, limit={passage.line - first + passage.text.count(chr(10)) + 1 + LINES_AROUND}"
    about = ", ".join(filter(None, (source.about, passage.label)))
    return f"read(path={json.dumps(source.name, ensure_ascii=False)}, {place}) · {about}"


def install_commands(session: Session, tool: Search) -> None:
    async def search(query: str) -> None:
        if not query or not session.history.pin:
            raise UserError("Use /search QUERY once the session has begun.")
        session.emit(Show(str((await tool.run(SearchArguments(query), Scope())).body), "Search"))

    async def semantic(argument: str) -> None:
        from harness.features.recall import embeddings

        if not embeddings.is_installed():
            raise UserError("Search by meaning needs the extra: install plimsoll-agent[semantic].")
        if not embeddings.is_ready():
            reason = "24 MB, from Hugging Face. It runs on this machine."
            if not await session.events.confirm(f"Download {embeddings.MODEL}?", "Download", reason):
                return
            await perform(embeddings.download)
        session.emit(Show("Search now matches by meaning too."))

    session.commands.add(Command("search", "Search what is outside the window", search, usage="QUERY"))
    session.commands.add(Command("semantic", "Download the model for search by meaning", semantic))
