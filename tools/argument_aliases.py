"""Argument names that models bring from other agents."""

from typing import Any

PATH_ALIASES = ("file_path", "filePath", "filepath", "filename", "file")


def with_aliases(raw: dict[str, Any], **aliases: tuple[str, ...]) -> dict[str, Any]:
    """`raw` with each argument under its own name, where it came under one of the others."""
    renamed = dict(raw)
    for name, others in aliases.items():
        for other in others:
            if other in renamed and name not in renamed:
                renamed[name] = renamed.pop(other)
    return renamed
