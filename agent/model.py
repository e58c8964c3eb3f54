"""What is known of a model, and what a request to it used and cost."""

from typing import Literal

from msgspec import Struct
from msgspec.structs import astuple

Dialect = Literal["messages", "responses", "chat"]
Effort = Literal["none", "low", "medium", "high", "xhigh", "max"]
Tier = Literal["fast", "standard", "deep"]
TIERS: tuple[Tier, ...] = ("fast", "standard", "deep")
Service = Literal["standard", "fast", "flex"]  # see providers/services.py
# What a request may go without. providers/parts.py describes those that an endpoint can be found to refuse.
Part = Literal[
    "diagnostics", "eager_streaming", "thinking_summaries", "encrypted_reasoning", "item_ids",
    "cache_key", "long_lifetime", "breakpoints", "cache_options", "markers", "effort_changes", "effort",
    "stream_usage", "max_tokens", "output_limit", "bare_tools", "user_after_results", "flex", "web_search",
    "search_limit", "verbosity", "fast",
]  # fmt: skip
# What one service needs in a request of Chat Completions, and others would refuse.
Extra = Literal["cache_key", "reasoning_field", "kept_thinking", "call_signatures"]


SEARCH_DOLLARS = 0.01  # both vendors' fee for one search of the web


class Usage(Struct, frozen=True, omit_defaults=True):
    """Tokens of one request. The three prompt counts do not overlap; None means that the server did not say."""

    uncached: int = 0
    read: int | None = None
    write: int | None = None
    write_long: int = 0  # the part of `write` that has the long lifetime
    output: int = 0
    estimated: bool = False
    searches: int = 0  # of the web, by the provider
    billed: float | None = None  # dollars, where a gateway states them

    @property
    def prompt(self) -> int:
        return self.uncached + (self.read or 0) + (self.write or 0)


class Rates(Struct, frozen=True):
    """Dollars a million tokens."""

    input: float
    output: float
    read: float
    write: float
    write_long: float


class Price(Struct, frozen=True, omit_defaults=True):
    base: Rates
    jumps: tuple[tuple[int, Rates], ...] = ()  # ascending; a prompt above the size reprices the whole request

    def rates(self, prompt: int) -> Rates:
        return next((rates for size, rates in reversed(self.jumps) if prompt > size), self.base)

    def times(self, factor: float) -> "Price":
        def scaled(rates: Rates) -> Rates:
            return Rates(*(rate * factor for rate in astuple(rates)))

        return Price(scaled(self.base), tuple((size, scaled(rates)) for size, rates in self.jumps))

    def dollars(self, usage: Usage) -> float:
        rates = self.rates(usage.prompt)
        return (
            usage.uncached * rates.input
            + (usage.read or 0) * rates.read
            + ((usage.write or 0) - usage.write_long) * rates.write
            + usage.write_long * rates.write_long
            + usage.output * rates.output
        ) / 1e6 + usage.searches * SEARCH_DOLLARS


FREE = Price(Rates(0, 0, 0, 0, 0))


class CacheRules(Struct, frozen=True, omit_defaults=True):
    style: Literal["markers", "breakpoints", "automatic"] = "automatic"
    lifetime_s: int | None = None  # None where the provider documents no expiry
    long_lifetime_s: int | None = None
    minimum: int = 0  # a smaller prompt is never cached
    can_refresh: bool = False  # the API takes a request that renews the cache and generates nothing


class Model(Struct, frozen=True, omit_defaults=True):
    endpoint: str
    id: str
    dialect: Dialect
    input_limit: int
    max_output: int
    shared_window: bool = False  # prompt and output together must fit `input_limit`
    limit_guessed: bool = False
    price: Price | None = None
    cache: CacheRules = CacheRules()
    thinking: Literal["adaptive", "budget", "reasoning"] | None = None
    efforts: tuple[Effort, ...] = ()
    images: bool = False
    terse: bool = False  # asked for low verbosity
    first_party: bool = False  # a vendor's own model on its own protocol, so vendor-only fields may be sent
    local: bool = False  # served from this machine or its network
    base: str | None = None  # the vendor's id, where `id` is a deployment's or a gateway's own name
    on_plan: bool = False  # a subscription pays, so its dollars are what the API would have charged
    without: tuple[Part, ...] = ()  # what its endpoint refuses
    extras: tuple[Extra, ...] = ()
    service: Service = "standard"  # the one that is asked for, and that `price` is for
    fast_factor: float | None = None  # what its fast mode multiplies every standard rate by, if it has one
    flex: bool = False  # format 2's form of `service`, which only the migration reads

    def takes(self, part: Part) -> bool:
        return part not in self.without

    @property
    def ref(self) -> str:
        return f"{self.endpoint}/{self.id}"
