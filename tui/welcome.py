"""What stands in the empty transcript: the load line of a ship's hull."""

from tui.keys import Keymap
from tui.lines import Line, hints

MARK = ("  ▄▀▀▀▀▀▄  ", "▄█▄▄▄▄▄▄▄█▄", " █       █ ", "  ▀▄▄▄▄▄▀  ")
ABOVE_BOTTOM = 19  # rows: near the prompt, and clear of the tiers, so that it stays put when they appear


def welcome_lines(keys: Keymap, width: int, height: int, screen_height: int) -> list[Line]:
    beside: list[Line] = [
        [],
        [("Plimsoll", "bold")],
        [("See what the model sees, and what it costs.", "muted")],
        [],
    ]
    mark = [[(f"   {row}   ", "accent"), *text] for row, text in zip(MARK, beside, strict=True)]
    pairs = (("/", "commands"), ("@", "files"), ("!", "shell"), (keys.label("newline"), "new line"))
    lines = [*mark, [], [("  ", ""), *hints(width - 2, *pairs, (keys.label("help"), "keys"))]]
    above = max(0, min(screen_height - ABOVE_BOTTOM, height - len(lines) - 1))
    return ([[]] * above + lines * (height >= len(lines)) + [[]] * height)[:height]
