"""Cuts a chain such as `npm test && git push` into steps, so that only git's steps get what git needs."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from harness.policy.actions import Part, is_settled, only_reads, writes_git
from harness.policy.shell import holds_list, parts_of
from tools.syntax import parse

if TYPE_CHECKING:
    from tree_sitter import Node

# Each step has a new shell, to which only the working folder carries over. These set or use more of a shell's state.
_STATEFUL_NODES = {
    *("&", "((", "declaration_command", "unset_command", "function_definition", "for_statement"),
    *("c_style_for_statement", "arithmetic_expansion", "expansion", "special_variable_name"),
}
_STATEFUL_COMMANDS = {
    *(".", "source", "eval", "exec", "exit", "return", "set", "shopt", "alias", "trap", "umask", "ulimit", "read"),
    *("mapfile", "readarray", "let", "getopts", "hash", "enable", "builtin", "pushd", "popd", "coproc"),
}
_STATEFUL_VARIABLES = (b"OLDPWD", b"PIPESTATUS", b"SECONDS", b"BASH_REMATCH", b"_")


class Step(NamedTuple):
    after: str
    command: str
    parts: Sequence[Part]

    @property
    def is_remote(self) -> bool:
        return any(part.kind == "remote" for part in self.parts)


def steps_of(command: str, parts: Sequence[Part], cwd: Path, *, observed: bool) -> list[Step]:
    """Empty unless the command has to be cut, and does the same when it is.

    A step that reaches a remote runs outside the sandbox. Unless writes are `observed`, only git's may change `.git`.
    """
    if not _is_mixed(parts, observed) or any(map(_keeps_state, parts)):
        return []
    source = os.fsencode(command)
    tree = parse("bash", source)
    if tree is None or tree.root_node.has_error or _shares_state(tree.root_node):
        return []
    steps = []
    for after, text in _pieces(source, tree.root_node):
        own = parts_of(text, cwd)
        if own is None or _is_mixed(own, observed) or not (observed or _is_git_alone(own) or not writes_git(own)):
            return []
        steps.append(Step(after, text, own))
    judged = sorted(part.text for part in parts)
    return steps if judged == sorted(part.text for step in steps for part in step.parts) else []


def _is_mixed(parts: Sequence[Part], observed: bool) -> bool:
    if any(part.kind == "remote" for part in parts):
        return any(part.kind != "remote" and (part.searches or not only_reads([part])) for part in parts)
    return not observed and writes_git(parts) and any(part.kind == "opaque" for part in parts)


def _is_git_alone(parts: Sequence[Part]) -> bool:
    """Not even a redirect, since an earlier step may have put a link into `.git` in its target's place."""
    return all(writes_git([part]) or only_reads([part]) for part in parts)


def _keeps_state(part: Part) -> bool:
    name = part.words[:1]
    stateful = not _STATEFUL_COMMANDS.isdisjoint(name) or (name in (("cd",), ("printf",)) and part.kind == "opaque")
    return stateful or not is_settled(name)


def _shares_state(node: Node) -> bool:
    return any(
        child.type in _STATEFUL_NODES
        or (child.type == "variable_assignment" and node.type != "command")
        or (child.type == "variable_name" and child.text in _STATEFUL_VARIABLES)
        or _shares_state(child)
        for child in node.children
    )


def _pieces(source: bytes, program: Node) -> Iterator[tuple[str, str]]:
    for statement in program.named_children:
        if statement.type == "comment":
            continue
        after, start = ";", statement.start_byte
        for operator in _operators(statement):
            yield after, os.fsdecode(source[start : operator.start_byte])
            after, start = operator.type, operator.end_byte
        yield after, os.fsdecode(source[start : statement.end_byte])


def _operators(node: Node) -> Iterator[Node]:
    if node.type == "list":
        for child in node.children:
            yield from [child] if child.type in ("&&", "||") else _operators(child)
    elif holds_list(node):
        yield from _operators(node.children[0])
