"""The definitions in a source file, with their line ranges."""

import functools
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from agent.text import one_line
from tools.encoding import decode_text
from tools.syntax import PARSED_BYTES, language_of, parse

if TYPE_CHECKING:
    from tree_sitter import Node

_OUTLINE_ENTRIES = 40  # about 300 tokens
_DEPTH = 12  # definitions lie near the top; below this there are only expressions

# The grammars agree on what a node's name means, so one table serves them all.
_FUNCTIONS = frozenset(
    """function_definition function_declaration generator_function_declaration function_item function_signature_item
    method method_definition method_declaration singleton_method constructor_declaration property_declaration
    macro_definition preproc_function_def type_spec type_alias type_alias_declaration type_definition
    type_item""".split()  # noqa: SIM905
)
_CONTAINERS = frozenset(
    """class class_definition class_declaration abstract_class_declaration class_specifier interface_declaration
    struct_declaration struct_specifier struct_item union_specifier union_item record_declaration enum_declaration
    enum_specifier enum_item trait_declaration trait_item impl_item module mod_item internal_module
    namespace_definition namespace_declaration""".split()  # noqa: SIM905
)
_BINDINGS = frozenset({"variable_declarator", "public_field_definition"})
_FUNCTION_VALUES = frozenset({"arrow_function", "function_expression", "generator_function"})
_WRAPPERS = frozenset({"decorated_definition", "export_statement", "template_declaration"})
_COMMENTS = frozenset({"comment", "line_comment", "block_comment", "documentation_comment"})
_ATTRIBUTES = frozenset({"attribute_item", "decorator"})  # other grammars put theirs inside the definition


class Definition(NamedTuple):
    name: str  # with what encloses it, as in `Class.method`
    first: int  # from 1; it is the first line of the comments, decorators and attributes above it, if it has any
    last: int

    def __str__(self) -> str:
        return f"{self.name} {self.first}-{self.last}"


def definitions(name: str, lines: Sequence[str]) -> list[Definition]:
    """In order, each before those inside it. There are none without a grammar, or in source too big to parse."""
    language = language_of(Path(name))
    if language is None:
        return []
    source = "\n".join([*lines, ""]).encode(errors="replace")
    tree = parse(language, source)
    if tree is None:
        return []
    root, rows = tree.root_node, source.split(b"\n")
    return [
        Definition(".".join(names), _first_row(root, rows, node.start_point[0]) + 1, _last_row(node) + 1)
        for names, node in _within(root, source, (), 0)
    ]


def definitions_on_disk(path: Path) -> list[Definition]:
    try:
        if language_of(path) is None or path.stat().st_size > PARSED_BYTES:
            return []
        return definitions(path.name, decode_text(path.read_bytes()).split("\n"))
    except OSError:
        return []


def outliner(path: Path, size: int) -> Callable[[int], str] | None:
    if language_of(path) is None or size > PARSED_BYTES:
        return None
    found = functools.cache(lambda: definitions_on_disk(path))
    return lambda line: outline([definition for definition in found() if definition.last >= line])


def outline(found: list[Definition]) -> str:
    """One definition a line. Where there are too many, inner ones and short ones go first."""
    kept = set(sorted(found, key=lambda each: (each.name.count("."), each.first - each.last))[:_OUTLINE_ENTRIES])
    lines = [one_line(str(definition)) for definition in found if definition in kept]
    return "\n".join(lines + ([f"and {len(found) - len(lines)} more"] if len(found) > len(lines) else []))


def named(found: list[Definition], symbol: str) -> list[Definition]:
    wanted = ".".join(_parts(symbol.removesuffix("()")))
    whole = [definition for definition in found if definition.name == wanted]
    return whole or [definition for definition in found if definition.name.endswith(f".{wanted}")]


def _within(
    parent: "Node", source: bytes, outer: tuple[str, ...], level: int
) -> Iterator[tuple[tuple[str, ...], "Node"]]:
    for node in parent.named_children:
        names = outer
        if name := _name(node, source):
            names += _parts(name)
            yield names, parent if parent.type in _WRAPPERS else node
        if level < _DEPTH and node.named_child_count:
            yield from _within(node, source, names, level + 1)


def _first_row(root: "Node", rows: list[bytes], row: int) -> int:
    """Goes up by lines, since the grammars disagree on where in the tree a comment hangs."""
    above = row - 1
    while above >= 0:
        if not rows[above].strip():
            above -= 1
            continue
        indent = len(rows[above]) - len(rows[above].lstrip())
        node = root.descendant_for_point_range((above, indent), (above, indent + 1))
        while node is not None and node.type not in _COMMENTS | _ATTRIBUTES:
            node = node.parent
        if node is None or (node.type in _COMMENTS and above < row - 1):
            break
        (top, start), (bottom, end) = node.start_point, node.end_point
        if rows[top][:start].strip() or (node.type in _ATTRIBUTES and _is_code(rows[bottom][end:])):
            break
        row, above = top, top - 1
    return row


def _is_code(rest_of_line: bytes) -> bool:
    return bool(rest_of_line.strip()) and not rest_of_line.lstrip().startswith((b"/", b"#", b"@"))


def _last_row(node: "Node") -> int:
    row, column = node.end_point
    return row - (column == 0)


def _name(node: "Node", source: bytes) -> str:
    """What the node defines, or nothing."""
    kind, field = node.type, node.child_by_field_name
    if kind in _BINDINGS:
        value = field("value")
        if value is None or value.type not in _FUNCTION_VALUES:
            return ""
    elif (kind not in _FUNCTIONS and kind not in _CONTAINERS) or (kind.endswith("_specifier") and not field("body")):
        return ""
    name = field("name") or field("declarator") or (field("type") if kind == "impl_item" else None)
    while name is not None and name.type.endswith("_declarator") and name.named_child_count:
        name = name.child_by_field_name("declarator") or name.named_children[-1]
    if name is None:
        return ""
    text = source[name.start_byte : name.end_byte].decode()
    if receiver := field("receiver"):  # a Go method stands outside its type
        owner = re.search(rb"(\w+)(?:\[.*\])?\s*\)$", source[receiver.start_byte : receiver.end_byte])
        return f"{owner[1].decode()}.{text}" if owner else text
    return re.sub(r"<.*>", "", text)


def _parts(name: str) -> tuple[str, ...]:
    return tuple(re.split(r"\.|::", name.strip()))
