"""Hands the user the versions that an undo cannot merge back, so that a conflict puts none out of reach. It blocks."""

import hashlib
from collections.abc import Mapping, Sequence
from pathlib import Path

from harness.changes.blobs import Blobs
from harness.changes.preview import Name
from harness.paths import private_dir
from tools.saving import save


def write_out(versions: Mapping[bytes, Sequence[str]], blobs: Blobs, name: Name) -> Path:
    """Each path's blobs, oldest first, become `PATH.1`, `PATH.2` and so on. Returns the folder that holds them."""
    digest = hashlib.sha256(repr(sorted(versions.items())).encode()).hexdigest()
    folder = blobs.folder / "overwritten" / digest[:8]
    for path, saved in versions.items():
        for number, blob in enumerate(saved, 1):
            if not (file := folder / f"{name(path).lstrip('/')}.{number}").exists():
                private_dir(file.parent)
                save(file, blobs.chunks(blob), None, synced=False)
    return folder
