"""Markdown as lines. A text that grows is laid out again only from its last unfinished block."""

import functools

from markdown_it import MarkdownIt
from markdown_it.token import Token
from markdown_it.tree import SyntaxTreeNode

from agent.text import one_line, plain
from tui.lines import (
    COPY,
    END,
    START,
    WRAP,
    Line,
    clean,
    fit,
    indented,
    joined,
    part,
    spread,
    styled,
    text_of,
    untabbed,
    width_of,
    wrap,
)
from tui.transcript.code import highlight

# With these rules off, what they would have hidden stays on screen as text.
_OPTIONS = {"html": False}
_BLOCKS = MarkdownIt("commonmark", _OPTIONS).enable("table").disable(["inline", "reference"])
_INLINE = MarkdownIt("commonmark", _OPTIONS).enable("strikethrough")
EMPHASIS = {"strong": "bold", "em": "italic", "s": "strike", "link": "underline"}
COLUMN_GAP = "  "
PIECE_LINES = 60  # of a growing list or table; more would not be laid out within a frame


class Stream:
    def __init__(self) -> None:
        self._start(0)

    def _start(self, width: int) -> None:
        self._width = width
        self._settled: list[Line] = []
        self._settled_to = 0
        self._header: list[str] = []  # of a table whose earlier rows are settled
        self._rough = False  # what is settled differs from what the whole text gives

    def lines(self, text: str, width: int, *, growing: bool) -> list[Line]:
        if width != self._width or (self._rough and not growing):
            self._start(width)
        source = self._header + text[self._settled_to :].split("\n")
        nodes = _parsed(source)
        # A block is finished once a later one has a whole line: half a line can still turn out to belong to it.
        starts = [(at, node.map[0]) for at, node in enumerate(nodes) if node.map and node.map[0] < len(source) - 1]
        if growing and starts and starts[-1][0]:
            finished, line = starts[-1]
            self._settle([*_blocks(nodes[:finished], width), []], source[:line], [])
            nodes = nodes[finished:]
        elif growing and len(source) > PIECE_LINES and nodes and self._settle_piece(nodes[0], source):
            return self.lines(text, width, growing=True)
        return self._settled + _blocks(nodes, width, growing)

    def _settle_piece(self, node: SyntaxTreeNode, source: list[str]) -> bool:
        """A long list or table up to its last whole item or row. Each piece of a table has columns of its own."""
        is_table = node.type == "table"
        parts = node.children[-1].children if is_table else node.children if node.type.endswith("_list") else []
        begun = [part.map[0] for part in parts if part.map and part.map[0] < len(source) - 1]
        if len(begun) < 2 or not node.map:
            return False
        numbered = parts[len(begun) - 1].info  # items may all be written as "1."
        self._rough |= is_table or numbered not in ("", str(int(node.attrs.get("start", 1)) + len(begun) - 1))
        piece = source[: begun[-1]]
        self._settle(
            _blocks(_parsed(piece), self._width) + [[]] * is_table, piece, piece[node.map[0] :][: 2 * is_table]
        )
        return True

    def _settle(self, lines: list[Line], source: list[str], header: list[str]) -> None:
        self._settled += lines
        self._settled_to += sum(len(line) + 1 for line in source[len(self._header) :])
        self._header = header


def _parsed(source: list[str]) -> list[SyntaxTreeNode]:
    return SyntaxTreeNode(_BLOCKS.parse(plain("\n".join(source)))).children


def code_blocks(text: str) -> list[str]:
    tokens = _BLOCKS.parse(plain(text))
    return [token.content.removesuffix("\n") for token in tokens if token.type in ("fence", "code_block")]


def markdown_lines(text: str, width: int) -> list[Line]:
    return Stream().lines(text, width, growing=False)


def _blocks(nodes: list[SyntaxTreeNode], width: int, growing: bool = False, *, tight: bool = False) -> list[Line]:
    lines: list[Line] = []
    for node in nodes:
        lines += [[]] if lines and not tight else []
        lines += _block(node, max(width, 8), growing)
    return lines


def _block(node: SyntaxTreeNode, width: int, growing: bool) -> list[Line]:
    match node.type:
        case "paragraph":
            return _prose(node.children[0].content, width)
        case "heading":
            style = "accent bold" if node.tag in ("h1", "h2") else "bold"
            return [styled(line, style) for line in _prose(node.children[0].content, width)]
        case "fence" | "code_block":
            language = one_line(node.info).partition(" ")[0]
            code = highlight(node.content.removesuffix("\n"), language, growing=growing)
            return [_code_heading(language, width), *(row for line in code for row in _code_rows(tuple(line), width))]
        case "blockquote":
            return indented(_blocks(node.children, width - 2, growing) or [[]], bar := [("▎ ", "faint")], bar)
        case "bullet_list" | "ordered_list":
            return _list(node, width, growing)
        case "table":
            return _table(node, width)
    return [[("─" * width, "faint")]]


def _code_heading(language: str, width: int) -> Line:
    """It has the button that copies the block, and is itself never copied."""
    heading = spread([(f" {language}", "muted")], [("copy ", f"muted {COPY}")], width)
    return [START, ("", f"{WRAP}0"), *styled(heading, "surface")]


@functools.lru_cache(maxsize=2048)
def _code_rows(line: tuple[tuple[str, str], ...], width: int) -> list[Line]:
    rows = wrap(untabbed(list(line)), width - 2)
    return [styled(fit([(" ", ""), START, *row, END], width), "surface") for row in rows]


def _list(node: SyntaxTreeNode, width: int, growing: bool) -> list[Line]:
    lines = []
    for number, item in enumerate(node.children, int(node.attrs.get("start", 1))):
        mark = f"{number}. " if node.type == "ordered_list" else "• "
        lines += indented(_blocks(item.children, width - len(mark), growing, tight=True) or [[]], [(mark, "accent")])
    return lines


def _table(node: SyntaxTreeNode, width: int) -> list[Line]:
    rows = [row.children for section in node.children for row in section.children]
    cells = [[joined(_inline(cell.children[0].content), (" ", "")) for cell in row] for row in rows]
    widths = [max(1, *map(width_of, column)) for column in zip(*cells, strict=True)]
    room = width - len(COLUMN_GAP) * (len(widths) - 1)
    if room < 6 * len(widths) and sum(widths) > room:  # columns this thin cannot be read, so each row becomes a list
        pairs = ([*styled(name, "bold"), (": ", ""), *value] if name or value else []
                 for row in cells[1:] for name, value in (*zip(cells[0], row, strict=True), ([], [])))  # fmt: skip
        return [line for pair in pairs for line in wrap(pair, width)][:-1]
    widths = [min(size, room) for size in widths]
    while sum(widths) > room:
        widths[widths.index(max(widths))] -= 1
    to_right = ["right" in str(cell.attrs.get("style", "")) for cell in rows[0]]
    lines: list[Line] = []
    for number, row in enumerate(cells):
        wrapped = [wrap(cell, size) for cell, size in zip(row, widths, strict=True)]
        for at in range(max(map(len, wrapped))):
            parts = []
            for column, size, right in zip(wrapped, widths, to_right, strict=True):
                piece = part(column[at], 0) if at < len(column) else []  # a table is copied as it is drawn
                parts.append(fit([(" " * (size - width_of(piece)) * right, ""), *piece], size))
            lines.append(styled(joined(parts, (COLUMN_GAP, "")), "" if number else "bold"))
        if not number:
            lines.append([(COLUMN_GAP.join("─" * size for size in widths), "faint")])
    return lines


@functools.lru_cache(maxsize=512)
def _prose(text: str, width: int) -> list[Line]:
    return [row for line in _inline(text) for row in wrap(line, width)]


@functools.lru_cache(maxsize=512)
def _inline(text: str) -> list[Line]:
    lines: list[Line] = [[]]
    opened: list[Token] = []
    for token in _INLINE.parseInline(text)[0].children or ():
        style = " ".join(EMPHASIS[outer.type.removesuffix("_open")] for outer in opened)
        if token.nesting > 0:
            opened.append(token)
        elif token.nesting < 0:
            # A link's address is always shown, so that its label cannot disguise it.
            if (address := str(opened.pop().attrs.get("href", ""))) and not text_of(lines[-1]).endswith(address):
                lines[-1].append((f" ({address})", "muted"))
        elif token.type in ("softbreak", "hardbreak"):
            lines.append([])
        elif token.type == "image":
            lines[-1].append((clean(f"[image: {token.content} {token.attrs['src']}]").replace("\n", " "), "muted"))
        else:
            role = "name" if token.type == "code_inline" else ""
            content = clean(token.content).replace("\n", " ")  # entities decode to controls
            lines[-1].append((content, f"{style} {role}"))
    return lines
