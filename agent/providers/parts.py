"""The optional parts of a request. An endpoint that refuses one is asked again without it."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from msgspec.structs import replace

from agent.model import CacheRules, Model, Part


class OptionalPart(NamedTuple):
    title: str
    named_by: str  # a pattern for the refusals that name it
    loss: str = ""  # what going without it costs the user
    # Money or quality is at stake. So only the model that refused it goes without, and each session says so.
    dear: bool = False


def _as_unknown(field: str) -> str:
    """Matches a refusal of the field itself, and not one of its value."""
    unknown = r"(?:unknown|unrecogni[sz]ed|unsupported|unexpected)[ _](?:request )?(?:param|argument|field|name|capab)"
    before = rf"{unknown}|not support param|extra_forbidden|not permitted, field"
    after = r"extra inputs|is (?:not supported|not enabled|unsupported)"
    return rf"(?:{before}).{{0,80}}?(?:{field})|(?:{field})\W{{1,4}}(?:{after})"


# Where one refusal names several parts, the first here goes first, so the narrow stand before the wide.
PARTS: dict[Part, OptionalPart] = {
    "diagnostics": OptionalPart(
        "cache diagnostics", r"diagnostics|comparison_response_id", "The provider will not say why a cache read missed."
    ),
    "eager_streaming": OptionalPart(
        "eager streaming", r"eager_input_streaming", "A long write shows nothing until it is complete."
    ),
    "thinking_summaries": OptionalPart(
        "reasoning summaries",
        r"reasoning\W{1,4}summar|thinking\W{1,4}(?:adaptive\W{1,4})?display",
        "The model thinks as before, but you will not see its thinking.",
    ),
    "encrypted_reasoning": OptionalPart(
        "encrypted reasoning",
        r"reasoning\.encrypted_content|encrypted content is not supported|" + _as_unknown("include"),
        "The model may have to think again at each step.",
    ),
    "item_ids": OptionalPart(
        "the ids of earlier output",
        r"Item with id .{1,99} not found|input\W{1,2}\d+\W{1,2}(?:id|status)\b",
        "The newest models may then set aside their earlier reasoning.",
    ),
    "cache_key": OptionalPart("a cache key", r"prompt_cache_key", "Cache reads may miss more often."),
    "long_lifetime": OptionalPart(
        "the one-hour cache", r"\bttl\b", "The cache lasts five minutes, so long pauses cost more."
    ),
    "breakpoints": OptionalPart(
        "cache breakpoints", r"prompt_cache_breakpoint", "Sessions and subagents may not share their cached prefix."
    ),
    "cache_options": OptionalPart(
        "cache options", r"prompt_cache_options", "The cache is not kept warm, so long pauses cost more."
    ),
    "markers": OptionalPart(
        "cache markers",
        r"cache_control|not allow prompt caching",
        "Each step may pay the full input price, which is ten or more times that of a cache read.",
        dear=True,
    ),
    "effort_changes": OptionalPart(
        "an appended change of effort",
        r"configuration_update|mid-conversation-output-config|messages\W{1,2}\d+\W{1,2}output_config|per-turn effort"
        r"""|invalid beta flag|role\W{1,3}system|messages\W{1,2}\d+\W{1,2}role""",
        "A change of effort sends the whole prompt again, uncached.",
        dear=True,
    ),
    "effort": OptionalPart(
        "an effort",
        _as_unknown(r"reasoning[_.]?effort|output_config(?:\.effort)?")
        + r"|not support (?:thinking|the effort parameter)",
        "The model thinks as much as its server decides, whatever effort you choose.",
        dear=True,
    ),
    "verbosity": OptionalPart(
        "low verbosity", r"verbosity|" + _as_unknown(r"(?<![\w.])text(?![\w.])"), "Answers may be longer."
    ),
    "stream_usage": OptionalPart(
        "a request for usage", r"stream_options|include_usage", "Sizes and dollars may be estimates."
    ),
    "max_tokens": OptionalPart("the older name of the output limit", _as_unknown(r"max_tokens")),
    "output_limit": OptionalPart(
        "an output limit",
        # One that is too high goes too: few servers list their own, and each then applies it.
        _as_unknown(r"max_output_tokens") + r"|max_\w*tokens\W{1,4}(?:is too large|must be (?:less|at most|<)|is \[)",
        "One long reply can pass the cost cap.",
        dear=True,
    ),
    "search_limit": OptionalPart(
        "a limit on searches", r"max_tool_calls", "One query may take more searches, each with its fee."
    ),
    "bare_tools": OptionalPart("tools outside a namespace", r"(?:tools?|functions?)\b.{0,60}\bin a .?namespace"),
    "user_after_results": OptionalPart(
        "a user message straight after tool results",
        r"role\W{1,3}user\W{1,3}after role\W{1,3}tool|roles must alternate",
        "A few words from the assistant are put between them.",
    ),
}


def named_in(refusal: str) -> tuple[Part, ...]:
    return tuple(name for name, part in PARTS.items() if re.search(part.named_by, refusal, re.IGNORECASE))


def lacking(model: Model, parts: Iterable[Part]) -> Model:
    """The model without these parts too, and with the cache rules that then hold."""
    without, cache = tuple(sorted({*model.without, *parts})), model.cache
    if "long_lifetime" in without:
        cache = replace(cache, long_lifetime_s=None)
    if "cache_options" in without and cache.style == "breakpoints":
        cache = replace(cache, can_refresh=False)
    if "markers" in without and cache.style == "markers":
        cache = CacheRules(minimum=cache.minimum)
    return replace(model, without=without, cache=cache)
