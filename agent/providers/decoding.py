"""What the three decoders share: gathering fragments into blocks that any provider will take back."""

import re
import secrets
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar

import msgspec

from agent.events import CallDelta, Delta, ReplyBegan, TextDelta, ThinkingDelta
from agent.messages import Block, Json, Message, Text, Thinking, ToolCall
from agent.model import Usage
from agent.provider import ProviderError, Reply, Request, Stop
from agent.providers.degeneration import CALL_STRETCHES, PROSE_STRETCHES, Tail
from agent.providers.services import service_named
from agent.providers.text_calls import with_written_calls
from agent.text import one_line

T = TypeVar("T")
Kind = Literal["text", "thinking", "call"]

DONE: Json = {"type": "[DONE]"}  # stands for the last line of an OpenAI stream, which is not JSON

_VALID_ID = re.compile(r"[A-Za-z0-9_-]{1,64}")
_NOT_IN_NAMES = re.compile(r"[^A-Za-z0-9_-]")
# What code raises when it reads JSON of another shape than it expects.
MALFORMED = (LookupError, TypeError, AttributeError, ValueError, OverflowError, RecursionError)


@dataclass(slots=True)
class PartialBlock:
    kind: Kind
    parts: list[str] = field(default_factory=list)
    id: str = ""
    name: str = ""
    replay: Json = field(default_factory=dict)
    tail: Tail = field(init=False)

    def __post_init__(self) -> None:
        self.tail = Tail(CALL_STRETCHES if self.kind == "call" else PROSE_STRETCHES)


class Decoder(ABC):
    """Give it the events of a stream, or one whole body, then ask for the reply. It does no I/O."""

    def __init__(self, request: Request) -> None:
        self.request = request
        self.generating = False  # the first token has arrived
        self.ended = False  # the terminal event has arrived
        self.began = False
        self._repeated = ""
        self._deltas: list[Delta] = []
        self._drafts: list[PartialBlock] = []
        self._stop: Stop = "end"
        self._usage: Usage | None = None
        self._served = self._id = self._detail = self._miss = self._service = ""
        self._cited: dict[str, str] = {}  # URL -> title
        self._found: dict[str, str] = {}
        self._withheld: tuple[str, ...] = ()

    def feed(self, event: object) -> list[Delta]:
        self._deltas = []
        _guarded(self._event, event)
        return self._deltas

    def feed_whole(self, body: object) -> list[Delta]:
        self._deltas = []
        _guarded(self._whole, body)
        return self._deltas

    def refuse_repetition(self) -> None:
        if self._repeated:
            said = one_line(self._repeated, 40) or "blank space"
            raise ProviderError("degenerate", f"The reply repeated “{said}” over and over, so it was cut off")

    def reply(self) -> Reply:
        if not self.ended:
            raise ProviderError("transient", "The reply ended early")
        request, message = self.request, Message("assistant", _guarded(self._blocks, self._drafts))
        own_server = request.model.local and not request.model.first_party
        if own_server and self._stop == "end" and request.purpose != "checkpoint":
            message = with_written_calls(message, request.tools)
        return Reply(
            message,
            self._stop,
            self._usage,
            served=one_line(self._served, 200),
            response_id=one_line(self._id, 200) or None,
            detail=one_line(self._detail, 300),
            miss_reason=one_line(self._miss) or None,
            service=service_named(self._service),
            sources=tuple((url, title) for url, title in (self._cited | self._found | self._cited).items() if url),
            withheld=self._withheld,
        )

    def is_verbatim(self, reply: Reply) -> bool:
        """Whether the reply is all that the server wrote, with no block left out and no call mended."""
        calls = [(draft.id, draft.name, None) for draft in self._drafts if draft.kind == "call"]
        kept = [(call.id, call.name, call.broken) for call in reply.message.calls]
        return len(reply.message.blocks) == len(self._drafts) and calls == kept

    @abstractmethod
    def _event(self, event: Json) -> None: ...

    @abstractmethod
    def _whole(self, body: Json) -> None: ...

    def _begin(self) -> None:
        if not self.began:
            self.began = True
            self._deltas.append(ReplyBegan(self._usage))

    @contextmanager
    def _counting(self) -> Iterator[None]:
        """Usage of a wrong shape is no reason to throw away a reply that was paid for. Its size is then estimated."""
        try:
            yield
        except MALFORMED:
            self._usage = None

    def _open(self, kind: Kind, call_id: object = None, name: object = None) -> PartialBlock:
        self._begin()
        self._drafts.append(draft := PartialBlock(kind, id=string(call_id), name=string(name)))
        return draft

    def _add(self, draft: PartialBlock, fragment: object) -> None:
        if not (text := string(fragment)):
            return
        self.generating = True
        draft.parts.append(text)
        self._repeated = self._repeated or draft.tail.repeats_with(text)
        if draft.kind == "call":
            self._deltas.append(CallDelta(draft.name, len(text)))
        else:
            self._deltas.append((TextDelta if draft.kind == "text" else ThinkingDelta)(text))

    def _blocks(self, drafts: list[PartialBlock]) -> tuple[Block, ...]:
        blocks: list[Block] = []
        taken = self._earlier_ids()
        for draft in drafts:
            draft.replay = msgspec.json.decode(msgspec.json.encode(draft.replay))  # as the log will give it back
            text, replay = _joined(draft.parts), draft.replay or None
            if draft.kind == "call":
                cut = draft is drafts[-1] and self._stop != "end"
                blocks.append(_call(draft, text, taken, cut))
            elif draft.kind == "text" and text.strip():
                blocks.append(Text(text, replay))
            elif draft.kind == "thinking" and (replay or text.strip()):
                blocks.append(Thinking(text, replay))
        return tuple(blocks)

    def _earlier_ids(self) -> set[str]:
        if self.request.model.first_party:  # only other servers start from `call_0` in each reply
            return set()
        return {block.id for message in self.request.messages for block in message.blocks if type(block) is ToolCall}


def _guarded(step: Callable[[Any], T], value: object) -> T:
    try:
        return step(value)
    except MALFORMED as error:
        raise ProviderError("transient", f"The server sent a malformed reply ({one_line(repr(error))})") from error


def _call(draft: PartialBlock, text: str, taken: set[str], cut: bool) -> ToolCall:
    usable = _VALID_ID.fullmatch(draft.id) and draft.id not in taken
    call_id = draft.id if usable else "c" + secrets.token_hex(4)  # Mistral's templates want nine letters or digits
    taken.add(call_id)
    name = _NOT_IN_NAMES.sub("_", draft.name)[:64] or "unnamed"
    text = text.strip() or ("(cut off)" if cut else "{}")
    if is_object(text):
        return ToolCall(call_id, name, text, replay=draft.replay or None)
    return ToolCall(call_id, name, "{}", broken=text, replay=draft.replay or None)


def _joined(parts: list[str]) -> str:
    """Going through UTF-16 mends a surrogate pair that two fragments shared, and replaces a lone half."""
    text = "".join(parts)
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def is_object(text: str) -> bool:
    try:
        return isinstance(msgspec.json.decode(text), dict)
    except (ValueError, RecursionError):
        return False


def string(value: object) -> str:
    if isinstance(value, str):
        return value
    if value is None:
        return ""
    raise TypeError(f"{type(value).__name__} in place of text")


def arguments(value: object) -> str:
    """Some servers send the parsed object in place of its text."""
    return string(value) if isinstance(value, str | None) else msgspec.json.encode(value).decode()


def sources(pages: object) -> dict[str, str]:
    """By URL, the titles of a list of search results or citations."""
    listed = pages if isinstance(pages, list) else []
    return {one_line(string(page.get("url")), 2000): one_line(string(page.get("title"))) for page in listed}


def count(value: object) -> int | None:
    if value is None:
        return None
    if isinstance(value, int | float) and 0 <= value < 2**40:
        return int(value)
    raise ValueError("a token count is not a count")


def stated_dollars(cost: object) -> float | None:
    return float(cost) if isinstance(cost, int | float) and 0 <= cost < 1e6 else None


def inclusive_usage(prompt: int | None, read: int | None, write: int | None, output: int, cost: object) -> Usage | None:
    """OpenAI's prompt count includes the cached tokens. Servers that count nothing report zero."""
    if not prompt:
        return None
    return Usage(max(0, prompt - (read or 0) - (write or 0)), read, write, output=output, billed=stated_dollars(cost))
