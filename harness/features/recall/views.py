"""One attached file as an item of the window, within the room that it is given."""

import base64
import io
import math
from pathlib import Path

from msgspec.structs import replace

from agent.messages import Image, Message
from agent.tool import Page, Scope
from harness.log.entries import Item
from harness.log.records import AttachedDocument
from harness.log.tokens import message_tokens
from harness.session.session import Session
from tools.documents import NotANotebook, document_text
from tools.images import encode_image
from tools.paging import text_page
from tools.read import Read, ReadArguments
from tools.threads import perform

FRAMING_TOKENS = 60  # the lines around an image


async def view_of(session: Session, path: Path, characters: int, room: int) -> tuple[Item, AttachedDocument | None]:
    """The item and, unless it shows all there is, the document behind it. Raises ToolError."""
    name = session.workspace.name(path)
    about = f"[Plimsoll] The user attached {name}"
    if parts := await _parsed(path):
        text = "".join(f"--- {label} ---\n{part or '[no text]'}\n" for label, part in parts)
        pointer = session.store.put(text, f"attached {name}").pointer
        file, limits = session.store.file(pointer), session.workspace.limits
        page = await perform(lambda: text_page(file, pointer, limits, 1, None, None))
        about += f", which ends at {parts[-1][0]}. Its text is {pointer}"
        about += "" if all(part for _, part in parts) else ". To see a page with no text, read it from the file"
    elif isinstance(read := await Read(session.workspace).run(ReadArguments(str(path)), Scope()), Page):
        page = read
    else:
        images = [await perform(lambda: _fitted(image, room - FRAMING_TOKENS)) for image in read.images]  # noqa: B023
        output = replace(read, head=f"{about}{'' if images else ': ' + read.head}", images=tuple(images))
        return replace(await session.gate.output("attachment", output, f"attached {name}", room), title=name), None

    item, whole = await session.gate.attached_page(page, characters, room, about)
    if not whole:
        return replace(item, title=name), AttachedDocument(name, str(path), page.name)
    return replace(item, title=name, paths=() if parts else (str(path),)), None


async def _parsed(path: Path) -> list[tuple[str, str]]:
    if path.suffix.lower() not in (".pdf", ".ipynb") or not path.is_file():
        return []
    try:
        return await perform(lambda: list(document_text(path)))
    except NotANotebook:  # it goes in as the text that it is
        return []


def _fitted(image: Image, tokens: int) -> Image:
    """Smaller, rather than left out."""
    import PIL.Image

    size = image
    while (excess := message_tokens(Message("user", (size,))) / max(tokens, 1)) > 1:
        scale = min(0.95, 1 / math.sqrt(excess))
        size = replace(size, width=max(1, int(size.width * scale)), height=max(1, int(size.height * scale)))
    if size is image:
        return image
    picture = PIL.Image.open(io.BytesIO(base64.b64decode(image.base64)))
    picture.thumbnail((size.width, size.height))
    return encode_image(picture, photograph=image.media_type == "image/jpeg")
