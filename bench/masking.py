"""How fast masking is, and which ordinary files it alters: `python -m bench.masking FOLDER...`."""

import os
import secrets
import sys
import tempfile
import time
from pathlib import Path

from harness.secrets.known import KnownSecrets
from harness.secrets.masker import MASK, Masker
from tools.encoding import is_binary

KNOWN_VALUES = 20  # a well-filled .env
LARGEST_BYTES = 3_000_000


def main(folders: list[str]) -> None:
    with tempfile.TemporaryDirectory() as home:
        os.environ.clear()
        os.environ["HOME"] = home
        Path(home, ".env").write_text("".join(f"TOKEN_{n}={secrets.token_urlsafe(24)}\n" for n in range(KNOWN_VALUES)))
        masker = Masker(KnownSecrets(Path(home)), tuple)
        files = size = altered = 0
        seconds = 0.0
        for path in (path for folder in folders for path in Path(folder).rglob("*")):
            if not path.is_file() or path.stat().st_size > LARGEST_BYTES or is_binary(data := path.read_bytes()):
                continue
            began = time.process_time()
            masked = masker.part(data, 0, len(data))
            seconds += time.process_time() - began
            files, size, altered = files + 1, size + len(data), altered + (masked != data)
            if masked != data:
                print(path, *set(MASK.findall(masked.decode(errors="replace"))))
    print(f"{altered} of {files:,} files altered; {size / 1e6:.0f} MB at {size / 1e6 / seconds:.0f} MB/s of CPU time")


if __name__ == "__main__":
    main(sys.argv[1:])
