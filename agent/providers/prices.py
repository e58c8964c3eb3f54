"""Prices and windows from genai-prices, looked up in a worker at most once a day and kept in a small file."""

import functools
import importlib.util
import os
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

import msgspec

from agent.model import Price

_WORKER_S = 60  # it takes under a second; this only bounds a hang


class Listing(msgspec.Struct, frozen=True):
    window: int | None = None
    price: Price | None = None
    fast_factor: float | None = None


Listings = dict[str, Listing | None]


class PriceList:
    def __init__(self, folder: Path, usual: tuple[str, ...] = ()) -> None:
        """The `usual` names ride along with any look-up, so that one worker serves a whole session."""
        self._file = folder / "prices.json"
        self._usual = usual
        self._lock = threading.Lock()
        self._known: Listings = {}

    def find(self, name: str) -> Listing | None:
        """`name` is PROVIDER/ID, as genai-prices has them; None if it does not. Blocks while the worker runs."""
        with self._lock:
            if name not in self._known:
                edition = _edition()
                self._known |= self._stored(edition)
                if name not in self._known:
                    with suppress(OSError, subprocess.SubprocessError, msgspec.DecodeError):
                        self._known |= _ask_worker(tuple(sorted({name, *self._usual})), edition)
                        self._store(edition)
            return self._known.get(name)

    def _stored(self, edition: str) -> Listings:
        try:
            stored, listings = msgspec.json.decode(self._file.read_bytes(), type=tuple[str, Listings])
        except (OSError, ValueError):
            return {}
        return listings if stored == edition else {}

    def _store(self, edition: str) -> None:
        self._file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        draft = self._file.with_suffix(f".{os.getpid()}")
        draft.write_bytes(msgspec.json.encode((edition, self._known)))
        draft.replace(self._file)


def _edition() -> str:
    """The package's version, our fields, and the date because prices are dated. `importlib.metadata` is slow."""
    spec = importlib.util.find_spec("genai_prices")
    installed = Path(spec.origin).parents[1].glob("genai_prices-*.dist-info") if spec and spec.origin else ()
    today = time.strftime("%Y-%m-%d", time.gmtime())
    return " ".join([*sorted(folder.stem for folder in installed), *Listing.__struct_fields__, today])


@functools.cache
def _ask_worker(names: tuple[str, ...], edition: str) -> Listings:
    command = [sys.executable, "-I", str(Path(__file__).with_name("price_worker.py")), *names]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=True, timeout=_WORKER_S)
    return msgspec.json.decode(done.stdout, type=Listings)
