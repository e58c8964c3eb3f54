"""A query is plain text. This is what is looked for in it, and which part of a passage answers it."""

import re
from typing import NamedTuple

from harness.features.recall.passages import Passage

MOST_CHARACTERS = 500
MOST_WORDS = 24
EXCERPT_CHARACTERS = 400
_COMMON = re.compile(
    "an?|and|are|as|at|be|by|did|do|does|for|from|how|i|in|is|it|of|on|or|that|the|this|to|was|we|what|when|where"
    "|which|who|why|with|you"
)
_IDENTIFIER = re.compile(r"\w[_./:-]+\w|[a-z][A-Z]|[^\W\d]\d|\d[^\W\d]")
_STEM = 5  # letters that the forms of one word usually share


class Query(NamedTuple):
    text: str
    words: list[str]
    identifiers: list[str]  # also looked for inside longer words

    @classmethod
    def of(cls, typed: str) -> "Query":
        text = " ".join(typed.replace("\0", " ")[:MOST_CHARACTERS].split())
        if len(text) > 2 and text[0] == text[-1] and text[0] in "\"'`":
            text = text[1:-1]
        words = list(dict.fromkeys(re.findall(r"[^\W_]+", text.lower())))
        names = [word.strip("\"'`(),.?") for word in text.split() if _IDENTIFIER.search(word)]
        telling = [word for word in words if not _COMMON.fullmatch(word)] or words
        return cls(text, telling[:MOST_WORDS], [name for name in names[:MOST_WORDS] if name != text])

    def is_in(self, text: str) -> bool:
        """Whether the text has one of its identifiers, or all of its words."""
        text = text.lower()
        return any(name.lower() in text for name in self.identifiers) or all(
            word[:_STEM] in text for word in self.words
        )

    def fit(self, line: str) -> int:
        """How well one line answers."""
        line = " ".join(line.lower().split())
        whole = MOST_WORDS * 4 if self.text.lower() in line else 0
        names = sum(name.lower() in line for name in self.identifiers)
        return whole + 2 * names + sum(word[:_STEM] in line for word in self.words)


class Excerpt(NamedTuple):
    text: str
    best: str  # the part that matched, by which copies are known


def excerpt(passage: Passage, query: Query) -> Excerpt:
    lines = passage.text.split("\n")
    at = max(range(len(lines)), key=lambda index: query.fit(lines[index]))
    line = lines[at]
    if len(line) > EXCERPT_CHARACTERS:
        needles = (query.text, *query.identifiers, *sorted(query.words, key=len, reverse=True))
        found = next((place for needle in needles if (place := line.lower().find(needle.lower())) >= 0), 0)
        start = max(0, found - EXCERPT_CHARACTERS // 3)
        part = line[start : start + EXCERPT_CHARACTERS]
        return Excerpt(f"{'…' if start else ''}{part}{'…' if start + len(part) < len(line) else ''}", part)
    low, high, room = at, at + 1, EXCERPT_CHARACTERS - len(line)
    for _ in lines:
        if high < len(lines) and len(lines[high]) < room:
            room, high = room - len(lines[high]) - 1, high + 1
        if low and len(lines[low - 1]) < room:
            room, low = room - len(lines[low - 1]) - 1, low - 1
    return Excerpt("\n".join(lines[low:high]), line if query.fit(line) else passage.text)


def parts_of(passage: Passage) -> list[str]:
    """Pieces of an excerpt's size that start at a line or a sentence, and overlap by about half."""
    text, starts = passage.text, [0]
    for boundary in re.finditer(r"\n|(?<=[.!?]) ", text):
        if boundary.end() - starts[-1] >= EXCERPT_CHARACTERS // 3 and len(text) - starts[-1] > EXCERPT_CHARACTERS // 2:
            starts.append(boundary.end())
    ends = [*starts[2:], len(text), len(text)]
    return [text[start:end].strip()[:EXCERPT_CHARACTERS] for start, end in zip(starts, ends, strict=False)]
