"""Finds known secrets in text, in each usual encoding, and in a time that does not grow with their number."""

import base64
import html
import json
import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple
from urllib.parse import quote, quote_plus

from harness.secrets.looks import is_in_short_pieces
from harness.secrets.shapes import Sighting
from harness.secrets.values import Secret
from tools.diffs import common_ends

_PIECE = 4  # bytes, which are one machine word. Fewer of a secret give nothing away
_FEW = 12  # needles; searching for each of so many is as quick as looking the text's pieces up
_SHORTEST_ENCODED = 8  # bytes; the base64 of less could occur by chance
_END = 10  # bytes of a random secret's start or end, which give it away where a program has cut it short
_ISSUER = re.compile(rb"(?:[a-z\d]{1,12}[-_])+")  # such as `sk-ant-api03-`, which documents quote
_WORD_BYTE = re.compile(rb"\w")
_ESCAPE = re.compile(rb"(?:\\[nrt]|%[0-9A-F]{2}|\dm)\Z")  # these end in a letter, but are no part of a word


class Needle(NamedTuple):
    text: bytes
    start: int  # of the secret within it
    end: int
    label: str  # empty for a provider key
    in_words: bool = False
    around: tuple[bytes, bytes] = (b"", b"")  # the rest of the secret, where `text` is only a part


class Needles:
    def __init__(self, needles: Iterable[Needle]) -> None:
        """Of two with one text, the first counts."""
        self._all = list({needle.text: needle for needle in reversed(list(needles))}.values())[::-1]
        self._longest = max((len(needle.text) for needle in self._all), default=0)
        self._short: set[int] = set()
        self._by_piece: dict[int, list[int]] = defaultdict(list)
        self._by_head: dict[bytes, list[Needle]] = defaultdict(list)
        self._by_tail: dict[bytes, list[Needle]] = defaultdict(list)
        for number, needle in enumerate(self._all):
            self._by_head[needle.text[:_PIECE]].append(needle)
            self._by_tail[needle.text[-_PIECE:]].append(needle)
            # Wherever it lies, one of any four overlapping pieces is aligned. Its end varies more than its start.
            if len(end := needle.text[1 - 2 * _PIECE :]) < 2 * _PIECE - 1:
                self._short.add(number)
            else:
                for shift in range(_PIECE):
                    self._by_piece[_pieces(end[shift:])[0]].append(number)

    def find(self, data: bytes) -> Iterator[Sighting]:
        for needle in self._candidates(data):
            at = data.find(needle.text)
            while at >= 0:
                if not (needle.in_words and _is_in_a_word(data, at, needle)):
                    start, end, (before, after) = at + needle.start, at + needle.end, needle.around
                    start -= common_ends(before[::-1], data[max(0, start - len(before)) : start][::-1])[0]
                    yield Sighting(start, end + common_ends(after, data[end : end + len(after)])[0], needle.label)
                at = data.find(needle.text, at + needle.end)

    def find_escaped(self, data: bytes) -> Iterator[Sighting]:
        """Those with backslashes put in. Each shell and language has its own list of the characters that get one."""
        if b"\\" in data and (found := list(self.find(data.replace(b"\\", b"")))):
            gaps = [each.start() - count for count, each in enumerate(re.finditer(rb"\\", data))]
            for start, end, label in found:
                first, last = bisect_right(gaps, start), bisect_left(gaps, end)
                if first < last:
                    yield Sighting(start + first, end + last, label)

    def unfinished(self, data: bytes) -> int:
        """How many bytes at the end are the start of a secret."""
        return max((len(data) - start for start, _ in self._begun_before(data, len(data))), default=0)

    def cut_short(self, data: bytes, gap_start: int, gap_end: int) -> Iterator[Sighting]:
        """Parts of secrets on either side of a gap. A part of one in words would be a word itself, so it stays."""
        for start, needle in self._begun_before(data, gap_start):
            if not needle.in_words:
                yield Sighting(start, gap_start, needle.label)
        line = data[gap_end : gap_end + self._longest].partition(b"\n")[0]
        for end in range(_PIECE, len(line) + 1):
            for needle in self._by_tail.get(line[end - _PIECE : end], ()):
                if not needle.in_words and needle.text.endswith(line[:end]):
                    yield Sighting(gap_end, gap_end + end, needle.label)

    def _begun_before(self, data: bytes, end: int) -> Iterator[tuple[int, Needle]]:
        line = data[max(0, end - self._longest) : end].rpartition(b"\n")[2]
        for at in range(len(line) - _PIECE + 1):
            for needle in self._by_head.get(line[at : at + _PIECE], ()):
                if needle.start + _PIECE <= len(line) - at < len(needle.text) and needle.text.startswith(line[at:]):
                    yield end - len(line) + at + needle.start, needle

    def _candidates(self, data: bytes) -> list[Needle]:
        if len(self._all) <= _FEW:
            return self._all
        present = self._by_piece.keys() & _pieces(data)
        return [self._all[number] for number in sorted(self._short.union(*map(self._by_piece.__getitem__, present)))]


def needles_of(secrets: Iterable[Secret]) -> Iterator[Needle]:
    for secret in sorted(secrets):
        label = re.sub(r"[^\w .-]", "_", secret.label, flags=re.ASCII)[:100] or "value"
        before, value, after = (part.encode(errors="replace") for part in (secret.before, secret.value, secret.after))
        if b"\n" not in value:
            yield Needle(before + value + after, len(before), len(before + value), label, secret.in_words)
            if not before:
                yield from (Needle(text, 0, len(text), label) for text in sorted(set(_encoded(value)) - {value}))
                yield from ends_of(value, label)


def ends_of(value: bytes, label: str) -> Iterator[Needle]:
    issuer = _ISSUER.match(value)
    for at in (issuer.end() if issuer else 0, len(value) - _END) if len(value) > _END else ():
        if len(text := value[at : at + _END]) == _END and is_in_short_pieces(text.decode(errors="replace")):
            yield Needle(text, 0, _END, label, around=(value[:at], value[at + _END :]))


def _encoded(value: bytes) -> Iterator[bytes]:
    text = value.decode()
    in_urls = [quote(text, safe=""), quote(text), quote(text, safe="!'()*"), quote_plus(text)]
    in_urls += [re.sub(r"%..", lambda found: found[0].lower(), each) for each in in_urls]
    in_json = json.dumps(text)[1:-1]
    quoted = [in_json, re.sub("[<>&]", lambda found: f"\\u{ord(found[0]):04x}", in_json), html.escape(text)]
    quoted += [text.replace("'", spelling) for spelling in ("''", "'\\''", "'\"'\"'")]  # in SQL and YAML, and in shells
    if len(bare := text.replace("\\", "")) >= _SHORTEST_ENCODED:  # for `find_escaped`
        quoted.append(bare)
    yield from (each.encode() for each in (*in_urls, *quoted))
    for shift in range(3) if len(value) >= _SHORTEST_ENCODED else ():
        for encode in (base64.b64encode, base64.urlsafe_b64encode):
            # Only the characters that depend on nothing but the value, wherever in the encoded text it begins.
            yield encode(bytes(shift) + value)[(shift * 4 + 2) // 3 : (shift + len(value)) * 4 // 3]


def _pieces(data: bytes) -> memoryview:
    return memoryview(data)[: len(data) - len(data) % _PIECE].cast("I")


def _is_in_a_word(data: bytes, at: int, needle: Needle) -> bool:
    if not needle.start and at and _WORD_BYTE.match(data, at - 1) and not _ESCAPE.search(data, max(0, at - 3), at):
        return True
    return bool(_WORD_BYTE.match(data, at + needle.end))
