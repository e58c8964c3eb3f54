"""Argument names that models bring from other agents."""

from typing import Any

PATH_SPELLINGS = ("file_path", "filePath", "filepath", "filename", "file")


def respelled(raw: dict[str, Any], **spellings: tuple[str, ...]) -> dict[str, Any]:
    """`raw` with each argument under its own name, where it came under one of the others."""
    mended = dict(raw)
    for name, others in spellings.items():
        for other in others:
            if other in mended and name not in mended:
                mended[name] = mended.pop(other)
    return mended
