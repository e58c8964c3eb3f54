"""Puts a mask in place of each secret. A mask never spans lines, and masking twice changes nothing more."""

import re
from collections.abc import Callable, Iterator, Sequence

from harness.secrets.known import KnownSecrets
from harness.secrets.needles import Needle, Needles, ends_of, needles_of
from harness.secrets.shapes import (
    LONGEST_BYTES,
    PRIVATE_KEY,
    Sighting,
    find_shapes,
    in_diffs,
    known_key_lines,
    wrapped_base64,
)
from harness.secrets.values import Secret
from tools.masks import KEY_MASK, MASK, Masked, mask_for

_MASK = re.compile(MASK.pattern.encode())
_ELLIPSIS = re.compile("…".encode())


class Masker:
    reach = LONGEST_BYTES

    def __init__(self, known: KnownSecrets, provider_keys: Callable[[], Sequence[bytes]]) -> None:
        self.known, self._provider_keys = known, provider_keys
        self._prepared: tuple[frozenset[Secret], Sequence[bytes], Needles] = frozenset(), (), Needles(())
        self._key_lines: set[bytes] = set()

    def text(self, text: str) -> str:
        data = _bytes(text)
        masked = self.part(data, 0, len(data))
        return text if masked is data else _text(masked)

    def part(self, data: bytes, start: int, end: int) -> bytes:
        """`data[start:end]`, judged with what lies round it. Each mask goes in the part where its secret begins."""
        pieces, done = [], start
        for found in self._find(data) if start < end else ():
            if found.start >= end:
                break
            if found.start >= done:
                pieces += [data[done : found.start], mask_for(found.label).encode()]
            done = max(done, found.end)
        return b"".join([*pieces, data[done:end]]) if pieces else data[done:end]

    def secrets_in(self, text: str) -> list[Masked]:
        """What `text` would mask, by position in characters."""
        data, secrets, done, position = _bytes(text), [], 0, 0
        for start, end, label in self._find(data):
            first = position + len(_text(data[done:start]))
            done, position = end, first + len(_text(data[start:end]))
            secrets.append(Masked(first, position, mask_for(label)))
        return secrets

    def unfinished(self, data: bytes) -> int:
        """How many bytes at the end could be the start of a known secret whose rest is still to come."""
        return self._needles().unfinished(data)

    def _needles(self) -> Needles:
        secrets, keys = self.known.current(), self._provider_keys()
        if secrets is not self._prepared[0] or keys != self._prepared[1]:
            self._key_lines = {secret.value.encode() for secret in secrets if secret.label == PRIVATE_KEY}
            others = needles_of(secret for secret in secrets if secret.label != PRIVATE_KEY)
            own = (needle for key in keys for needle in (Needle(key, 0, len(key), ""), *ends_of(key, "")))
            self._prepared = secrets, keys, Needles([*own, *others])
        return self._prepared[2]

    def _find(self, data: bytes) -> list[Sighting]:
        """In order, and with those that overlap joined."""
        found = [*_known(data, self._needles())]
        if old_values := list(in_diffs(data)):
            found += _known(data, Needles(needles_of(old_values)))
        found += find_shapes(data)
        if self._key_lines:
            found += known_key_lines(data, self._key_lines)
        if found and (masks := {at for mask in _MASK.finditer(data) for at in range(*mask.span())}):
            found = [each for each in found if each.start not in masks]
        joined: list[Sighting] = []
        for each in sorted(found, key=lambda each: each.start):  # stable, so a known name wins over a shape's
            if joined and each.start < joined[-1].end:
                joined[-1] = joined[-1]._replace(end=max(each.end, joined[-1].end))
            else:
                joined.append(each)
        return joined


def without_keys(data: bytes, provider_keys: Sequence[bytes]) -> bytes:
    """For what keeps its other secrets, such as the user's own words."""
    for key in provider_keys:
        data = data.replace(key, KEY_MASK.encode())
    return data


def _known(data: bytes, needles: Needles) -> Iterator[Sighting]:
    """Whole, escaped, or cut through by an excerpt's ellipsis or by the line ends of base64."""
    yield from needles.find(data)
    yield from needles.find_escaped(data)
    for cut in _ELLIPSIS.finditer(data):
        yield from needles.cut_short(data, *cut.span())
    for start, end, width in wrapped_base64(data):
        for first, last, label in needles.find(data[start:end].replace(b"\n", b"")):
            for line in range(first // width, (last - 1) // width + 1):
                shift = start + line
                yield Sighting(shift + max(first, line * width), shift + min(last, (line + 1) * width), label)


def _bytes(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


def _text(data: bytes) -> str:
    return data.decode(errors="surrogatepass")
