"""Takes a shell command apart into the simple commands that it would run, and the paths that each would touch."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterable, Sequence
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from harness.paths import real
from harness.policy import zsh
from harness.policy.actions import Part, Unknown, is_settled
from harness.policy.git_commands import split_options
from harness.policy.programs import OPAQUE, action_of, script_of, unwrapped
from harness.policy.words import Glob, expanded, source_of, value_of
from tools.shells import runs_zsh
from tools.syntax import parse

if TYPE_CHECKING:
    from tree_sitter import Node

MOST_FOLDERS = 16  # that a command may be in at one point; each doubtful `cd` doubles them

_DEVICE = re.compile(r"/dev/(null|zero|u?random|std(in|out|err)|fd/[012])")
# In zsh, `histchars` says what starts a comment, and COLUMNS takes arithmetic, which can run a command.
_HARMLESS_VARIABLE = re.compile(r"(?!histchars)[a-z][a-z_\d]*|LANG|LC_\w+|TZ|NO_COLOR|GIT_(AUTHOR|COMMITTER)_\w+")
_HARMLESS_VALUE = re.compile(r"(?:GIT_)?EDITOR=(?:true|:)|(?:GH_|GIT_|AWS_)?PAGER=(?:cat)?|COLUMNS=\d+")
_LEFT_OUT = re.compile(r"--(?:exclude|ignore) .*|.* --(?:exclude|ignore)=.*")
_PLAIN_EXPANSION = re.compile(r"\$\{\w+(?:(?::-|##?|%%?)[\w./*-]*)?\}")
# The parser sees white space, a comment or a plain word in these, where bash does not.
_MISREAD = re.compile(r"[\r\f\v]|(?:\\\s|[)`])#|\{\w+\}[<>]")
# The parser fails on `<<END 2>&1 | tail`. Merging the two streams touches no file, so it can be left out.
_MERGE_AFTER_HEREDOC = re.compile(r"""( <<-? ?(['"]?)\w+\2) 2>&1(?= \| )""")
_BRANCHING = {"if_statement", "elif_clause", "else_clause", "case_statement", "case_item", "negated_command"}
_REPEATING = {"for_statement", "while_statement", "c_style_for_statement"}
_OWN_SHELL = {"subshell", "command_substitution", "process_substitution"}
# Bash evaluates these in ways that can run a command which is nowhere in the tree.
_EVALUATED = {
    *("arithmetic_expansion", "c_style_for_statement", "subscript", "expansion", "function_definition"),
    *("declaration_command", "unset_command"),
}


class Unparsed(Exception):
    pass


def parts_of(command: str, cwd: Path) -> tuple[Part, ...] | None:
    """None when it does not parse."""
    reader = _Reader(frozenset([cwd]))
    try:
        reader.script(command)
    except (Unparsed, RecursionError):
        return None
    return tuple(reader.parts)


class _Reader:
    def __init__(self, folders: frozenset[Path]) -> None:
        self.parts: list[Part] = []
        self._here = folders  # where the shell may be, if the command before succeeded
        self._ever = folders  # and where it may be otherwise
        self._loops = 0
        self._is_zsh = runs_zsh()

    def script(self, text: str) -> None:
        tree = parse("bash", os.fsencode(text))
        if tree is not None and tree.root_node.has_error:
            tree = parse("bash", os.fsencode(_MERGE_AFTER_HEREDOC.sub(r"\1", text)))
        if tree is None or tree.root_node.has_error:
            raise Unparsed
        if _MISREAD.search(text):
            self.parts.append(Part(text, "opaque"))
        self._visit(tree.root_node)

    def _visit(self, node: Node) -> None:
        kind = node.type
        if self._is_zsh and zsh.parses_otherwise(node):
            raise Unparsed
        if kind == "command":
            self._command(node)
        elif kind == "file_redirect":
            self._redirect(node)
        elif kind == "redirected_statement":
            body = node.child_by_field_name("body")
            first = body is not None and body.type in ("list", "pipeline")  # the redirect belongs to its last command
            for child in sorted(node.named_children, key=lambda child: (child == body) != first):
                self._visit(child)
        elif kind == "pipeline" and holds_list(node):
            self._visit(node.named_children[0])
            self._in_own_shells(node.named_children[1:], each=True)
        elif kind in _OWN_SHELL or kind == "pipeline":
            if source_of(node).startswith("`"):  # quoting inside these follows rules of its own
                self.parts.append(Part(source_of(node), "opaque"))
            self._in_own_shells(node.named_children, each=kind == "pipeline")
            alone = kind == "subshell" and [child.type for child in node.named_children] == ["command"]
            if alone and self.parts and self.parts[-1].words[:1] == ("cd",):
                self.parts[-1] = replace(self.parts[-1], only_asks=True)
        else:
            self._check(node)
            self._sequence(node)

    def _in_own_shells(self, nodes: Sequence[Node], *, each: bool) -> None:
        before = self._here, self._ever
        for node in nodes:
            self._visit(node)
            self._here, self._ever = before if each else (self._ever, self._ever)
        self._here, self._ever = before

    def _sequence(self, node: Node) -> None:
        self._loops += node.type in _REPEATING
        for child in node.children:
            if child.is_named:
                if child.prev_named_sibling and (child.prev_sibling or child).type != "&&":
                    self._here = self._ever
                self._visit(child)
        if node.type in _BRANCHING | _REPEATING or any(child.type in ("||", "&") for child in node.children):
            self._here = self._ever
        if node.type == "list" and holds_list(node.parent or node) and "cd" in source_of(node.children[-1]):
            self._here = self._ever  # the redirect or pipe starts from before that `cd`
        self._loops -= node.type in _REPEATING

    def _check(self, node: Node) -> None:
        text, kind = source_of(node), node.type
        if (kind == "heredoc_redirect" and node.child_by_field_name("argument")) or (kind == "word" and "\n" in text):
            raise Unparsed
        if kind == "test_command":
            plain = re.fullmatch(r"\[\[? (?:! )?-[defsxrL] [\w.-]+(?:/\w[\w.-]*)*/? \]\]?", text) and ".." not in text
            self.parts.append(Part(text, "reads" if plain else "opaque"))
        elif kind == "heredoc_redirect":
            start, body = (_child_source(node, name) for name in ("heredoc_start", "heredoc_body"))
            if not re.search(r"['\"\\]", start) and re.search(r"`|\$[(\[{]|\\\n", body):
                self.parts.append(Part(f"<<{start}", "opaque"))
        elif (
            (kind in _EVALUATED and not _PLAIN_EXPANSION.fullmatch(text))
            or (kind == "compound_statement" and text.startswith("(("))
            or (kind == "variable_assignment" and not _is_harmless(text))
            or (kind == "for_statement" and not _HARMLESS_VARIABLE.fullmatch(_child_source(node, "variable_name")))
        ):
            self.parts.append(Part(text, "opaque"))

    def _command(self, node: Node) -> None:
        words: list[str] = []
        settings: list[str] = []
        for child in node.children:
            before = child.prev_sibling
            gap = (
                (node.text or b"")[before.end_byte - node.start_byte : child.start_byte - node.start_byte]
                if before
                else b" "
            )
            if child.type.endswith("_redirect"):
                self._visit(child)
                continue
            if not re.fullmatch(rb"(\\\n)*[ \t]([ \t]|\\\n)*", gap):  # bash would see the words differently
                raise Unparsed
            for inner in child.named_children if child.type == "variable_assignment" else [child]:
                self._visit(inner)
            if child.type != "variable_assignment":
                words.append(value_of(child))
            elif not _is_harmless(source_of(child)):
                settings.append(source_of(child))
        self._run(words, settings)
        if words[:1] == ["cd"] and _always_runs(node) and all(os.access(f"{to}/.", os.X_OK) for to in self._here):
            self._ever = self._here

    def _run(self, given: Sequence[str], settings: Sequence[str] = ()) -> None:
        if not (given := unwrapped(given)):
            return
        text = " ".join([*settings, _joined(given)])
        if given[0] in ("cd", "pushd", "popd"):
            self._change_folder(given, text, plain=not settings)
            return
        words = [each for word in given for each in expanded(word, self._here)]
        action = action_of(words, self._exists) if is_settled(words[:1]) else OPAQUE
        if self._is_zsh and zsh.evaluates(given):
            action = replace(action, kind="opaque")
        part = Part(text, action.kind, tuple(given), _spellings(words[0], given[1:]), danger=action.danger)
        if action.client:
            part = replace(part, client=action.client, queries=action.queries and not settings)
        part = replace(part, in_rebase=action.in_rebase and not settings)
        if settings and action.kind in ("reads", "files", "git"):  # a variable can make a program load another
            part = replace(part, kind="history" if action.kind == "git" else "opaque")
        used = [word for before, word in pairwise(words) if not _LEFT_OUT.fullmatch(f"{before} {word}")]
        may_read = action.kind == "opaque" or (action.client and not action.queries)
        named = [word.rpartition("=")[2] for word in used if is_settled([word])] if may_read else []
        self.parts.append(
            replace(
                part,
                reads=self._paths(action.reads),
                lists=self._paths(action.lists),
                searches=self._paths(action.searches),
                writes=self._paths(action.writes),
                mentions=self._paths(filter(self._exists, named)),
            )
        )
        here, ever = self._here, self._ever
        for inner in action.runs:
            self._run(inner)
        if (script := script_of(words)) is not None:
            self.script(script)
        self._here, self._ever = self._here | here, self._ever | ever

    def _change_folder(self, words: Sequence[str], text: str, plain: bool) -> None:
        target = words[1] if len(words) > 1 else os.path.expanduser("~")
        unclear = isinstance(target, Unknown | Glob) or target.startswith("-") or len(words) > 2 or self._loops
        if unclear or words[0] != "cd" or not plain:
            self.parts.append(Part(text, "opaque", tuple(words)))
            return
        ways = (way for folder in self._here for way in (folder / target, os.path.normpath(folder / target)))
        self._here = frozenset(map(real, ways))
        self._ever |= self._here
        if len(self._ever) > MOST_FOLDERS:
            raise Unparsed
        self.parts.append(Part(text, "reads", tuple(words), lists=tuple(self._here)))

    def _redirect(self, node: Node) -> None:
        operator = next(child.type for child in node.children if not child.is_named)
        targets = node.children_by_field_name("destination")
        if len(targets) > (not operator.endswith("-")):  # the rest are arguments of the command, out of place
            raise Unparsed
        for target in targets:
            self._visit(target)
            words = expanded(value_of(target), self._here)
            if (operator.endswith("&") and re.fullmatch(r"[012-]", words[0])) or target.type == "process_substitution":
                continue
            if not is_settled(words) or re.match(r"/dev/(tcp|udp)/|\d+$", words[0]):
                self.parts.append(Part(source_of(node), "opaque"))
            elif paths := self._paths(words):
                reads, writes = (paths, ()) if operator == "<" else ((), paths)
                self.parts.append(Part(source_of(node), "reads", reads=reads, writes=writes))

    def _exists(self, word: str) -> bool:
        return bool(word) and any(os.path.lexists(os.path.join(folder, word)) for folder in self._here)

    def _paths(self, words: Iterable[str]) -> tuple[Path, ...]:
        usable = [word for word in words if is_settled([word]) and not _DEVICE.fullmatch(word)]
        found = (real(os.path.join(folder, word)) for word in usable for folder in self._here)
        return tuple(dict.fromkeys(found))


def _spellings(program: str, arguments: Sequence[str]) -> tuple[str, ...]:
    """Without the program's folder or git's own options. A Mac runs `Git` as `git`, so also in lower case."""
    name = program.rpartition("/")[2]
    rest = split_options(arguments)[1] if name.lower() == "git" else arguments
    return tuple(dict.fromkeys(join([each, *rest]) for each in (name, name.lower()) for join in (_joined, " ".join)))


def _is_harmless(assignment: str) -> bool:
    name, _, value = assignment.partition("=")
    has_subscript = value.startswith("(") and "[" in value  # which is arithmetic, as in `a=([PATH=0]=1)`
    return bool((_HARMLESS_VARIABLE.fullmatch(name) and not has_subscript) or _HARMLESS_VALUE.fullmatch(assignment))


def _joined(words: Iterable[str]) -> str:
    return " ".join(
        word if isinstance(word, Unknown | Glob) or re.fullmatch(r"[\w~^]+", word) else shlex.quote(word)
        for word in words
    )


def _child_source(node: Node, kind: str) -> str:
    return "".join(source_of(child) for child in node.children if child.type == kind)


def holds_list(node: Node) -> bool:
    """The parser hangs a redirect or a pipe on a whole `a && b`, where bash hangs it on `b`."""
    if node.type not in ("pipeline", "redirected_statement"):
        return False
    return node.children[0].type == "list" or holds_list(node.children[0])


def _always_runs(node: Node) -> bool:
    """Whether it is the start of a statement of the script itself, and runs in the script's own shell."""
    while (up := node.parent) and node.prev_sibling is None and (up.type == "list" or holds_list(up)):
        node = up
    in_background = node.next_sibling is not None and node.next_sibling.type == "&"
    return node.parent is not None and node.parent.type in ("program", "subshell") and not in_background
