"""Where zsh, as `tools/shells.py` sets it, still reads a command otherwise than the parser of bash does."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from harness.policy.actions import is_settled
from harness.policy.words import source_of

if TYPE_CHECKING:
    from tree_sitter import Node


def parses_otherwise(node: Node) -> bool:
    if node.type == "file_redirect":  # `>! FILE` writes to FILE
        return any(source_of(target).startswith("!") for target in node.children_by_field_name("destination"))
    return node.type == "pipeline" and _may_change_folder(node.children[-1])  # which runs in the shell itself


def evaluates(words: Sequence[str]) -> bool:
    """These builtins take a number as arithmetic, which can set a variable or run a command."""
    name, *arguments = words
    if name == "printf":
        takes_number = not is_settled(arguments[:1]) or re.search(
            r"%(?!-?\d*s)", "".join(arguments[:1]).replace("%%", "")
        )
        return bool(takes_number) and not all(re.fullmatch(r"-?[\d.]+", word) for word in arguments[1:])
    if name == "exit":
        return not all(map(str.isdigit, arguments))
    return name in ("test", "[") and "-t" in arguments


def _may_change_folder(node: Node) -> bool:
    if node.type == "command":
        return any(re.sub(r"""['"\\]""", "", source_of(word)) == "cd" for word in node.children)
    return any(map(_may_change_folder, node.children))
