"""What stands in the empty transcript: the load line of a ship's hull."""

from tui.keys import Keymap
from tui.lines import Line, hints

MARK = ("  ▄▀▀▀▀▀▄  ", "▄█▄▄▄▄▄▄▄█▄", " █       █ ", "  ▀▄▄▄▄▄▀  ")


def welcome_lines(keys: Keymap, width: int, height: int) -> list[Line]:
    beside: list[Line] = [
        [],
        [("Plimsoll", "bold")],
        [("See what the model sees, and what it costs.", "muted")],
        [],
    ]
    mark = [[(f"   {row}   ", "accent"), *text] for row, text in zip(MARK, beside, strict=True)]
    pairs = (("/", "commands"), ("@", "files"), ("!", "shell"), (keys.label("newline"), "new line"))
    lines = [*mark, [], [("  ", ""), *hints(width - 2, *pairs, (keys.label("help"), "keys"))]]
    above = max(0, min(2, (height - len(lines)) // 2))
    return ([[]] * above + lines * (height >= len(lines)) + [[]] * height)[:height]
