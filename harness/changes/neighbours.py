"""Which paths other sessions have changed lately, for commands whose own writes are not observed.

Every session appends to one file. It holds only hashes, so it tells nothing of a session that has been deleted.
"""

import contextlib
import hashlib
import os
from collections.abc import Iterable

from harness.paths import data_dir, private_dir, private_opener

HASH_BYTES = 8
MOST_BYTES = 4_000_000  # then it starts again; that is far more paths than change while one command runs


class Neighbours:
    def __init__(self, session_id: str) -> None:
        self._own, self._file = _hashed(session_id.encode()), data_dir() / "recent-writes"

    def tell(self, paths: Iterable[bytes]) -> None:
        if records := b"".join(self._own + _hashed(path) for path in paths):
            with contextlib.suppress(OSError):
                private_dir(self._file.parent)
                with open(self._file, "ab", buffering=0, opener=private_opener) as file:
                    if file.tell() > MOST_BYTES:
                        file.truncate(0)
                    file.write(records)

    def position(self) -> int:
        return os.path.getsize(self._file) if self._file.exists() else 0

    def changed(self, paths: Iterable[bytes], since: int) -> set[bytes]:
        """Those of `paths` that another session has told of since a `position`."""
        data = b""
        with contextlib.suppress(OSError), open(self._file, "rb") as file:
            file.seek(since if since <= self.position() else 0)
            data = file.read()
        records = (data[at : at + 2 * HASH_BYTES] for at in range(0, len(data), 2 * HASH_BYTES))
        theirs = {record[HASH_BYTES:] for record in records if not record.startswith(self._own)}
        return {path for path in paths if _hashed(path) in theirs} if theirs else set()


def _hashed(data: bytes) -> bytes:
    return hashlib.blake2b(data, digest_size=HASH_BYTES).digest()
