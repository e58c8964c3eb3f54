"""File names that look the same and are not: accents composed or apart, kinds of space, another locale's bytes."""

import os
import re
import unicodedata
from contextlib import suppress
from pathlib import Path


def as_on_disk(path: Path) -> Path:
    """Each missing part is replaced by the one existing name that looks like it, if there is exactly one."""
    try:
        os.fsencode(path)
    except UnicodeEncodeError:  # the locale has no such characters, so a name with them is in UTF-8
        path = Path(*(os.fsdecode(part.encode(errors="surrogateescape")) for part in path.parts))
    if os.path.lexists(path):
        return path
    found = Path()
    for part in path.parts:
        if (" " in part or not part.isascii()) and not os.path.lexists(found / part):
            with suppress(OSError):
                alike = [name for name in os.listdir(found) if folded(name) == folded(part)]
                part = alike[0] if len(alike) == 1 else part
        found /= part
    return found


def readable(name: str) -> str:
    """Names are nearly always saved in UTF-8, whatever the locale says."""
    with suppress(UnicodeError):
        return name if name.isascii() else os.fsencode(name).decode()
    return name


def folded(name: str) -> str:
    return re.sub(r"\s", " ", unicodedata.normalize("NFC", readable(name)))
