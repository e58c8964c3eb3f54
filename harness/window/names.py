"""Paths and identifiers in text, and the ones that the work has used most."""

import functools
import re
from collections import defaultdict
from collections.abc import Iterable

import msgspec

from harness.log.entries import Item
from harness.log.tokens import text_tokens
from harness.window.transcript import arguments_text

_WORD = re.compile(r"[A-Za-z_]\w{3,}", re.ASCII)
_LIKE_CODE = re.compile(r"[A-Za-z\d]_|_[A-Za-z]|[a-z\d][A-Z]|[A-Z]{2}[a-z]")
_PATH = re.compile(r"(?<![\w./-])[\w./-]*\w\.[A-Za-z]\w{0,4}(?![\w(/])", re.ASCII)
LONGEST_NAME = 100  # beyond this it is data, such as a hash or base64
ITEMS_REMEMBERED = 1_024  # each fold looks at the same recent items again
CALL_WEIGHT = 3  # a name that the model has used itself, against one that it was shown


def identifiers(text: str) -> set[str]:
    """Words that only code would spell so, with an underscore or an inner capital."""
    return {word for word in set(_WORD.findall(text)) if len(word) <= LONGEST_NAME and _LIKE_CODE.search(word)}


def most_used(weighted: Iterable[tuple[Item, float]], in_view: Iterable[Item], root: str, tokens: int) -> list[str]:
    """As many as fit `tokens`, of those that are not `in_view` anyway. Paths under `root` are made relative."""
    uses = defaultdict[str, float](float)
    for item, weight in weighted:
        weight *= CALL_WEIGHT if item.source == "reply" else 1
        for name in _names_in(item, root):
            uses[name] += weight
    chosen, known = [], {name for item in in_view for name in _names_in(item, root)}
    for name in sorted(sorted(uses.keys() - known), key=uses.__getitem__, reverse=True):
        if (tokens := tokens - text_tokens(f" {name}")) < 0:
            break
        chosen.append(name)
    return chosen


def _names_in(item: Item, root: str) -> list[str]:
    arguments = (arguments_text(list(msgspec.json.decode(call.arguments).values())) for call in item.message.calls)
    return _names("\n".join([item.message.text, *arguments]), root).split()


@functools.lru_cache(maxsize=ITEMS_REMEMBERED)
def _names(text: str, root: str) -> str:
    """With spaces between, which takes a fifth of a tuple's memory."""
    text = text.replace(f"{root}/", "")
    paths = {path for word in set(text.split()) if "/" in word for path in _PATH.findall(word[: LONGEST_NAME * 2])}
    return " ".join([*identifiers(text), *(path for path in paths if "/" in path and len(path) <= LONGEST_NAME)])
