"""The files that a message names: `@path`, `@"a path"`, and images in any of the ways that terminals paste them."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

from harness.paths import real

LONGEST_PATH = 1_000
# Terminals escape ASCII blanks only, and the name of a macOS screenshot holds a narrow space.
_BARE = rf"(?:\\.|[^ \t\r\n\\]){{1,{LONGEST_PATH}}}"
_QUOTED = rf"\"[^\"\n]{{1,{LONGEST_PATH}}}\"|'(?:'\\''|[^'\n]){{1,{LONGEST_PATH}}}'"
_MENTION = re.compile(rf"(?<![^\s(\[])@({_QUOTED}|{_BARE})")
_WORD = re.compile(rf"(?<!\S)(?:{_QUOTED}|{_BARE})")
_IMAGE = re.compile(r"\.(png|jpe?g|gif|webp|bmp|tiff?)\W*$", re.IGNORECASE)
_LINE_RANGE = re.compile(r"[:#]L?\d+([-:]L?\d+)?$")


def mentioned(text: str, root: Path) -> list[Path]:
    return _existing(_MENTION.findall(text), root) if "@" in text else []


def pasted_images(text: str, root: Path) -> list[Path]:
    words = [word for word in _WORD.findall(text) if _IMAGE.search(word[-20:])]
    whole_lines = [
        line.strip() for line in text.split("\n") if line.startswith(("/", "~/")) and _IMAGE.search(line[-20:])
    ]
    return [path for path in _existing(words + whole_lines, root) if path.is_file()]


def locate(word: str, root: Path) -> Path | None:
    for name in _readings(word):
        path = os.path.join(root, os.path.expanduser(name)) if name and "\0" not in name else ""
        if os.path.exists(path):
            return real(path)
    return None


def _existing(words: list[str], root: Path) -> list[Path]:
    return list(dict.fromkeys(filter(None, (locate(word, root) for word in dict.fromkeys(words)))))


def _readings(word: str) -> Iterator[str]:
    if len(word) > 2 and word[0] == word[-1] and word[0] in "\"'":
        yield word[1:-1].replace("'\\''", "'")
        return
    for bare in (word, trimmed := word.rstrip(".,;:!?)]'\""), _LINE_RANGE.sub("", trimmed)):
        if bare.strip(".") or word in (".", ".."):
            yield bare
            yield unquote(bare.removeprefix("file://")) if bare.startswith("file://") else re.sub(r"\\(.)", r"\1", bare)
