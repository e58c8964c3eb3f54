"""Allow and deny rules, such as `bash(git push *)` or `edit(src/**)`."""

import difflib
import os
import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from harness.errors import UserError
from harness.paths import real
from harness.settings.rule_text import TOOLS_ONLY, matches_anywhere
from harness.settings.rule_text import literal as literal
from tools.globs import PATH_WILDCARDS, TEXT_WILDCARDS, tokens_of, translate
from tools.letter_case import caseless, ignores_case

COMMAND_KINDS = ("bash", "unsandboxed")
PATH_KINDS = ("read", "edit")
KINDS = (*COMMAND_KINDS, *PATH_KINDS, "env", "net", "query", "fetch", "mcp", "task")
OTHER_TOOLS = ("write", "grep", "job", "todo", "search", "ask")

_SHAPE = re.compile(r"([\w-]+)\s*(?:\((.*)\))?", re.DOTALL)
_ADDRESS = re.compile(r"(\[[\da-f:.]+\]|[\w.*-]+)(?::(\d+|\*))?")
_LOOPBACK_NAMES = {"localhost": "127.0.0.1", "::1": "127.0.0.1"}


class Rule(Struct, frozen=True):
    text: str
    kind: str
    pattern: re.Pattern[str]
    exact: bool = False  # it has no wildcard
    base: Path | None = None  # the part of a path that comes before any wildcard
    tools_only: bool = False  # the sandbox does not enforce it

    def covers(self, subject: str) -> bool:
        """A path is compared as its disk would, since a wildcard or a folder yet to be made has no real spelling."""
        if self.pattern.fullmatch(subject):
            return True
        alike = self.base and _any_case(self.pattern.pattern).fullmatch(caseless(subject))
        return bool(alike) and ignores_case(subject)


@cache
def _any_case(pattern: str) -> re.Pattern[str]:
    return re.compile(caseless(pattern), re.DOTALL)


class Rules(Struct, frozen=True):
    rules: tuple[Rule, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.rules)

    def of(self, *kinds: str) -> "Rules":
        return Rules(tuple(rule for rule in self.rules if rule.kind in kinds))

    def confining(self) -> "Rules":
        """Those that bind every program in the sandbox."""
        return Rules(tuple(rule for rule in self.rules if not rule.tools_only))

    def match(self, kind: str, subject: object = "", *, exactly: bool = False) -> Rule | None:
        candidates = (rule for rule in self.rules if rule.kind == kind and (rule.exact or not exactly))
        return next((rule for rule in candidates if rule.covers(str(subject))), None)


def parse_rules(texts: Iterable[str], root: Path) -> Rules:
    return Rules(tuple(_parse(text.strip(), root) for text in texts))


def _parse(text: str, root: Path) -> Rule:
    if text.endswith(f"){TOOLS_ONLY}"):
        return replace(_parse(text.removesuffix(TOOLS_ONLY), root), text=text, tools_only=True)
    shape = _SHAPE.fullmatch(text)
    if shape is None or (shape[2] is not None and not shape[2].strip()):
        raise UserError(
            f"The permission rule {text!r} is malformed. A rule looks like bash(git push *) or edit(src/**)."
        )
    kind, pattern = shape[1].lower(), (shape[2] or "").strip()
    if kind not in (valid := KINDS if pattern else KINDS + OTHER_TOOLS):
        nearest = "edit" if kind == "write" else difflib.get_close_matches(kind, valid, 1, 0)[0]
        raise UserError(f"The permission rule {text!r} is of no known kind. The nearest is `{nearest}`.")
    if not pattern:
        return Rule(text, kind, re.compile(".*", re.DOTALL))
    if kind in PATH_KINDS:
        return _path_rule(text, kind, os.fsdecode(pattern.encode(errors="surrogateescape")), root)  # in any locale
    if kind == "net" and pattern.startswith(("/", "~/")):
        return _socket_rule(text, pattern)
    if kind in ("net", "fetch") and "/" in pattern:
        raise UserError(f"The permission rule {text!r} must name a host alone, as in {kind}(example.com).")
    if kind == "net":
        return _net_rule(text, pattern)
    if kind in COMMAND_KINDS and pattern.endswith(":*"):
        raise UserError(f"The permission rule {text!r} would not match arguments. Write {kind}({pattern[:-2]} *).")
    open_ended = kind in COMMAND_KINDS and pattern.endswith(" *")
    tokens = list(tokens_of(pattern[:-2] if open_ended else pattern, TEXT_WILDCARDS))
    body = translate(tokens, TEXT_WILDCARDS)
    body = body.replace(r"\ ", r"\ +") + ("(?: .*)?" if open_ended else r"\.?" if kind == "fetch" else "")
    flags = re.DOTALL | (re.IGNORECASE if kind == "fetch" else re.NOFLAG)
    return Rule(text, kind, re.compile(body, flags), exact=not open_ended and "*" not in tokens)


def address(host: str, port: int) -> str:
    """What a `net` rule is matched against. The machine's own loopback has one name."""
    host = _LOOPBACK_NAMES.get(host, host)
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def spells_out_address(allow: Rules, subject: str) -> bool:
    """A private address is opened only by a rule that names it, and not by one such as net(*)."""
    rules = (rule for rule in allow.of("net").rules if rule.pattern.fullmatch(subject))
    return any(rule.exact or rule.text.partition("(")[2][:1].isdigit() for rule in rules)


def _net_rule(text: str, pattern: str) -> Rule:
    shape = _ADDRESS.fullmatch(pattern.lower())
    if shape is None:
        raise UserError(f"The permission rule {text!r} is malformed. Write net(example.com) or net(127.0.0.1:5432).")
    host = address(shape[1].strip("[]").rstrip("."), 0).removesuffix(":0")
    port = shape[2] if shape[2] not in (None, "*") else r"\d+"
    body = translate(list(tokens_of(host, TEXT_WILDCARDS)), TEXT_WILDCARDS)
    return Rule(text, "net", re.compile(rf"{body}\.?:{port}", re.IGNORECASE), exact="*" not in host)


def _socket_rule(text: str, pattern: str) -> Rule:
    """Unlike a path rule, it does not cover what is in a folder."""
    rule = _path_rule(text, "net", pattern, Path("/"))
    return replace(rule, pattern=re.compile(rule.pattern.pattern.removesuffix("(?:/.*)?"), re.DOTALL))


def _path_rule(text: str, kind: str, pattern: str, root: Path) -> Rule:
    """As in .gitignore, a folder covers what is in it, and a pattern with no slash matches at any depth."""
    whole = os.path.join(literal(root), "**" if matches_anywhere(pattern) else "", os.path.expanduser(pattern))
    tokens = list(tokens_of(os.path.normpath(whole), PATH_WILDCARDS))
    first = next((index for index, token in enumerate(tokens) if token in PATH_WILDCARDS), len(tokens))
    if first < len(tokens) and tokens[first] != "/**":
        first = max(index for index in range(first) if tokens[index] == "/")
    base = str(real("".join(token[-1] for token in tokens[:first]) or "/"))
    rest = translate(tokens[first:], PATH_WILDCARDS)
    compiled = re.compile(f"{re.escape(base.rstrip('/'))}{rest}(?:/.*)?", re.DOTALL)
    return Rule(text, kind, compiled, exact=not rest, base=Path(base))
