"""What the three encoders share. Each puts the fields that change between requests after the history."""

from collections.abc import Iterator
from typing import NamedTuple

from agent.messages import Block, Image, Json, Text, Thinking, ToolResult
from agent.model import Effort
from agent.provider import Request
from agent.providers.effort import effort_changes
from agent.providers.text_calls import as_written

MOST_MARKERS = 4
NO_OUTPUT = "(no output)"
NO_IMAGE = Text("[An image was left out: this model reads text only.]")


class Turn(NamedTuple):
    role: str
    blocks: list[Block]
    ends: list[int]  # the positions of the blocks that end a marked prefix
    then_effort: Effort | None  # a change of effort that follows it


def turns(request: Request) -> Iterator[Turn]:
    """The history with same-role neighbours merged, results first, and without what no provider takes back."""
    marks, sees = request.cache.marks, request.model.images
    changes, errors_are_text = effort_changes(request), request.model.dialect == "messages"
    role, results, change = "", 0, None
    blocks: list[Block] = []
    ends: list[int] = []
    for index, message in enumerate(request.messages):
        change = changes.get(index, change)
        for block in _as_written(message.blocks, sees) if request.model.local else message.blocks:
            if type(block) is Text:
                if not block.text or block.text.isspace():
                    continue
            elif type(block) is Thinking:
                if not _leads_somewhere(message.blocks, block):
                    continue
            elif not sees:
                block = _without_images(block)
            if message.role != role:
                if blocks:
                    yield Turn(role, blocks, ends, change)
                role, blocks, ends, results, change = message.role, [], [], 0, None
            if type(block) is ToolResult:
                if errors_are_text and block.is_error and block.images:
                    blocks += images_apart(block)
                    block = ToolResult(block.call_id, block.text, is_error=True)
                blocks.insert(results, block)
                results += 1
            else:
                blocks.append(block)
        if index in marks and blocks:
            ends.append(len(blocks) - 1)
    if blocks:
        yield Turn(role, blocks, ends, changes.get(len(request.messages), change))


def _as_written(blocks: tuple[Block, ...], sees: bool) -> Iterator[Block]:
    for block in blocks:
        yield (written := as_written(block))
        if written is not block and type(block) is ToolResult and block.images:
            yield from images_apart(block) if sees else [NO_IMAGE]


def images_apart(result: ToolResult) -> list[Block]:
    """What follows the results, where a result cannot hold its own images."""
    return [Text(f"From call {result.call_id}:"), *result.images]


def _leads_somewhere(blocks: tuple[Block, ...], thinking: Thinking) -> bool:
    """Thinking with nothing after it, as in a reply that was cut off, is a 400."""
    for block in reversed(blocks):
        if block is thinking:
            return False
        if type(block) is not Thinking and (type(block) is not Text or block.text.strip()):
            return True
    return False


def _without_images(block: Block) -> Block:
    if type(block) is ToolResult and block.images:
        return ToolResult(block.call_id, f"{block.text}\n{NO_IMAGE.text}", block.is_error)
    return NO_IMAGE if type(block) is Image else block


def sections(request: Request) -> list[str]:
    return [section for section in request.system if section.strip()]


def marked_sections(request: Request, system: list[Json]) -> list[Json]:
    """The last and, if a marker is left, the built-in text, which sessions in other projects share."""
    return [system[0], system[-1]][len(request.cache.marks) - MOST_MARKERS :]


def cache_control(request: Request) -> Json:
    long = request.cache.long and request.model.cache.long_lifetime_s
    return {"type": "ephemeral", "ttl": "1h"} if long else {"type": "ephemeral"}


def result_text(result: ToolResult) -> str:
    return NO_OUTPUT if not result.text or result.text.isspace() else result.text


def flagged_text(result: ToolResult) -> str:
    """For the protocols that have no field for a failed call."""
    return f"[error] {result_text(result)}" if result.is_error else result_text(result)


def data_url(image: Image) -> str:
    return f"data:{image.media_type};base64,{image.base64}"
