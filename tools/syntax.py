"""Tree-sitter parsers, and the syntax errors that a change brings into a file."""

import functools
import importlib
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from agent.text import one_line
from tools.diffs import common_ends
from tools.threads import stop_if_cancelled

if TYPE_CHECKING:
    from tree_sitter import Language, Node, Parser, Tree

PARSED_BYTES = 1_000_000  # larger source is generated
_PARSE_S = 2  # recovery from errors can take quadratic time
_FEED_BYTES = 16_000
_KEPT_TREES = 4  # a tree takes some 30 times the memory of its source
_ERRORS_SHOWN = 3  # later ones mostly follow from the first

_SUFFIXES = {
    "python": ".py .pyi .pyw",
    "javascript": ".js .jsx .mjs .cjs",
    "typescript": ".ts .mts .cts",
    "tsx": ".tsx",
    "go": ".go",
    "rust": ".rs",
    "java": ".java",
    "c": ".c",
    "cpp": ".h .cc .cpp .cxx .hh .hpp .hxx",
    "c_sharp": ".cs",
    "ruby": ".rb .rake .gemspec",
    "php": ".php",
    "bash": ".sh .bash",
}
_LANGUAGES = {suffix: language for language, suffixes in _SUFFIXES.items() for suffix in suffixes.split()}

_trees: dict[Path, tuple[bytes, "Tree"]] = {}


def language_of(path: Path) -> str | None:
    return _LANGUAGES.get(path.suffix.lower())


def parser_for(language: str) -> "Parser":
    """A new parser each time: they are cheap, and one cannot be shared between threads."""
    from tree_sitter import Parser

    return Parser(_grammar(language))


def parse(language: str, source: bytes, earlier: "Tree | None" = None) -> "Tree | None":
    """The tree, or None if the source is too big or too slow to parse."""
    if len(source) > PARSED_BYTES:
        return None
    parser = parser_for(language)
    deadline = time.monotonic() + _PARSE_S

    # The parser holds the interpreter's lock, so feeding it in pieces is what lets other threads run.
    def feed(start: int, _: object) -> bytes:
        return source[start : start + _FEED_BYTES] if time.monotonic() < deadline else b""

    tree = parser.parse(feed, earlier) if earlier else parser.parse(feed)
    stop_if_cancelled()
    return tree if time.monotonic() < deadline else None


def syntax_warning(path: Path, before: str, after: str) -> str:
    """Lines that name the errors which `after` has and `before` had not, or nothing."""
    language = language_of(path)
    if language is None or len(after) > PARSED_BYTES:
        return ""
    source = after.encode()
    tree = _parse_again(path, language, source)
    if tree is None or not tree.root_node.has_error:
        return ""
    old_source = before.encode()
    old_tree = parse(language, old_source)
    tree = parse(language, source)  # recovery from an error can go another way in a reused tree
    if old_tree is None or tree is None:
        return ""
    known = Counter((problem, line) for _, problem, line in _errors(old_tree, old_source))
    errors = list(_errors(tree, source))
    if len(errors) <= known.total():
        return ""
    fresh = [(number, problem, line) for number, problem, line in errors if (problem, line) not in known] or errors
    return "\n".join(f"Warning: {problem} at line {number}: {line}" for number, problem, line in fresh[:_ERRORS_SHOWN])


@functools.cache
def _grammar(language: str) -> "Language":
    from tree_sitter import Language

    module = importlib.import_module(f"tree_sitter_{'typescript' if language == 'tsx' else language}")
    return Language((getattr(module, f"language_{language}", None) or module.language)())


def _parse_again(path: Path, language: str, source: bytes) -> "Tree | None":
    """Parse only what differs from the last version of this file, since edits come in runs."""
    old, earlier = _trees.pop(path, (b"", None))
    if earlier is not None:
        start, tail = common_ends(old, source)
        old_end, new_end = len(old) - tail, len(source) - tail
        earlier.edit(start, old_end, new_end, _point(old, start), _point(old, old_end), _point(source, new_end))
    tree = parse(language, source, earlier)
    if tree is not None and not tree.root_node.has_error:
        _trees[path] = source, tree
        for stale in list(_trees)[:-_KEPT_TREES]:
            _trees.pop(stale, None)
    return tree


def _point(source: bytes, position: int) -> tuple[int, int]:
    return source.count(b"\n", 0, position), position - source.rfind(b"\n", 0, position) - 1


def _errors(tree: "Tree", source: bytes) -> Iterator[tuple[int, str, str]]:
    """The line number, the problem and the line's text, for each innermost error."""
    lines = source.split(b"\n")
    pending: list[Node] = [tree.root_node] if tree.root_node.has_error else []
    while pending:
        node = pending.pop()
        inner = [child for child in node.children if child.has_error]
        pending.extend(reversed(inner))
        if not inner:
            row = node.start_point[0]
            problem = f"syntax error (missing {node.type})" if node.is_missing else "syntax error"
            yield row + 1, problem, one_line(lines[row].decode())
