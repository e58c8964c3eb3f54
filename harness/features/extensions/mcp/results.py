"""Values on their way to a server, and results on their way to the gate."""

from __future__ import annotations

import asyncio
import base64
import contextlib
import json
from typing import TYPE_CHECKING, Any

from agent.figures import show_bytes
from agent.messages import Image
from agent.tool import Output, Pointer, ToolError
from harness.features.extensions.mcp.limits import MESSAGE_BYTES
from harness.window.store import Store
from tools.encoding import is_binary
from tools.images import is_image, load_image

if TYPE_CHECKING:
    from mcp_types import CallToolResult


def with_stored_values(value: Any) -> Any:
    """Each pointer becomes its text, or base64 if it is binary."""
    match value:
        case Pointer():
            if (size := value.file.stat().st_size) > MESSAGE_BYTES:
                raise ToolError(f"{value} is {show_bytes(size)}. A server takes at most {show_bytes(MESSAGE_BYTES)}.")
            data = value.file.read_bytes()
            binary = is_image(data) or is_binary(data)
            return base64.b64encode(data).decode() if binary else data.decode(errors="replace")
        case list():
            return [with_stored_values(inner) for inner in value]
        case dict():
            return {name: with_stored_values(inner) for name, inner in value.items()}
    return value


async def to_output(result: CallToolResult, store: Store, origin: str) -> Output:
    texts: list[str] = []
    notes: list[str] = []
    images: list[Image] = []
    for block in result.content:
        part: Any = block.resource if block.type == "resource" else block
        if block.type == "resource_link":
            texts.append(f"Resource {block.uri}: {block.description or block.name}")
        elif hasattr(part, "text"):
            texts.append(part.text)
        else:
            try:
                data = base64.b64decode(part.blob if block.type == "resource" else part.data)
                notes.append(f"{part.mime_type or 'Data'} stored as {store.put(data, origin).label}")
                images += [await asyncio.to_thread(load_image, data)] if is_image(data) else []
            except (ValueError, ToolError) as error:
                notes.append(f"A damaged {block.type} block is left out: {error}")
    text, structured = "\n".join(texts), result.structured_content
    if structured is not None and not _repeats(structured, text):
        encoded = json.dumps(structured, ensure_ascii=False)
        if result.content:
            notes.append(f"Structured form: {store.put(encoded, origin).label}")
        else:
            text = encoded
    return Output(text, foot="\n".join(notes), is_error=result.is_error, images=tuple(images))


def _repeats(structured: object, text: str) -> bool:
    """Most servers send the same value twice, the structured copy often under a single key."""
    forms: list[object] = [text]
    with contextlib.suppress(ValueError, RecursionError):
        forms.append(json.loads(text))
    wrapped = list(structured.values()) if isinstance(structured, dict) else []
    return structured in forms or (len(wrapped) == 1 and wrapped[0] in forms)
