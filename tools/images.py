"""Images that every provider accepts. One that is rejected would stay in the history and block later turns."""

import base64
import io
import re
import zlib
from typing import TYPE_CHECKING

from agent.messages import Image
from agent.tool import ToolError

if TYPE_CHECKING:
    import PIL.Image

LONGEST_SIDE = 2_000  # Anthropic's limit once a request holds more than 20 images
_SENT_BYTES = 3_700_000  # under 5 MB as base64, the lowest limit among providers
_PIXELS = 80_000_000  # above any camera's usual output; decoding takes four bytes for each
_SENT_AS_IS = ("PNG", "JPEG", "WEBP", "GIF")
_PNG = b"\x89PNG\r\n\x1a\n"
_SIGNATURE = re.compile(rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|RIFF....WEBP|BM....\0\0\0\0|II\*\0|MM\0\*", re.DOTALL)


def is_image(start: bytes) -> bool:
    return _SIGNATURE.match(start) is not None


def load_image(data: bytes) -> Image:
    import PIL.Image
    from PIL import ExifTags, ImageOps

    data = _sound_chunks(data)
    try:
        picture: PIL.Image.Image = PIL.Image.open(io.BytesIO(data), formats=(*_SENT_AS_IS, "BMP", "TIFF"))
        if picture.width * picture.height > _PIXELS:
            raise ToolError(f"The image is {picture.width}x{picture.height}: over {_PIXELS:,} pixels.")
        kind = picture.format or ""
        fits = max(picture.size) <= LONGEST_SIDE and len(data) <= _SENT_BYTES
        plain = picture.mode != "CMYK" and not getattr(picture, "is_animated", False)
        if fits and plain and kind in _SENT_AS_IS and picture.getexif().get(ExifTags.Base.Orientation, 1) == 1:
            picture.load()  # only decoding all of it shows that it is whole
            return _block(data, kind, picture)
        picture.draft(None, (LONGEST_SIDE, LONGEST_SIDE))
        ImageOps.exif_transpose(picture, in_place=True)
        return encode_image(picture, photograph=kind in ("JPEG", "MPO"))
    except PIL.UnidentifiedImageError:
        raise ToolError("Not a valid PNG, JPEG, GIF, WebP, BMP or TIFF image.") from None
    except (OSError, ValueError, SyntaxError, EOFError, PIL.Image.DecompressionBombError) as error:
        raise ToolError(f"The image cannot be decoded: {error}") from None


def encode_image(picture: "PIL.Image.Image", *, photograph: bool = False) -> Image:
    mode = "RGBA" if picture.has_transparency_data else "RGB"
    picture = picture if picture.mode == mode else picture.convert(mode)
    picture.thumbnail((LONGEST_SIDE, LONGEST_SIDE))
    if not photograph and len(data := _saved(picture, "PNG")) <= _SENT_BYTES:
        return _block(data, "PNG", picture)
    picture = picture.convert("RGB")
    while len(data := _saved(picture, "JPEG")) > _SENT_BYTES:
        picture = picture.reduce(2)
    return _block(data, "JPEG", picture)


def _sound_chunks(data: bytes) -> bytes:
    """Browsers skip a PNG's damaged metadata, so such files are about. Pillow refuses the image."""
    if not data.startswith(_PNG):
        return data
    kept, at = [_PNG], len(_PNG)
    while at < len(data):
        chunk = data[at : at + 12 + int.from_bytes(data[at : at + 4])]  # length, kind, content, checksum
        if not chunk[4:5].islower() or zlib.crc32(chunk[4:-4]) == int.from_bytes(chunk[-4:]):
            kept.append(chunk)
        at += len(chunk)
    return b"".join(kept)


def _saved(picture: "PIL.Image.Image", kind: str) -> bytes:
    buffer = io.BytesIO()
    picture.save(buffer, kind, quality=85)
    return buffer.getvalue()


def _block(data: bytes, kind: str, picture: "PIL.Image.Image") -> Image:
    return Image(f"image/{kind.lower()}", base64.b64encode(data).decode(), picture.width, picture.height)
