"""Run as a script with PROVIDER/ID names: prints what genai-prices knows of each. Its 40 MB leave with the process."""

import functools
import json
import sys
from typing import Any

_FIELDS = {
    "input": ("input_mtok",),
    "output": ("output_mtok",),
    "read": ("cache_read_mtok", "input_mtok"),
    "write": ("cache_write_mtok", "input_mtok"),
    "write_long": ("cache_write_1h_mtok", "cache_write_mtok", "input_mtok"),
}
_FAST = {"speed": "fast", "service_tier": "fast"}  # Anthropic's word for it, and OpenAI's


def listing(name: str) -> dict[str, Any] | None:
    import genai_prices

    provider, _, model_id = name.partition("/")
    look_up = functools.partial(genai_prices.calc_price, genai_prices.Usage(input_tokens=1), model_id)
    try:
        found, fast = look_up(provider_id=provider), look_up(provider_id=provider, price_context=_FAST)
    except LookupError:
        return None
    prices = {}
    for field, sources in _FIELDS.items():
        stated = (getattr(found.model_price, source, None) for source in sources)
        prices[field] = next((price for price in stated if price is not None), None)
    if None in prices.values():
        return {"window": found.model.context_window}
    starts = sorted({tier.start for price in prices.values() for tier in getattr(price, "tiers", ())})
    rates = [{field: _above(price, start) for field, price in prices.items()} for start in (0, *starts)]
    jumps = list(zip(starts, rates[1:], strict=True))
    factor = float(fast.total_price / found.total_price) if fast.total_price > found.total_price > 0 else None
    return {"window": found.model.context_window, "price": {"base": rates[0], "jumps": jumps}, "fast_factor": factor}


def _above(price: Any, size: int) -> float:
    passed = [tier.price for tier in getattr(price, "tiers", ()) if tier.start <= size]
    return float(passed[-1] if passed else getattr(price, "base", price))


if __name__ == "__main__":
    print(json.dumps({name: listing(name) for name in sys.argv[1:]}))
