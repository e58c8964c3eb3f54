"""The value of a word of a shell command, where that can be known before it runs."""

from __future__ import annotations

import glob
import os
import re
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from harness.policy.actions import Unknown
from tools.shells import runs_zsh

if TYPE_CHECKING:
    from tree_sitter import Node

MOST_MATCHES = 200  # each is resolved and judged, which must stay within milliseconds


def source_of(node: Node) -> str:
    return os.fsdecode(node.text or b"")


def value_of(node: Node) -> str:
    """The word without its quotes, and with the home folder filled in."""
    pieces = _pieces(node)
    if pieces is None:
        return Unknown(source_of(node))
    bare = "".join("_" if quoted else text for text, quoted in pieces)
    if re.search(r"\{.*(,|\.\.).*\}|^~[^/]|[$`]|\[[:^=.]|=~", bare):
        return Unknown(source_of(node))
    if bare.startswith("~"):
        pieces[:1] = [(os.path.expanduser("~"), True), (pieces[0][0][1:], False)]
    text = "".join(text for text, _ in pieces)
    if not re.search(r"[*?]|\[.*\]", bare):
        return text
    word = Glob(text)
    word.pattern = "".join(glob.escape(text) if quoted else text for text, quoted in pieces)
    return word


class Glob(str):
    pattern: str


def expanded(word: str, folders: frozenset[Path]) -> list[str]:
    if not isinstance(word, Glob):
        return [word]
    if word.pattern.count("*/") > 1 or re.search(r"(^|/)\.[*?\[]", word.pattern):  # slow, or may match `..`
        return [Unknown(word)]
    if "**/" in word.pattern and runs_zsh():  # which goes down to any depth
        return [Unknown(word)]
    matches = (match for folder in folders for match in glob.iglob(word.pattern, root_dir=folder))
    found = sorted(islice(matches, MOST_MATCHES + 1))
    return [Unknown(word)] if len(found) > MOST_MATCHES else found or [str(word)]


def _pieces(node: Node) -> list[tuple[str, bool]] | None:
    """Runs of text, each with whether it was quoted."""
    text = source_of(node)
    match node.type:
        case "word" | "number" | "test_operator" | "extglob_pattern" if not node.named_children:
            return [(run[1:], True) if run[0] == "\\" else (run, False) for run in re.findall(r"\\.?|[^\\]+", text)]
        case "raw_string":
            return [(text[1:-1], True)]
        case "string" if home := re.fullmatch(r'"\$(?:HOME|\{HOME\})(/[^$`\\]*)?"', text):
            return [(os.path.expanduser("~") + (home[1] or ""), True)]
        case "string" if not re.search(r'`|\$[^"|)/ ]', re.sub(r"(?s)\\.", "_", text)):
            return [(re.sub(r'\\([$`"\\])|\\\n', r"\1", text[1:-1]), True)]
        case "simple_expansion" | "expansion" if text in ("$HOME", "${HOME}"):
            return [(os.path.expanduser("~"), True)]
        case "concatenation" | "command_name":
            inner = [_pieces(child) for child in node.children]
            return None if None in inner else [piece for pieces in inner for piece in pieces or ()]
    return None
