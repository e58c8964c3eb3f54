"""Outside text in Markdown code fences."""

import re

from agent.text import plain


def fence_for(text: str, shortest: int) -> str:
    return "`" * max([shortest, *(len(run) + 1 for run in re.findall("`+", text))])


def fenced(text: str, language: str = "") -> str:
    """Outside text for a reader of Markdown, in a fence that nothing in it can close."""
    text = plain(text).rstrip("\n")
    fence = fence_for(text, 3)
    return f"{fence}{language}\n{text}\n{fence}"
