"""Highlighted code and diffs."""

import functools
import re
from collections import Counter
from collections.abc import Iterator

from pygments import lexers
from pygments.lexer import Lexer
from pygments.token import Comment, Generic, Keyword, Name, Number, Operator, String, _TokenType

from tui.lines import START, Line, clean, fit, indented, styled, wrap

HIGHLIGHTED_CHARACTERS = 40_000  # lexing more at once would be felt as a pause
HIGHLIGHTED_ROWS = 400  # of a diff, for the same reason
ROLES = {
    Comment: "comment",
    Keyword: "keyword",
    Operator.Word: "keyword",
    String: "string",
    Number: "number",
    Generic.Inserted: "good",
    Generic.Deleted: "bad",
    Generic.Subheading: "muted",
    **dict.fromkeys((Name.Function, Name.Class, Name.Builtin, Name.Decorator, Name.Tag, Name.Attribute), "name"),
}
SIDES = {"-": ("bad", "removed"), "+": ("good", "added"), " ": ("", "")}  # the roles of a sign and of its row
HUNK = re.compile(r"@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@")
FILE_HEADER = re.compile(r"diff --git |index \w+\.\.\w+")


def highlight(code: str, language: str, *, growing: bool = False) -> list[Line]:
    """Code that is still arriving is lexed line by line, so that each line is lexed once."""
    lexer = _lexer(language)
    if lexer is None or len(code) > HIGHLIGHTED_CHARACTERS:
        return [[(line, "")] for line in code.split("\n")]
    return [_one_line(line, lexer) for line in code.split("\n")] if growing else _lexed(code, lexer)


def diff_lines(diff: str, width: int, *, names: bool = True, most: int | None = None) -> list[Line]:
    """A unified diff with line numbers. Signs as well as colours tell the two sides apart."""
    rows: list[Line] = []
    language = ""
    for sign, number, text in _parsed(diff, most):
        if sign == "file":
            language = text.rpartition(".")[2]
            rows += [*([[]] if rows else []), *wrap([(text, "bold")], width)] if names else []
        elif sign == "gap":
            rows.append([("    ⋮", "faint")])
        elif sign == "note":
            rows += wrap([(text, "muted")], width)
        else:
            code = highlight(text, language if len(rows) < HIGHLIGHTED_ROWS else "", growing=True)[0]
            rows += _changed(number, sign, code, width)
    return rows


def diff_counts(diff: str) -> list[tuple[str, int, int]]:
    """Each file of a unified diff, with the lines added and removed."""
    files: list[tuple[str, Counter[str]]] = []
    for sign, _, text in _parsed(diff):
        if sign == "file":
            files.append((text, Counter()))
        elif files:
            files[-1][1][sign] += 1
    return [(name, signs["+"], signs["-"]) for name, signs in files]


def counts(added: int, removed: int) -> Line:
    return [(f" +{added:,}" if added else "", "good"), (f" −{removed:,}" if removed else "", "bad")]


def _parsed(diff: str, most: int | None = None) -> Iterator[tuple[str, int | str, str]]:
    """For each line a sign, or else "file", "gap" or "note"; then its number and its text."""
    old = new = old_left = new_left = 0
    name, in_hunk = "", False
    for text in clean(diff).removesuffix("\n").split("\n")[:most] if diff else ():
        counted = old_left > 0 or new_left > 0  # inside a hunk, "--- x" is a removed line that began with "-- "
        if hunk := HUNK.match(text):
            old, old_left, new, new_left = (int(number or 1) for number in hunk.groups())
            yield from [("gap", "", "")] * in_hunk
            in_hunk = True
        elif not counted and text.startswith(("--- ", "+++ ")):
            name, in_hunk = name if text.endswith("/dev/null") else re.sub(r"^[ab]/", "", text[4:]), False
            yield from [("file", "", name)] * (text[0] == "+")
        elif text[:1] in ("+", "-") or (counted and text[:1] in (" ", "")):
            sign = text[:1] or " "
            yield sign, (old if sign == "-" else new) if counted else "", text[1:]
            old, old_left = (old, old_left) if sign == "+" else (old + 1, old_left - 1)
            new, new_left = (new, new_left) if sign == "-" else (new + 1, new_left - 1)
        elif not FILE_HEADER.match(text):
            yield "note", "", text


def _changed(number: int | str, sign: str, code: Line, width: int) -> list[Line]:
    colour, ground = SIDES[sign]
    gutter = [(f"{number:>5} ", "muted"), (f"{sign} ", colour), START]
    rows = indented(wrap(code, width - 9), gutter)
    return [styled(fit(row, width), ground) for row in rows] if ground else rows


@functools.cache
def _aliases() -> dict[str, str]:
    """By name and by file extension. Pygments' own look-up scans every installed package when it fails."""
    known = [(names, globs) for _, names, globs, _ in lexers.get_all_lexers(plugins=False) if names]
    by_extension = {glob.removeprefix("*."): names[0] for names, globs in reversed(known) for glob in globs}
    return by_extension | {name: names[0] for names, _ in known for name in names}


@functools.lru_cache(maxsize=64)
def _lexer(language: str) -> Lexer | None:
    name = language and _aliases().get(language.lower())
    return lexers.get_lexer_by_name(name, stripnl=False) if name else None


@functools.lru_cache(maxsize=2048)
def _one_line(line: str, lexer: Lexer) -> Line:
    return _lexed(line, lexer)[0]


def _lexed(code: str, lexer: Lexer) -> list[Line]:
    lines: list[Line] = [[]]
    for kind, value in lexer.get_tokens(code + "\n"):
        role = _role(kind)
        for number, text in enumerate(value.split("\n")):
            if number:
                lines.append([])
            line = lines[-1]
            if line and (line[-1][1] == role or text.isspace()):
                line[-1] = (line[-1][0] + text, line[-1][1])
            elif text:
                line.append((text, role))
    return lines[: code.count("\n") + 1]


@functools.cache
def _role(kind: _TokenType) -> str:
    return next((ROLES[wider] for wider in reversed(kind.split()) if wider in ROLES), "")
