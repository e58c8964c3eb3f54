"""Server-sent events as plain dicts.

The SDKs' own readers cost more for each event, hide `[DONE]`, and skip events that have no name.
"""

import json
from collections.abc import Iterator

import msgspec

from agent.provider import ProviderError
from agent.providers.decoding import DONE

_decode = msgspec.json.Decoder().decode


def parse(data: bytes) -> object:
    try:
        return _decode(data)
    except (ValueError, RecursionError):
        pass
    try:  # half a surrogate pair, which a delta may well hold and msgspec refuses
        return json.loads(data.decode(errors="replace"))
    except (ValueError, RecursionError):
        raise ProviderError("transient", "The server sent a malformed reply (not JSON)") from None


class EventReader:
    def __init__(self) -> None:
        self._unfinished: list[bytes] = []
        self._data: list[bytes] = []

    def feed(self, chunk: bytes) -> Iterator[object]:
        """The events that this chunk completes. An empty chunk ends the stream."""
        self._unfinished.append(chunk or b"\n\n")
        if chunk and b"\n" not in chunk:
            return
        *lines, rest = b"".join(self._unfinished).split(b"\n")
        self._unfinished = [rest]
        for line in lines:
            if line.startswith(b"data:"):
                self._data.append(line[5:])
            elif self._data and line in (b"", b"\r"):
                data = b"\n".join(self._data).strip()
                self._data.clear()
                if data:
                    yield DONE if data == b"[DONE]" else parse(data)
