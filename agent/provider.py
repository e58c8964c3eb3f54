"""The contract between the loop and whatever answers its requests."""

from collections.abc import Callable, Sequence
from typing import Literal, Protocol

from msgspec import Struct

from agent.events import Delta
from agent.messages import Message
from agent.model import Effort, Model, Part, Service, Usage
from agent.tool import ToolSpec

# A search stands alone; the others begin with the session's prefix. On the wire a refresh is an aside.
Purpose = Literal["step", "checkpoint", "aside", "refresh", "search"]

# end: also when calls are waiting. length: the output limit. window: the window filled while generating.
# pause: send again with the reply appended. discard: the reply is void and none of its calls may run.
Stop = Literal["end", "length", "window", "pause", "refusal", "discard"]

Failure = Literal[
    "transient",  # worth another try: overload, rate limit, reset, stall, early end, malformed stream
    "unreachable",  # nothing answers at the address
    "auth",
    "quota",
    "model",  # unknown to the endpoint
    "overflow",
    "history",  # thinking that is bound elsewhere, or a call without its result
    "image",
    "refused",  # by the provider's usage policy
    "degenerate",  # the reply repeated itself without end, so we hung up
    "invalid",
]


class CachePlan(Struct, frozen=True):
    """`marks` are at most three message indexes. Encoders mark system sections with the markers that are left."""

    marks: tuple[int, ...] = ()
    long: bool = False
    key: str = ""
    previous_response: str | None = None  # for the provider's own miss diagnostics
    made_at: float = 0.0


class Request(Struct, frozen=True):
    model: Model
    system: tuple[str, ...]  # the built-in text, then the project's, if it has any
    tools: tuple[ToolSpec, ...]
    messages: Sequence[Message]
    max_output: int
    effort: Effort | None = None  # as pinned
    purpose: Purpose = "step"
    cache: CachePlan = CachePlan()
    effort_now: Effort | None = None  # once it has moved from there
    conversation: int = 0  # the same for all of one agent's steps, each of which usually extends the one before


class Reply(Struct, frozen=True):
    message: Message
    stop: Stop
    usage: Usage | None
    served: str = ""  # the model that answered, as the server names it
    response_id: str | None = None
    detail: str = ""  # more about the stop, such as a refusal's category
    miss_reason: str | None = None  # the provider's own word on a cache miss
    gateway_fallback: bool = False  # a gateway says that it used one of its own standbys
    service: Service | None = None  # the one that answered, where the server names one
    sources: tuple[tuple[str, str], ...] = ()  # the URL and title of each page that a search found, cited ones first
    withheld: tuple[str, ...] = ()  # the reason for each piece of earlier reasoning that the model was not shown


class ProviderError(Exception):
    """`str()` is one line that a person can act on. It never holds a key."""

    def __init__(
        self,
        kind: Failure,
        message: str,
        *,
        retry_after_s: float | None = None,
        limit: int | None = None,
        in_bytes: bool = False,
        parts: tuple[Part, ...] = (),
    ) -> None:
        super().__init__(message)
        self.kind = kind
        self.retry_after_s = retry_after_s  # also where a rate limit or a spent quota names its reset
        self.limit = limit  # the window, where an overflow states it
        self.in_bytes = in_bytes  # an overflow of the request's size, which says nothing of the window
        self.parts = parts  # the optional parts of a request that it names


class Provider(Protocol):
    async def complete(self, request: Request, on_delta: Callable[[Delta], None]) -> Reply:
        """Make one request. Returns only a reply whose terminal event arrived; otherwise raises ProviderError."""
