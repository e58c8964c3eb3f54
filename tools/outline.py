"""The definitions in a source file, with their line ranges."""

import functools
import re
from collections.abc import Callable, Iterator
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


class Symbol(NamedTuple):
    names: tuple[str, ...]  # from the outermost container inwards
    first: int
    last: int
    depth: int

    def __str__(self) -> str:
        return f"{'.'.join(self.names)} {self.first}-{self.last}"


def outliner(path: Path, size: int) -> Callable[[int], str] | None:
    if language_of(path) is None or size > PARSED_BYTES:
        return None
    found = functools.cache(lambda: definitions(path))
    return lambda line: outline([definition for definition in found() if definition.last >= line])


def outline(found: list[Symbol]) -> str:
    """One definition a line. Where there are too many, inner ones and short ones go first."""
    kept = set(sorted(found, key=lambda each: (each.depth, each.first - each.last))[:_OUTLINE_ENTRIES])
    lines = [one_line(str(definition)) for definition in found if definition in kept]
    return "\n".join(lines + ([f"and {len(found) - len(lines)} more"] if len(found) > len(lines) else []))


def named(found: list[Symbol], symbol: str) -> list[Symbol]:
    wanted = _parts(symbol.removesuffix("()"))
    whole = [definition for definition in found if definition.names == wanted]
    return whole or [definition for definition in found if definition.names[-len(wanted) :] == wanted]


def definitions(path: Path) -> list[Symbol]:
    language = language_of(path)
    try:
        if language is None or path.stat().st_size > PARSED_BYTES:
            return []
        source = decode_text(path.read_bytes()).encode()
    except OSError:
        return []
    tree = parse(language, source)
    return list(_within(tree.root_node, source, (), 0, 0)) if tree else []


def _within(parent: "Node", source: bytes, outer: tuple[str, ...], depth: int, level: int) -> Iterator[Symbol]:
    for node in parent.named_children:
        name = _name(node, source)
        if name:
            names = outer + _parts(name)
            whole = parent if parent.type in _WRAPPERS else node
            end_row, end_column = whole.end_point
            yield Symbol(names, whole.start_point[0] + 1, end_row + (end_column > 0), depth)
            if node.type in _CONTAINERS:
                yield from _within(node, source, names, depth + 1, level + 1)
        elif level < _DEPTH and node.named_child_count:
            yield from _within(node, source, outer, depth, level + 1)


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
