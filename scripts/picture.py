"""A terminal's screen as an image. Needs the DejaVu Sans Mono font."""

import functools

import pyte
from PIL import Image, ImageDraw, ImageFont

FONT_SIZE, CELL = 15, (9, 18)
DEFAULT_INK, DEFAULT_GROUND = "#d7dee8", "#14161a"
# Drawn as rectangles, in eighths of a cell, since the font's own leave gaps between rows.
BLOCKS = {"▀": (0, 4), **{glyph: (7 - at, 8) for at, glyph in enumerate("▁▂▃▄▅▆▇█")}}


def picture(screen: pyte.Screen) -> Image.Image:
    image = Image.new("RGB", (screen.columns * CELL[0], screen.lines * CELL[1]))
    for y in range(screen.lines):
        for x in range(screen.columns):
            image.paste(_cell(screen.buffer[y][x]), (x * CELL[0], y * CELL[1]))
    return image


@functools.cache
def _cell(cell: pyte.screens.Char) -> Image.Image:
    ink, ground = _colour(cell.fg, DEFAULT_INK), _colour(cell.bg, DEFAULT_GROUND)
    ink, ground = (ground, ink) if cell.reverse else (ink, ground)
    image = Image.new("RGB", CELL, ground)
    draw, (width, height) = ImageDraw.Draw(image), CELL
    if cell.data in BLOCKS:
        top, bottom = BLOCKS[cell.data]
        draw.rectangle((0, top * height // 8, width, bottom * height // 8 - 1), ink)
    else:
        draw.text((0, 0), cell.data, ink, _font(cell.bold))
    if cell.underscore:
        draw.line((0, height - 2, width, height - 2), ink)
    return image


@functools.cache
def _font(bold: bool) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(f"DejaVuSansMono{'-Bold' * bold}.ttf", FONT_SIZE)


def _colour(name: str, default: str) -> str:
    """pyte gives six hex digits or a name."""
    if name == "default":
        return default
    return f"#{name}" if len(name) == 6 else name.removeprefix("bright").replace("brown", "gold")
