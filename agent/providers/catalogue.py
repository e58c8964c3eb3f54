"""Claude and GPT models: what genai-prices lists, completed by a table of what it lacks."""

import re

from agent.model import CacheRules, Dialect, Effort, Model
from agent.providers.prices import Listing

_CLAUDE = re.compile(r"claude-(?:([a-z]+)-)?(\d+)(?:-(\d{1,2})(?!\d))?")
_GPT = re.compile(r"gpt-(\d+)(?:\.(\d+))?|o\d")
_BEDROCK = re.compile(r"^(?:[\w-]+\.)?(?:anthropic|openai)\.|-v\d+(?::\d+)?$")
_VERSION_FIRST = re.compile(r"^claude-([4-9](?:-\d)?)-([a-z]+)")  # OpenRouter's dated names, such as claude-4.6-sonnet
_EFFORTS: tuple[Effort, ...] = ("low", "medium", "high", "xhigh", "max")
_UNLISTED_WINDOW = 200_000  # no current model of either vendor has less

# The smallest prompt that is cached, for each Claude from the first version on which it holds.
_CACHE_MINIMUMS = {
    "opus": (((5, 0), 512), ((4, 8), 1024), ((4, 7), 2048), ((4, 5), 4096), ((0, 0), 1024)),
    "sonnet": (((5, 5), 512), ((0, 0), 1024)),
    "haiku": (((5, 5), 512), ((0, 0), 4096)),
}


def vendor_id(model_id: str) -> str | None:
    """The vendor's own id for a model that a gateway may call `anthropic/claude-opus-5.6`. None for all others."""
    name = _BEDROCK.sub("", model_id.rpartition("/")[2])
    if _CLAUDE.match(name):
        return _VERSION_FIRST.sub(r"claude-\2-\1", name.replace(".", "-"))
    return name if _GPT.match(name) else None


def vendor_of(model_id: str) -> str | None:
    """As genai-prices names the two."""
    name = vendor_id(model_id)
    return name and ("anthropic" if _CLAUDE.match(name) else "openai")


def vendor_ref(model_id: str) -> str | None:
    """The same model at its vendor's own endpoint, as `ENDPOINT/ID`. That is its name in genai-prices too."""
    return vendor_id(model_id) and f"{vendor_of(model_id)}/{vendor_id(model_id)}"


def needs_responses(model_id: str) -> bool:
    """GPT 6 reasons unless told not to, and Chat Completions refuses tools while it does."""
    gpt = _GPT.match(vendor_id(model_id) or "")
    return bool(gpt and int(gpt[1] or 0) >= 6)


def vendor_model(endpoint: str, model_id: str, dialect: Dialect, listing: Listing | None) -> Model:
    """For an id that `vendor_id` knows. A version newer than the table gets the rules of the newest."""
    name = vendor_id(model_id) or ""
    listing = listing or Listing()
    window = listing.window or _UNLISTED_WINDOW
    if claude := _CLAUDE.match(name):
        version = int(claude[2]), int(claude[3] or 0)
        minimum = next((size for since, size in _CACHE_MINIMUMS.get(claude[1], ()) if version >= since), 512)
        native, adaptive = dialect == "messages", version >= (4, 6)
        return Model(
            endpoint,
            model_id,
            dialect,
            input_limit=window,
            max_output=128_000 if adaptive else 64_000 if version >= (4, 5) else 32_000 if version >= (4, 0) else 8_192,
            limit_guessed=not listing.window,
            price=listing.price,
            fast_factor=listing.fast_factor,
            cache=CacheRules("markers", 300, 3600, minimum, native) if dialect != "responses" else CacheRules(),
            thinking="adaptive" if adaptive else "budget",
            efforts=_EFFORTS if version >= (4, 7) else (*_EFFORTS[:3], "max") if adaptive else _EFFORTS[:3],
            images=True,
            first_party=native,
        )
    gpt = _GPT.match(name)
    assert gpt
    version = (int(gpt[1]), int(gpt[2] or 0)) if gpt[1] else (5, 0)  # the o-series behaves as GPT-5 does
    native, reasons = dialect == "responses", version >= (5, 0) and "chat" not in name
    max_output = 16_384 if not reasons else 128_000 if gpt[1] else 100_000
    if version < (4, 1) and "4o" not in name:
        max_output = 4_096
    efforts = _EFFORTS[: 5 if version >= (5, 6) else 4 if version >= (5, 2) else 3]
    if version >= (5, 1) and not ("astra" in name or ("sol" in name and version >= (6, 1))):
        efforts = ("none", *efforts)
    breakpoints = native and version >= (5, 6)
    return Model(
        endpoint,
        model_id,
        dialect,
        input_limit=window - max_output if listing.window else window,  # OpenAI's window includes the output
        max_output=max_output,
        limit_guessed=not listing.window,
        price=listing.price,
        fast_factor=listing.fast_factor,
        # The 12-hour lifetime is left out because no source agrees on its price.
        cache=CacheRules("breakpoints", 1800, None, 1024, True) if breakpoints else CacheRules(minimum=1024),
        thinking="reasoning" if reasons else None,
        efforts=efforts if reasons else (),
        terse=native and reasons and bool(gpt[1]) and "codex" not in name,  # the older Codex models take only medium
        images=True,
        first_party=native,
    )
