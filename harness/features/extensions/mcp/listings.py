"""What a server offers. The `mcp` package refuses a whole list for one odd entry, so such entries are mended first."""

import json
from collections.abc import Awaitable, Callable, Iterator
from typing import Any

from mcp_types.methods import validate_server_result

from agent.messages import Json

_ENTRIES = {
    "tools/list": "tools",
    "prompts/list": "prompts",
    "resources/list": "resources",
    "resources/templates/list": "resourceTemplates",
}
_NEEDED = ("name", "description", "uri", "uriTemplate")


async def every(list_page: Callable[..., Awaitable[Any]], field: str, pages: int) -> list[Any]:
    entries, cursor = [], None
    for _ in range(pages):
        page = await list_page(cursor=cursor)
        entries += getattr(page, field)
        if not (cursor := page.next_cursor):
            break
    return entries


def mending(warn: Callable[[str], None]) -> Callable[[Any, Any], Awaitable[Json]]:
    """A middleware for the client."""

    async def mend(message: Any, call_next: Any) -> Json:
        page: Json = await call_next(message)
        field = _ENTRIES.get(message.method)
        if field is None or not isinstance(page.get(field), list):
            return page

        def is_sound(entries: list[object]) -> bool:
            try:
                validate_server_result(message.method, message.context.protocol_version, page | {field: entries})
            except ValueError:
                return False
            return True

        if is_sound(page[field]):
            return page
        if not isinstance(page.get("nextCursor"), str):  # or every entry would be blamed for it
            page.pop("nextCursor", None)
        kept = []
        for entry in page[field]:
            if sound := next((form for form in _forms(entry) if is_sound([form])), None):
                kept.append(sound)
            else:
                warn(f"one of its {field} is malformed, and left out: {json.dumps(entry, ensure_ascii=False)}")
        return page | {field: kept}

    return mend


def _forms(entry: object) -> Iterator[Json]:
    """Each keeps less. The server checks its own arguments, so a schema has only to reach the model."""
    if isinstance(entry, dict):
        yield entry
        plain = {name: entry[name] for name in _NEEDED if isinstance(entry.get(name), str)}
        schema = entry.get("inputSchema") or {}
        if isinstance(schema, dict):
            yield plain | {"inputSchema": schema | {"type": "object"}}
        yield plain | {"inputSchema": {"type": "object", "description": json.dumps(schema, ensure_ascii=False)}}
