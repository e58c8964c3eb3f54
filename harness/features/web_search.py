"""`search(web=true)`: a request of its own to the fast tier, so that the session's prefix never changes."""

import time
from typing import Annotated, Any

from msgspec import Meta, Struct

from agent.figures import counted, show_dollars
from agent.messages import Text, user_text
from agent.model import SEARCH_DOLLARS, Effort
from agent.provider import ProviderError, Reply, Request
from agent.providers.web_search import offers_web_search
from agent.text import one_line
from agent.tool import Effects, Output, Page, Scope, Tool, ToolError
from harness.errors import UserError
from harness.requests.endpoints import tier_refs
from harness.session.session import Session

WEB = "web-search"  # in permission rules it stands where a host would: fetch(web-search)
ANSWER_TOKENS = 4_000  # a page of findings, and some thinking before it
SOURCES_LISTED = 10
BRIEF = (
    "Today is {date}. Search the web for the query below, for a programmer. Answer in under 300 words, only from what "
    "you find, with exact versions, names and error texts, and the URL after each fact. Say so if you find nothing."
    "\n\nQuery: {query}"
)


class WebSearchArguments(Struct):
    query: str
    web: Annotated[bool, Meta(description="Search the web instead")] = False


class SearchWithWeb(Tool[WebSearchArguments]):
    """Stands in for the `search` tool, and passes it every call that is not for the web."""

    name = "search"
    arguments = WebSearchArguments

    def __init__(self, session: Session, local: Tool[Any]) -> None:
        self._session, self._local = session, local
        self.description, self.small_description = local.description, local.small_description

    def mend(self, raw: dict[str, Any]) -> dict[str, Any]:
        return self._local.mend(raw)

    def effects(self, arguments: WebSearchArguments) -> Effects:
        if not arguments.web:
            return self._local.effects(arguments)
        endpoint = self._session.window.pin.model.endpoint
        terms = f"Queries go to {endpoint} and its search partners, for {show_dollars(SEARCH_DOLLARS)} each and tokens."
        return Effects(f"the web for {one_line(arguments.query)}", host=WEB, standing=terms)

    async def run(self, arguments: WebSearchArguments, scope: Scope) -> Output | Page:
        if not arguments.web:
            return await self._local.run(arguments, scope)
        if not arguments.query.strip():
            raise ToolError("The query is empty.")
        try:
            return _findings(await ask_the_web(self._session, arguments.query))
        except (ProviderError, UserError) as error:
            raise ToolError(f"The search failed. {error}") from None


async def ask_the_web(session: Session, query: str) -> Reply:
    pinned = session.window.pin.model
    model = (await session.connections.open(tier_refs(session.settings, pinned.ref)["fast"])).model
    model = model if offers_web_search(model) else (await session.connections.open(pinned.ref)).model
    if not offers_web_search(model):
        raise ToolError("This endpoint has no web search. Read a URL that you know instead.")
    brief = BRIEF.format(date=time.strftime("%Y-%m-%d", time.localtime(session.clock())), query=query)
    effort: Effort | None = "low" if "low" in model.efforts else None
    request = Request(model, (), (), [user_text(brief)], ANSWER_TOKENS, effort, "search")
    return await session.sender.complete(request, lambda delta: None)


def _findings(reply: Reply) -> Output:
    if not reply.sources:  # whatever the model said then is from memory, and would pass for a finding
        why = f" ({reply.detail})" if reply.detail else ""
        raise ToolError(f"The search gave no pages{why}. Try other words, or read a URL that you know.")
    answer = "".join(block.text for block in reply.message.blocks if isinstance(block, Text)).strip()
    sources = [f"- {url} {title}".rstrip() for url, title in reply.sources[:SOURCES_LISTED]]
    head = "A small model's summary of web pages. Read a source before you rely on a detail."
    summary = counted(len(sources), "source")
    return Output("\n".join([answer, "Sources:", *sources]).strip(), head=head, summary=summary)


def install(session: Session, local: Tool[Any]) -> None:
    session.add_tool(with_web := SearchWithWeb(session, local))
    session.seams.before_pin.append(lambda model: session.add_tool(with_web if offers_web_search(model) else local))
