"""What stands above the empty transcript: the load line of a ship's hull."""

from tui.keys import Keymap
from tui.lines import Line, hints

MARK = ("  ▄▀▀▀▀▀▄  ", "▄█▄▄▄▄▄▄▄█▄", " █       █ ", "  ▀▄▄▄▄▄▀  ")


def welcome_lines(keys: Keymap, width: int) -> list[Line]:
    pairs = (("/", "commands"), ("@", "files"), ("!", "shell"), (keys.label("newline"), "new line"))
    beside: list[Line] = [
        [(" Plimsoll", "bold")],
        [(" See what the model sees, and what it costs.", "muted")],
        [],
        hints(width - 16, *pairs, (keys.label("help"), "keys")),
    ]
    return [[], *([(f"   {row}  ", "accent"), *text] for row, text in zip(MARK, beside, strict=True))]
