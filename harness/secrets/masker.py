"""Puts a mask in place of each secret. A mask never spans lines, and masking twice changes nothing more."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from harness.secrets.known import KnownSecrets
from harness.secrets.shapes import LONGEST_BYTES, PRIVATE_KEY, Sighting, find_shapes, in_diffs, known_key_lines
from harness.secrets.values import Secret

KEY_MASK = "[provider key removed]"
MASK = re.compile(rf"\[secret masked: [\w .-]{{1,100}}\]|{re.escape(KEY_MASK)}")
MASK_STARTS = ("[secret masked: ", KEY_MASK)
_MASK = re.compile(MASK.pattern.encode())
_ELLIPSIS = "…".encode()
_TELLING_PART = 4  # fewer characters of a secret give nothing away


class _Needle(NamedTuple):
    text: bytes
    start: int  # of the secret within it
    end: int
    label: str  # empty for a provider key


class Masker:
    reach = LONGEST_BYTES

    def __init__(self, known: KnownSecrets, provider_keys: Callable[[], Sequence[bytes]]) -> None:
        self.known, self._provider_keys = known, provider_keys
        self._prepared: tuple[frozenset[Secret], list[_Needle]] = frozenset(), []
        self._key_lines: set[bytes] = set()

    def text(self, text: str) -> str:
        data = text.encode(errors="surrogatepass")
        masked = self.part(data, 0, len(data))
        return text if masked is data else masked.decode(errors="surrogatepass")

    def part(self, data: bytes, start: int, end: int) -> bytes:
        """`data[start:end]`, judged with what lies round it. Each mask goes in the part where its secret begins."""
        pieces, done = [], start
        for found in self._find(data) if start < end else ():
            if found.start >= end:
                break
            if found.start >= done:
                mask = f"[secret masked: {found.label}]" if found.label else KEY_MASK
                pieces += [data[done : found.start], mask.encode()]
            done = max(done, found.end)
        return b"".join([*pieces, data[done:end]]) if pieces else data[done:end]

    def unfinished(self, data: bytes) -> int:
        """How many bytes at the end could be the start of a known secret whose rest is still to come."""
        longest = 0
        for needle in self._needles():
            at = data.rfind(needle.text[: needle.start + _TELLING_PART], -len(needle.text) + 1)
            if at >= 0 and needle.text.startswith(data[at:]):
                longest = max(longest, len(data) - at - needle.start)
        return longest

    def _needles(self) -> list[_Needle]:
        if (secrets := self.known.current()) is not self._prepared[0]:
            self._key_lines = {secret.value.encode() for secret in secrets if secret.label == PRIVATE_KEY}
            self._prepared = secrets, _needles(secret for secret in secrets if secret.label != PRIVATE_KEY)
        return [*(_Needle(key, 0, len(key), "") for key in self._provider_keys()), *self._prepared[1]]

    def _find(self, data: bytes) -> list[Sighting]:
        needles = [*self._needles(), *_needles(in_diffs(data))]
        found = [*(each for needle in needles for each in _occurrences(data, needle)), *find_shapes(data)]
        if self._key_lines:
            found += known_key_lines(data, self._key_lines)
        if _ELLIPSIS in data:
            found += _at_cuts(data, needles)
        if found and (masks := {at for mask in _MASK.finditer(data) for at in range(*mask.span())}):
            found = [each for each in found if each.start not in masks]
        return sorted(found, key=lambda each: each.start)  # stable, so a known name wins over a shape's


def without_keys(data: bytes, provider_keys: Sequence[bytes]) -> bytes:
    """For what keeps its other secrets, such as the user's own words."""
    for key in provider_keys:
        data = data.replace(key, KEY_MASK.encode())
    return data


def _needles(secrets: Iterable[Secret]) -> list[_Needle]:
    needles: dict[bytes, _Needle] = {}
    for secret in sorted(secrets):
        before, value, after = (part.encode(errors="replace") for part in (secret.before, secret.value, secret.after))
        label = re.sub(r"[^\w .-]", "_", secret.label, flags=re.ASCII)[:100] or "value"
        needle = _Needle(before + value + after, len(before), len(before + value), label)
        if b"\n" not in value:
            needles.setdefault(needle.text, needle)
    return list(needles.values())


def _at_cuts(data: bytes, needles: list[_Needle]) -> Iterator[Sighting]:
    """The start or the end of a secret, where an excerpt has cut through it."""
    for needle in needles:
        if len(secret := needle.text) == needle.end - needle.start:
            for start, _, _ in _occurrences(data, _Needle(secret[:_TELLING_PART], 0, 1, "")):
                part, cut, _ = data[start : start + len(secret) + len(_ELLIPSIS)].partition(_ELLIPSIS)
                if cut and secret.startswith(part):
                    yield Sighting(start, start + len(part), needle.label)
            for _, end, _ in _occurrences(data, _Needle(last := secret[-_TELLING_PART:], 0, len(last), "")):
                _, cut, part = data[max(0, end - len(secret) - len(_ELLIPSIS)) : end].rpartition(_ELLIPSIS)
                if cut and secret.endswith(part):
                    yield Sighting(end - len(part), end, needle.label)


def _occurrences(data: bytes, needle: _Needle) -> Iterator[Sighting]:
    at = data.find(needle.text)
    while at >= 0:
        yield Sighting(at + needle.start, at + needle.end, needle.label)
        at = data.find(needle.text, at + needle.end)
