"""What masking alters in real code bases, and how fast it is: `python -m bench.masking FOLDER...`.

Each folder is copied, with each example of an environment file beside it under the real name, as a new user would do.
"""

import os
import secrets
import shutil
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from harness.sandbox.guarded_files import secret_files_under
from harness.secrets.known import KnownSecrets
from harness.secrets.masker import Masker
from harness.secrets.names import EXAMPLE_NAME, SECRET_NAME
from harness.secrets.values import Secret
from tools.encoding import decode_text, is_binary

KNOWN_VALUES = (0, 20, 2_000)  # none, a well-filled .env, and a large Terraform state
LARGEST_BYTES = 1_000_000  # larger files are bundles and data
TIMED_BYTES = 20_000_000


def survey(top: Path) -> list[bytes]:
    """Prints each value that is masked in a file that is not secret. Returns those files."""
    for example in [path for path in top.rglob("*") if EXAMPLE_NAME.fullmatch(path.name) and path.is_file()]:
        shutil.copy(example, example.with_name(".env"))
    known = KnownSecrets(top)
    known.search_first(lambda: secret_files_under(top))
    masker, masked, texts = Masker(known, tuple), Counter[tuple[str, str]](), []
    for path in top.rglob("*"):
        if path.is_file() and not SECRET_NAME.fullmatch(path.name) and path.stat().st_size <= LARGEST_BYTES:
            texts += [] if is_binary(data := path.read_bytes()) else [data]
    for text in map(decode_text, texts):
        masked.update((mask, text[start:end]) for start, end, mask in masker.secrets_in(text))
    print(f"{top.name}: {len(texts):,} files, {len(known.current())} known values, {len(masked)} distinct masks")
    for (mask, value), count in sorted(masked.items()):
        print(f"  {count:4} {mask} {value[:70]}")
    return texts


def speed(texts: list[bytes], count: int, folder: Path) -> float:
    """In MB/s of CPU time."""
    known = KnownSecrets(folder)
    known.add([Secret("TOKEN", secrets.token_urlsafe(18)) for _ in range(count)])
    (masker := Masker(known, tuple)).text("builds the index")
    size, began = 0, time.process_time()
    for data in texts:
        masker.part(data, 0, len(data))
        if (size := size + len(data)) > TIMED_BYTES:
            break
    return size / 1e6 / (time.process_time() - began)


def main(folders: list[str]) -> None:
    with tempfile.TemporaryDirectory() as home:
        os.environ.clear()
        os.environ["HOME"] = home
        copies = (shutil.copytree(folder, Path(home, Path(folder).name), symlinks=True) for folder in folders)
        texts = [text for copy in copies for text in survey(copy)]
        for count in KNOWN_VALUES:
            print(f"With {count:,} known values: {speed(texts, count, Path(home)):.0f} MB/s")


if __name__ == "__main__":
    main(sys.argv[1:])
