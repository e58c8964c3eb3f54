"""Content in both directions: an editor's prompt as text and attachments, and our text and diffs as its blocks."""

import base64
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from acp import schema

from agent.fences import fenced
from agent.text import plain
from agent.tool import Output, ToolError
from harness.errors import UserError
from harness.session.interface import Pending
from tools.images import is_image, load_image

ToolContent = (
    schema.ContentToolCallContent
    | schema.FileEditToolCallContent
    | schema.TerminalToolCallContent
    | schema.ToolCallContentSession
)


def read_prompt(blocks: Sequence[Any], root: Path) -> tuple[str, list[Pending]]:
    """A resource leaves its name in the message, where the editor showed it."""
    parts, attachments = [], []
    for block in blocks:
        match block:
            case schema.TextContentBlock():
                parts.append(block.text)
            case schema.ResourceContentBlock():
                parts.append(f"`{_name(block.uri, root)}`")
            case schema.EmbeddedResourceContentBlock(resource=resource):
                parts.append(f"`{(name := _name(resource.uri, root))}`")
                is_text = isinstance(resource, schema.TextResourceContents)
                value = getattr(resource, "text" if is_text else "blob")
                attachments.append(_attachment(name, value if is_text else _decoded(value, name)))
            case schema.ImageContentBlock():
                attachments.append(_attachment("an image", _decoded(block.data, "The image"), image=True))
            case _:
                raise UserError(f"Plimsoll cannot take {block.type} in a message.")
    text = ""
    for part in parts:
        text += part if not text[-1:].strip() or not part[:1].strip() else f" {part}"
    return text.strip() or ("See what is attached." if attachments else ""), attachments


def _name(uri: str, root: Path) -> str:
    try:
        parts = urlsplit(uri)
    except ValueError:
        return uri
    if parts.scheme != "file":
        return uri
    return unquote(parts.path).removeprefix(f"{root}/") + (f"#{parts.fragment}" if parts.fragment else "")


def _decoded(data: str, name: str) -> bytes:
    try:
        return base64.b64decode(data)
    except ValueError:
        raise UserError(f"{name} is not valid base64.") from None


def _attachment(name: str, value: str | bytes, *, image: bool = False) -> Pending:
    head = f"[Plimsoll] Attached in the editor: {name}"
    if isinstance(value, str) or not (image or is_image(value)):
        return Pending("attachment", Output(value, head), name)
    try:
        return Pending("attachment", Output(head=head, images=(load_image(value),)), name)
    except ToolError as error:
        raise UserError(str(error)) from error


def text_block(text: str) -> schema.TextContentBlock:
    return schema.TextContentBlock(type="text", text=plain(text))


def text_content(text: str, language: str = "") -> list[ToolContent]:
    block = text_block(fenced(text, language))
    return [schema.ContentToolCallContent(type="content", content=block)] if text.strip() else []


def diff_content(path: str, diff: str) -> list[ToolContent]:
    """The protocol wants old and new text, so each hunk of a unified diff becomes one pair."""
    pairs: list[ToolContent] = []
    for hunk in diff.split("\n@@ ")[1:]:
        header, *lines = hunk.split("\n")
        old, new = ("".join(f"{line[1:]}\n" for line in lines if line[:1] in (" ", sign)) for sign in "-+")
        before = None if header.startswith("-0,0 ") else old
        pairs.append(schema.FileEditToolCallContent(type="diff", path=path, old_text=before, new_text=new))
    return pairs
