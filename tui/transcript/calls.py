"""A tool call: one row with what it added to the window, and under it its output or diff."""

from agent.figures import counted
from agent.messages import Message, ToolCall
from agent.text import one_line, settled
from harness.log.entries import Item
from harness.session.interface import item_text
from tui.lines import START, Line, cells, clean, clip, headline, indented, paragraphs, spread, width_of
from tui.transcript.blocks import more, token_note
from tui.transcript.code import counts, diff_counts, diff_lines
from tui.transcript.viewport import Block

LIVE_CHARACTERS = 8_000  # of a running command's output; the log gets all of it
LIVE_ROWS = 6
RESULT_ROWS = 3
DIFF_ROWS = 16
FILE_ROWS = 8  # of the files that a command changed
BAR: Line = [("   │ ", "faint"), START]
COLOURS = {"file": "files", "report": "agents"}


class Call(Block):
    tight = folds = True

    def __init__(self, name: str, call: ToolCall | None = None) -> None:
        super().__init__()
        self.name, self.call = name, call
        self.title = self.output = ""
        self.running = False
        self.result: Item | None = None
        self.scale = 1.0

    @property
    def source(self) -> str:
        result = self.result
        return f"{self.name} {self.title}\n{result.message.text + result.diff if result else self.output}"

    def add_output(self, text: str) -> None:
        self.output = (self.output + text)[-LIVE_CHARACTERS:]

    def render(self, width: int, expanded: bool) -> list[Line]:
        return [*self._head(width - 1), *(self._whole(width - 1) if expanded else self._glance(width - 1))]

    @property
    def _edits(self) -> bool:
        """Its diff is all that there is to say. That of a command comes after its output."""
        return self.name in ("edit", "write")

    @property
    def _arguments(self) -> str:
        return item_text(Item("reply", Message("assistant", (self.call,)), 0)).partition("\n")[2] if self.call else ""

    @property
    def _failed(self) -> bool:
        return bool(self.result and self.result.message.result and self.result.message.result.is_error)

    def _head(self, width: int) -> list[Line]:
        result = self.result
        if result is None:
            mark = (" ◌ ", "accent" if self.running else "muted")
        else:
            mark = (" ✗ ", "bad") if self._failed else (" ● ", COLOURS.get(result.source, "output"))
        left = [mark, (f"{one_line(self.name, 40):5} ", "bold")]
        note = token_note(result, self.scale) if result else []
        summary = one_line(result.summary) if result else ""
        room = width - width_of(left) - width_of(note) - 2
        title = headline(self.title if self.title or result else self._arguments, width)  # it gets one as it begins
        style = "bad" if self._failed else "muted"
        if summary and cells(summary) + 2 + min(cells(title), room // 2) > room:  # it may end in a pointer
            below = indented(paragraphs(summary, width - 9, style), [(" " * 9, "")])
            return [spread([*left, (title, "")], note, width), *below]
        after = [(f"  {summary}" if title else summary, style)] if summary else []
        return [spread([*left, *clip([(title, "")], room - width_of(after)), *after], note, width)]

    def _glance(self, width: int) -> list[Line]:
        result = self.result
        if result and result.diff and self._edits:
            lines = diff_lines(result.diff, width - 3, names=False, most=DIFF_ROWS + 3)
            hidden = result.diff.rstrip("\n").count("\n") - DIFF_ROWS - 2
            return indented([*lines, [("      ", ""), *more(hidden)]] if hidden > 0 else lines, [("   ", "")])
        return self._output(width) + (_changed_files(result.diff, width) if result else [])

    def _output(self, width: int) -> list[Line]:
        result = self.result
        if result is None:
            texts = _last_lines(self.output, 1 if self.name == "task" else LIVE_ROWS)
        elif self.name in ("bash", "job") and result.summary != "interrupted":
            texts = [text for text in _last_lines(result.message.text, RESULT_ROWS + 1) if _says_more(text, result)]
            texts = texts[-RESULT_ROWS:]
        elif self._failed and result.summary != "interrupted":
            return indented(paragraphs(result.message.text[:1000], width - 5, "muted")[:RESULT_ROWS], BAR, BAR)
        else:
            return []
        return [clip([*BAR, (text[: width * 2], "muted")], width) for text in texts]

    def _whole(self, width: int) -> list[Line]:
        result = self.result
        if result and result.diff and self._edits:
            return indented(diff_lines(result.diff, width - 3, names=False), [("   ", "")])
        lines = paragraphs(asked, width - 5, "muted") if (asked := self._arguments) else []
        lines += paragraphs(result.message.text if result else settled(self.output), width - 5)
        changes = indented(diff_lines(result.diff, width - 3), [("   ", "")]) if result and result.diff else []
        return indented(lines, BAR, BAR) + changes


def _changed_files(diff: str, width: int) -> list[Line]:
    files = diff_counts(diff)
    rows = [clip([("   ± ", "accent"), (f"{name} ", ""), *counts(*lines)], width) for name, *lines in files[:FILE_ROWS]]
    hidden = len(files) - len(rows)
    return [*rows, [(f"     … {counted(hidden, 'more file')}", "muted")]] if hidden else rows


def _last_lines(output: str, count: int) -> list[str]:
    return [clean(line) for line in settled(output[-LIVE_CHARACTERS:]).split("\n") if line.strip()][-count:]


def _says_more(line: str, result: Item) -> bool:
    if result.diff and line.startswith("Changed: "):  # the files have rows of their own
        return False
    return line.strip("[].").lower() not in result.summary.lower() and line != "(no output)"
