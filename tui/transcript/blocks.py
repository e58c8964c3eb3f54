"""What each kind of thing in a conversation looks like."""

import re
import time

from agent.figures import counted, show_bytes, show_tokens
from agent.text import one_line
from harness.events import Show, Syntax
from harness.log.entries import Item
from tui.lines import RUN, START, Line, clean, clip, fit, headline, indented, paragraphs, spread, styled, wrap
from tui.transcript.code import diff_lines, highlight
from tui.transcript.markdown import Stream, code_blocks, markdown_lines
from tui.transcript.viewport import Block

MARGIN: Line = [("   ", ""), START]
SHOWN_CHARACTERS = 100_000  # of one reply or message: 25,000 tokens, and about a second to lay out
FOLDED_MESSAGE_ROWS = 12
FOLDED_SHOW_ROWS = 200  # an answer to a command is there to be read, so only a flood is folded
SLOW_LAYOUT_S = 0.015  # only one huge unfinished paragraph, quote or list item takes this long
REST_FACTOR = 4  # it then waits that many times as long before the next layout, so that keys get their turn
QUIET_TOKENS = 200  # a shorter note tells the model what the user did or was told, so its row waits for Ctrl+O
NEWS = ("hook", "changed on disk")  # but the user hears of these by their row alone
LEVELS = {"info": ("·", "muted"), "warning": ("▲", "warn"), "error": ("✗", "bad")}
LAST_COLUMN = re.compile(r".*\S {2,}(?=\S)")


def body_lines(text: str, syntax: Syntax, width: int) -> list[Line]:
    match syntax:
        case "markdown":
            return markdown_lines(text, width)
        case "diff":
            return diff_lines(text, width)
        case "command":
            code = [row for line in highlight(clean(text), "bash") for row in wrap(line, width - 2)]
            return indented(code, [("$ ", "muted"), START], [("  ", ""), START])
    return [row for line in clean(text).split("\n") for row in _columns_kept(line, width)]


def _columns_kept(line: str, width: int) -> list[Line]:
    """A row of a table wraps within its last column."""
    lead = LAST_COLUMN.match(line[: width // 2]) if len(line) > width else None
    start = lead.end() if lead else 0
    return indented(wrap([(line[start:], "")], width - start), [(line[:start], "")])


def more(count: int) -> Line:
    return [(f"… {counted(count, 'more line')}", "muted")]


def folded(lines: list[Line], most: int, expanded: bool) -> list[Line]:
    return lines if expanded or len(lines) <= most + 1 else [*lines[:most], more(len(lines) - most)]


def token_note(item: Item, scale: float) -> Line:
    added = [(f"adds ~{show_tokens(item.tokens * scale)}", "muted")]
    return [(f"saved ~{show_tokens(item.saved * scale)}  ", "good"), *added] if item.saved else added


class TextBlock(Block):
    def __init__(self, text: str = "") -> None:
        super().__init__()
        self.text, self._size = text[:SHOWN_CHARACTERS], len(text)

    @property
    def source(self) -> str:
        return self.text

    def _rest(self, width: int, advice: str = "") -> list[Line]:
        hidden = self._size - len(self.text)
        style = f"warn {RUN}answer" if advice else "warn"
        return paragraphs(f"… {show_bytes(hidden)} more{advice}", width, style) if hidden else []


class Said(TextBlock):
    folds = True

    def render(self, width: int, expanded: bool) -> list[Line]:
        lines = folded(paragraphs(self.text.strip("\n"), width - 4), FOLDED_MESSAGE_ROWS, expanded)
        lines = indented(lines + self._rest(width - 4), [(" › ", "accent bold"), START], MARGIN)
        return [styled(fit(line, width), "surface") for line in lines]


class Typed(TextBlock):
    tight = True

    def render(self, width: int, expanded: bool) -> list[Line]:
        return [[], [(" › ", "accent bold"), START, (one_line(self.text, width - 4), "accent")]]


class Streamed(TextBlock):
    def __init__(self, text: str = "", *, growing: bool = False) -> None:
        super().__init__(text)
        self.growing = growing
        self._behind = False
        self._rests_until = 0.0

    def extend(self, text: str) -> None:
        self.text += text[: SHOWN_CHARACTERS - len(self.text)]
        self._size += len(text)
        self._behind = True

    def lines(self, width: int, expanded: bool) -> list[Line]:
        if not self._behind or (self.growing and time.monotonic() < self._rests_until):
            return super().lines(width, expanded)
        self._behind, began = False, time.thread_time()
        self.changed()
        lines = super().lines(width, expanded)
        if (spent := time.thread_time() - began) > SLOW_LAYOUT_S:
            self._rests_until = time.monotonic() + spent * REST_FACTOR
        return lines


class ReplyText(Streamed):
    _stream: Stream | None = None

    def render(self, width: int, expanded: bool) -> list[Line]:
        stream = self._stream or Stream()
        self._stream = stream if self.growing else None
        lines = stream.lines(self.text, width - 4, growing=self.growing)
        return indented(lines + self._rest(width - 4, "; /answer pages through all of it"), MARGIN, MARGIN)

    def code(self) -> list[str]:
        return code_blocks(self.text)


class Thought(Streamed):
    tight = folds = True
    LIVE_ROWS = 3

    def render(self, width: int, expanded: bool) -> list[Line]:
        head = [(" ∴ ", "agents"), ("thinking", "muted italic")]
        if expanded:
            lines = paragraphs(self.text.strip(), width - 4, "muted italic") + self._rest(width - 4)
            return [head, *indented(lines, MARGIN, MARGIN)]
        if self.growing:
            tail = self.text.rstrip().rpartition("\n")[2]
            return [head, *indented(paragraphs(tail, width - 4, "muted italic")[-self.LIVE_ROWS :], MARGIN)]
        return [fit([*head, ("  " + one_line(self.text, width), "muted italic")], width - 1)]


class Remark(TextBlock):
    tight = True

    def __init__(self, text: str, level: str = "info") -> None:
        super().__init__(text)
        self._level = level

    def render(self, width: int, expanded: bool) -> list[Line]:
        mark, style = LEVELS[self._level]
        return indented(paragraphs(self.text, width - 4, style), [(f" {mark} ", style)])


class TurnTally(TextBlock):
    """What a turn changed, and the way to review it."""

    def render(self, width: int, expanded: bool) -> list[Line]:
        line = [(" ± ", "accent"), (one_line(self.text), "bold"), ("   /diff", "accent"), (" reviews them", "muted")]
        return [styled(clip(line, width), f"{RUN}diff")]


class Shown(Block):
    folds = True

    def __init__(self, show: Show) -> None:
        super().__init__()
        self._show = show

    @property
    def source(self) -> str:
        return f"{self._show.title}\n{self._show.text}"

    def code(self) -> list[str]:
        return code_blocks(self._show.text)

    def render(self, width: int, expanded: bool) -> list[Line]:
        show = self._show
        colour = "accent" if show.level == "info" else LEVELS[show.level][1]
        title = paragraphs(show.title, width - 4, f"{colour} bold") if show.title else []
        body = body_lines(show.text.rstrip(), show.syntax, width - 4) if show.text.strip() else []
        return indented(title + folded(body, FOLDED_SHOW_ROWS, expanded), bar := [(" │ ", "faint"), START], bar)


class Added(Block):
    """Something that went into the window and is neither a message nor a result, such as a note or a file."""

    tight = folds = True

    def __init__(self, item: Item, scale: float) -> None:
        super().__init__()
        self._item, self._scale = item, scale
        self.quiet = item.source == "note" and item.title not in NEWS and item.tokens < QUIET_TOKENS

    @property
    def source(self) -> str:
        return f"{self._item.title}\n{self._item.message.text}"

    def render(self, width: int, expanded: bool) -> list[Line]:
        item = self._item
        if self.quiet and not expanded:
            return []
        title = headline(item.title or item.message.text.removeprefix("[Plimsoll] "), width)
        head = [(f" + {item.source:5} {title}  {one_line(item.summary)}".rstrip(), "muted")]
        body = paragraphs(item.message.text, width - 6, "muted") if expanded else []
        return [spread(head, token_note(item, self._scale), width - 1), *indented(body, [("     ", "")])]
