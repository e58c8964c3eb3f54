"""Slips in arguments that have only one meaning. Whatever is left unknown after these has the call refused."""

from typing import Any

from msgspec import Struct

PATH_ALIASES = ("file_path", "filePath", "filepath", "filename", "file")


def with_aliases(raw: dict[str, Any], **aliases: tuple[str, ...]) -> dict[str, Any]:
    """`raw` with each argument under its own name, where it came under one that other agents use."""
    renamed = dict(raw)
    for name, others in aliases.items():
        for other in others:
            if other in renamed and renamed.get(name, renamed[other]) == renamed[other]:
                renamed[name] = renamed.pop(other)
    return renamed


def without_blanks(raw: dict[str, Any], arguments: type[Struct]) -> dict[str, Any]:
    """Some models fill every optional argument with zero or nothing."""
    fields = arguments.__struct_fields__
    optional = fields[len(fields) - len(arguments.__struct_defaults__) :]
    return {name: value for name, value in raw.items() if value or name not in optional}
