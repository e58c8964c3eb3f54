"""Values on their way to a server, and results on their way to the gate."""

from __future__ import annotations

import asyncio
import base64
import contextlib
import itertools
import json
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from agent.figures import show_bytes
from agent.messages import Image
from agent.text import one_line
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


async def contents_to_output(blocks: Sequence[Any], store: Store, origin: str, labels: Sequence[str] = ()) -> Output:
    """The blocks of a result or a prompt, or the parts of a resource. `origin` begins with the server's name."""
    texts: list[str] = []
    notes: list[str] = []
    images: list[Image] = []
    for block, label in itertools.zip_longest(blocks, labels, fillvalue=""):
        part: Any = getattr(block, "resource", block)
        if (kind := getattr(block, "type", "resource")) == "resource_link":
            server = re.split("[.:]", origin)[0]
            texts.append(resource_line(f"{server}:{part.uri}", part.description or part.name))
        elif hasattr(part, "text"):
            texts.append(label + part.text)
        else:
            try:
                data = base64.b64decode(part.blob if kind == "resource" else part.data)
                notes.append(f"{part.mime_type or 'Data'} stored as {store.put(data, origin).label}")
                images += [await asyncio.to_thread(load_image, data)] if is_image(data) else []
            except (ValueError, ToolError) as error:
                notes.append(f"A damaged {kind} block is left out: {error}")
    return Output("\n".join(texts), foot="\n".join(notes), images=tuple(images))


async def to_output(result: CallToolResult, store: Store, origin: str) -> Output:
    output = await contents_to_output(result.content, store, origin)
    text, foot, structured = str(output.body), output.foot, result.structured_content
    if structured is not None and not _repeats(structured, text):
        encoded = json.dumps(structured, ensure_ascii=False)
        if result.content:
            foot = f"{foot}\nStructured form: {store.put(encoded, origin).label}".strip()
        else:
            text = encoded
    return replace(output, body=text, foot=foot, is_error=result.is_error)


def resource_line(name: str, about: str) -> str:
    return f"read(path={json.dumps(name, ensure_ascii=False)}): {one_line(about)}"


def _repeats(structured: object, text: str) -> bool:
    """Most servers send the same value twice, the structured copy often under a single key."""
    forms: list[object] = [text]
    with contextlib.suppress(ValueError, RecursionError):
        forms.append(json.loads(text))
    wrapped = list(structured.values()) if isinstance(structured, dict) else []
    return structured in forms or (len(wrapped) == 1 and wrapped[0] in forms)
