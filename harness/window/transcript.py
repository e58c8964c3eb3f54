"""Items as plain text: for the archive of what leaves the window, and for the inspector."""

from collections.abc import Iterable, Sequence

import msgspec

from agent.messages import Block, Image, Thinking, ToolCall, ToolResult
from harness.log.entries import Item


def transcript(items: Iterable[Item]) -> str:
    text = "".join(f"## {' '.join(filter(None, (item.source, item.title)))}\n{item_text(item)}\n\n" for item in items)
    return text.replace("\0", "\\0")  # with one, it would be taken for binary


def last_answer(items: Sequence[Item]) -> str:
    """The latest reply, with the parts before it that the output limit cut off."""
    answer, goes_on = "", False
    for item in items:
        if item.source == "reply":
            answer, goes_on = (answer if goes_on else "") + item.message.text, False
        elif item.kind == "cut_off":
            goes_on = True
    return answer


def item_text(item: Item) -> str:
    return "\n".join(filter(None, map(_block_text, item.message.blocks)))


def call_text(call: ToolCall) -> str:
    return f"[call {call.name}]\n{arguments_text(msgspec.json.decode(call.arguments))}"


def _block_text(block: Block) -> str:
    match block:
        case Image():
            return f"[image, {block.width}x{block.height}]"
        case Thinking():
            return f"[thinking] {block.text}" if block.text else ""
        case ToolCall():
            return call_text(block)
        case ToolResult():
            return "\n".join([block.text, *map(_block_text, block.images)])
    return block.text


def arguments_text(value: object) -> str:
    """With real line breaks, so that a written file can be searched and paged."""
    if isinstance(value, dict):
        return "\n".join(f"{name}: {arguments_text(inner)}" for name, inner in value.items())
    return "\n".join(map(arguments_text, value)) if isinstance(value, list) else str(value)
