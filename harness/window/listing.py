"""Lists of names in the prefix, whose descriptions shrink to fit."""

from collections.abc import Callable

from agent.text import one_line
from harness.log.tokens import text_tokens
from harness.settings.definitions import DESCRIPTION_CHARACTERS

WIDTHS = (DESCRIPTION_CHARACTERS, 500, 300, 200, 140, 100, 70, 40, 0)


def entry(name: str, description: str, width: int) -> str:
    return f"- {name}: {one_line(description, width)}" if width else f"- {name}"


def widest(listing: Callable[[int], str], tokens: float) -> str:
    """The listing with the longest descriptions that fit; with none, if even the names do not."""
    return next((text for text in map(listing, WIDTHS) if text_tokens(text) <= tokens), listing(0))
