"""Paths and identifiers in text, and the ones that the work has used most."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from harness.log.entries import Item
from harness.log.tokens import text_tokens
from harness.window.transcript import call_text

_WORD = re.compile(r"[A-Za-z_]\w{3,}", re.ASCII)
_LIKE_CODE = re.compile(r"[A-Za-z\d]_|_[A-Za-z]|[a-z\d][A-Z]|[A-Z]{2}[a-z]")
_PATH = re.compile(r"(?<![\w./-])[\w./-]*\w\.[A-Za-z]\w{0,4}(?![\w(/])", re.ASCII)
LONGEST_NAME = 100  # beyond this it is data, such as a hash or base64
CALL_WEIGHT = 3  # a name that the model has used itself, against one that it was shown


def identifiers(text: str) -> set[str]:
    """Words that only code would spell so, with an underscore or an inner capital."""
    return {word for word in set(_WORD.findall(text)) if len(word) <= LONGEST_NAME and _LIKE_CODE.search(word)}


def paths(text: str) -> set[str]:
    return {path for path in _PATH.findall(text) if "/" in path and len(path) <= LONGEST_NAME}


def most_used(weighted: Iterable[tuple[Item, float]], in_view: str, root: str, tokens: int) -> Sequence[str]:
    """As many as fit `tokens`, of those that are not `in_view` anyway. Paths under `root` are made relative."""

    def names(text: str) -> set[str]:
        text = text.replace(f"{root}/", "")
        return identifiers(text) | paths(text)

    uses = Counter[str]()
    for item, weight in weighted:
        calls = item.message.calls
        for name in names("\n".join([item.message.text, *map(call_text, calls)])):
            uses[name] += weight * (CALL_WEIGHT if calls else 1)  # type: ignore[assignment]
    chosen, known = [], names(in_view)
    for name in sorted(uses.keys() - known, key=lambda name: (-uses[name], name)):
        if (tokens := tokens - text_tokens(f" {name}")) < 0:
            break
        chosen.append(name)
    return chosen
