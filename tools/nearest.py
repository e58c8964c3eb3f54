"""Why a piece of text was not found in a file, in words that let the next attempt succeed."""

import itertools
import re
import unicodedata
from collections.abc import Iterator

from tools.diffs import common_ends

_SHOWN_LINES = 30
_SHOWN_CHARACTERS = 2_000
_LIKENESS = 60  # below this score out of 100, the nearest text would only mislead
_CANDIDATES = 50
_NAMED = 3  # differences: enough to show what kind they are
_TYPOGRAPHY = str.maketrans("‘’“”–—", "''\"\"--")


def explain_miss(text: str, old: str, new: str) -> str:
    applied = " The new text is already there." if len(new.strip()) > 20 and new not in old and new in text else ""
    found = _nearest(text, old)
    if found is None:
        return f"Nothing like it is there.{applied} Read the file again."
    first, lines = found
    near = "\n".join(lines)
    shown = "\n".join(lines[:_SHOWN_LINES])[:_SHOWN_CHARACTERS]
    cut = "\n[and so on]" if len(shown) < len(near) else ""
    return f"{_difference(old, near, first)}{applied} The nearest text, from line {first}:\n{shown}{cut}"


def _nearest(text: str, old: str) -> tuple[int, list[str]] | None:
    from rapidfuzz import fuzz, process

    lines, wanted = text.split("\n"), old.strip("\n").split("\n")
    starts: set[int] = set()
    # The longest lines say most about where the text belongs.
    for index in sorted(range(len(wanted)), key=lambda index: -len(wanted[index].strip()))[:3]:
        probe = _composed(wanted[index].strip()[:200])
        alike = process.extract(
            probe, lines, scorer=fuzz.ratio, processor=lambda line: _composed(line.strip()), limit=_CANDIDATES
        )
        starts.update(max(0, at - index) for _, _, at in alike)
    goal = _as_seen(old)[:_SHOWN_CHARACTERS]

    def likeness(start: int) -> float:
        window = _as_seen("\n".join(lines[start : start + len(wanted)]))[: 2 * _SHOWN_CHARACTERS]
        return max(fuzz.ratio(goal, window), fuzz.partial_ratio(goal, window) - 5 if len(window) > len(goal) else 0)

    best = max(sorted(starts), key=likeness)
    return (best + 1, lines[best : best + len(wanted)]) if likeness(best) >= _LIKENESS else None


def _difference(old: str, near: str, first: int) -> str:
    if _squeezed(old) in _squeezed(near):
        tabs = {(True, False): " (the file has tabs)", (False, True): " (the file has spaces)"}
        kind = f"Only whitespace differs{tabs.get((chr(9) in near, chr(9) in old), '')}. "
    elif _squeezed(old.translate(_TYPOGRAPHY)) in _squeezed(near.translate(_TYPOGRAPHY)):
        kind = "Quotes or dashes differ. "
    elif _as_seen(old) in _as_seen(near):
        kind = "Only the way that accents are stored differs. "
    else:
        kind = ""
    for number, (given, real) in enumerate(zip(old.strip("\n").split("\n"), near.split("\n"), strict=False), first):
        if given != real and not (number == first and real.endswith(given)):
            start = max(0, common_ends(given, real)[0] - 30)
            quoted = f"Line {number} has {real[start : start + 80]!r} where old has {given[start : start + 80]!r}."
            return " ".join([kind + quoted, *[*dict.fromkeys(_unseen(given[start:], real[start:]))][:_NAMED]])
    return f"{kind}The line breaks at its ends differ."


def _unseen(given: str, real: str) -> Iterator[str]:
    """Differences outside ASCII, by code point: an accent, a space or a letter may look like another."""
    from rapidfuzz.distance import Levenshtein

    ours, theirs = (_letters(text[:_SHOWN_CHARACTERS]) for text in (given, real))
    for change in Levenshtein.opcodes(*([_composed(letter) for letter in side] for side in (ours, theirs))):
        mine, its = ours[change.src_start : change.src_end], theirs[change.dest_start : change.dest_end]
        if change.tag == "insert" and change.src_start in (0, len(ours)) and "".join(its).isprintable():
            continue  # old may be only a part of the line
        for one, other in itertools.zip_longest(mine, its, fillvalue=""):
            if one != other and not (one + other).isascii():
                yield f"The file has {_spelt(other)} where old has {_spelt(one)}."


def _letters(text: str) -> list[str]:
    """Each with the marks that compose with it."""
    letters: list[str] = []
    for point in text:
        joins = letters and len(_composed(letters[-1] + point)) == 1
        letters.append(letters.pop() + point if joins else point)
    return letters


def _spelt(text: str) -> str:
    return " + ".join(f"U+{ord(letter):04X} {unicodedata.name(letter, '')}".strip() for letter in text) or "nothing"


def _composed(text: str) -> str:
    return unicodedata.normalize("NFC", text)


def _as_seen(text: str) -> str:
    return _squeezed(_composed(text))


def _squeezed(text: str) -> str:
    return re.sub(r"\s+", "", text)
