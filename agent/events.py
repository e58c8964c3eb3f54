"""What happens while a step is under way. None of it is logged: the log gets the finished reply and results."""

from msgspec import Struct

from agent.model import Usage


class Live(Struct, frozen=True, omit_defaults=True, tag_field="type"):
    pass


class ReplyBegan(Live, frozen=True, tag="reply_began"):
    """The provider has read the prompt, so its cache entry can now be read by others."""

    usage: Usage | None = None


class TextDelta(Live, frozen=True, tag="text_delta"):
    text: str


class ThinkingDelta(Live, frozen=True, tag="thinking_delta"):
    text: str


class CallDelta(Live, frozen=True, tag="call_delta"):
    """More characters of a call's arguments have arrived."""

    name: str
    size: int


Delta = ReplyBegan | TextDelta | ThinkingDelta | CallDelta


class CallBegan(Live, frozen=True, tag="call_began"):
    call_id: str
    name: str
    title: str


class CallOutput(Live, frozen=True, tag="call_output"):
    call_id: str
    text: str  # raw: may hold control characters


class CallEnded(Live, frozen=True, tag="call_ended"):
    """The tool has returned. Its result is logged once the calls before it have theirs."""

    call_id: str
