"""What a conversation is made of, in no provider's dialect. These are logged, so they are part of the log format."""

from typing import Any, Literal

from msgspec import Struct

from agent.model import Effort

Json = dict[str, Any]


class _Block(Struct, frozen=True, omit_defaults=True, tag_field="type"):
    pass


class Text(_Block, frozen=True, tag="text"):
    text: str
    replay: Json | None = None  # provider fields that must go back with the block


class Thinking(_Block, frozen=True, tag="thinking"):
    text: str
    replay: Json | None = None


class Image(_Block, frozen=True, tag="image"):
    media_type: str
    base64: str
    width: int
    height: int


class ToolCall(_Block, frozen=True, tag="call"):
    id: str
    name: str
    arguments: str  # always a valid JSON object, since servers reject a history that holds anything else
    broken: str | None = None  # what the model sent, when that was no JSON object. Such a call never runs
    replay: Json | None = None


class ToolResult(_Block, frozen=True, tag="result"):
    call_id: str
    text: str
    is_error: bool = False
    images: tuple[Image, ...] = ()


Block = Text | Thinking | Image | ToolCall | ToolResult


class Message(Struct, frozen=True, omit_defaults=True):
    """Neighbours may share a role, and each result is a message of its own. Encoders merge them as needed."""

    role: Literal["user", "assistant"]
    blocks: tuple[Block, ...]
    effort: Effort | None = None  # of a reply, once the session's effort has moved

    @property
    def calls(self) -> list[ToolCall]:
        return [block for block in self.blocks if isinstance(block, ToolCall)]

    @property
    def result(self) -> ToolResult | None:
        return self.blocks[0] if self.blocks and isinstance(self.blocks[0], ToolResult) else None

    @property
    def text(self) -> str:
        return "\n".join(block.text for block in self.blocks if isinstance(block, Text | ToolResult))

    def without_thinking(self) -> "Message":
        """This same object, if it has none."""
        blocks = tuple(block for block in self.blocks if not isinstance(block, Thinking))
        return self if len(blocks) == len(self.blocks) else Message(self.role, blocks, self.effort)


def user_text(text: str) -> Message:
    return Message("user", (Text(text),))
