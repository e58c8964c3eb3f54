"""What a server still holds of a conversation, and whether a step may send only what has come since. No I/O."""

from typing import NamedTuple

from agent.messages import Json, Thinking, ToolCall, ToolResult
from agent.provider import Reply, Request
from agent.providers.messages import betas

_HISTORY = {"messages": "messages", "responses": "input"}  # the field of the body that holds it
_MARKERS = ("cache_control", "prompt_cache_breakpoint")
_MAY_DIFFER = ("max_tokens", "max_output_tokens", "diagnostics", "prompt_cache_options")  # from one step to the next
_LOOK_BACK = 20  # blocks; this far back from a marker, both vendors find the entry that the step before wrote
# An increment cannot mark what the server holds, so it does not renew the cache entry that the next fold will read.
# A whole request does. One goes out at this share of the cache's lifetime, which leaves the rest for a pause.
_RENEW_AT = 0.25


class Held(NamedTuple):
    """A request and its reply, which the server can continue from."""

    request: Request
    body: Json  # all of it, whatever part was sent
    reply: Reply
    whole: Request  # the latest that was sent whole


def can_be_continued(request: Request, reply: Reply) -> bool:
    """Neither vendor keeps a reply that was cut off, refused or written by a fallback model."""
    blocks = reply.message.blocks
    if not blocks or type(blocks[-1]) is Thinking:  # the next request would leave that out
        return False
    return reply.stop == "end" and bool(reply.response_id) and reply.served.startswith(request.model.id)


def increment(held: Held, request: Request, body: Json) -> list[Json] | None:
    """The end of `body`'s history. None unless the server holds just what comes before, and no cache is lost."""
    field, sent = _HISTORY[request.model.dialect], len(held.request.messages)
    since = request.messages[sent : sent + 2]
    if len(since) < 2 or since[0].blocks != held.reply.message.blocks or since[1].role != "user":
        return None
    if _settings(request, body) != _settings(held.request, held.body) or not _keeps_cache(held, request):
        return None
    before, now = held.body[field], body[field]
    if len(now) <= len(before) or not all(map(_same, before, now)):
        return None
    after_reply = next((at for at in range(len(before), len(now)) if not _is_output(now[at])), len(now))
    return now[after_reply:] if len(before) < after_reply < len(now) else None


def _keeps_cache(held: Held, request: Request) -> bool:
    """Only the marker at the end of the request is sure to be in the increment."""
    model, plan, sent = request.model, request.cache, len(held.request.messages)
    blocks = [block for message in request.messages[sent:] for block in message.blocks]
    positions = 2 + sum(type(block) not in (ToolCall, ToolResult) for block in blocks)  # a run of either counts as one
    if plan.long != held.request.cache.long or positions >= _LOOK_BACK:
        return False
    earlier = set(plan.marks) - {sent - 1, len(request.messages) - 1}
    if not (earlier and model.takes("breakpoints")):
        return True
    lifetime_s = (model.cache.long_lifetime_s if plan.long else None) or model.cache.lifetime_s or float("inf")
    return earlier <= set(held.whole.cache.marks) and plan.made_at < held.whole.cache.made_at + lifetime_s * _RENEW_AT


def _settings(request: Request, body: Json) -> Json:
    history = _HISTORY[request.model.dialect]
    settings = {name: value for name, value in body.items() if name not in (history, *_MAY_DIFFER)}
    return settings | {"system": [_unmarked(section) for section in body.get("system", ())], "betas": betas(request)}


def _is_output(item: Json) -> bool:
    return item.get("role") == "assistant" or item.get("type") in ("reasoning", "function_call")


def _same(one: Json, other: Json) -> bool:
    """Markers move from step to step, and change no meaning."""
    return one == other or _unmarked(one) == _unmarked(other)


def _unmarked(item: Json) -> Json:
    parts = {name: [*map(_unmarked, item[name])] for name in ("content", "output") if type(item.get(name)) is list}
    return {name: value for name, value in item.items() if name not in _MARKERS} | parts
