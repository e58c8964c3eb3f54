"""What the three encoders share. Each puts the fields that change between requests after the history."""

from collections.abc import Iterator

from agent.messages import Block, Image, Json, Text, Thinking, ToolResult
from agent.model import Effort
from agent.provider import Request

NO_OUTPUT = "(no output)"
NO_IMAGE = Text("[An image was left out: this model reads text only.]")

Turn = tuple[str, list[Block], list[int]]  # role, blocks, and the positions of those that end a marked prefix


def turns(request: Request) -> Iterator[Turn]:
    """The history with same-role neighbours merged, results first, and without what no provider takes back."""
    marks, sees = request.cache.marks[-2:], request.model.images
    role, results = "", 0
    blocks: list[Block] = []
    ends: list[int] = []
    for index, message in enumerate(request.messages):
        for block in message.blocks:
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
                    yield role, blocks, ends
                role, blocks, ends, results = message.role, [], [], 0
            if type(block) is ToolResult:
                blocks.insert(results, block)
                results += 1
            else:
                blocks.append(block)
        if index in marks and blocks:
            ends.append(len(blocks) - 1)
    if blocks:
        yield role, blocks, ends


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


def effort(request: Request) -> Effort | None:
    return request.effort if request.effort in request.model.efforts else None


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
