"""A text, a stored output of any size, or a subagent's transcript, on the whole screen."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from textual.widget import Widget

from agent.text import settled, visible
from tui.dialogs.search import FindBar
from tui.keys import bindings
from tui.lines import START, Line, indented, paragraphs
from tui.transcript.viewport import Block, Viewport
from tui.widgets.page import PageScreen
from tui.widgets.scroller import Scroller

CHUNK_BYTES = 32_768  # laid out within a frame or two
MARGIN: Line = [(" ", ""), START]


class _Chunk(Block):
    """The lines that begin in one stretch of a text or a file. A line longer than a stretch is split."""

    tight = True
    height = 400

    def __init__(self, read: Callable[[int, int], bytes], start: int, shown: Callable[[str], str]) -> None:
        super().__init__()
        self._read, self._start, self._shown = read, start, shown

    @property
    def source(self) -> str:
        data = self._read(self._start, 2 * CHUNK_BYTES)
        first = data.find(b"\n", 0, CHUNK_BYTES) + 1 if self._start else 0
        return data[first : data.find(b"\n", CHUNK_BYTES) + 1 or CHUNK_BYTES].decode(errors="replace")

    def render(self, width: int, expanded: bool) -> list[Line]:
        text = self.source
        return indented(paragraphs(self._shown(text).removesuffix("\n"), width - 2), MARGIN, MARGIN) if text else []


def text_blocks(text: str) -> list[Block]:
    """Exactly this text, with control characters spelt out."""
    data = text.encode(errors="backslashreplace")
    return [_Chunk(lambda at, size: data[at : at + size], start, visible) for start in range(0, len(data), CHUNK_BYTES)]


def file_blocks(file: Path) -> list[Block]:
    """A program's output, as a terminal would leave it."""

    def read(at: int, size: int) -> bytes:
        with file.open("rb") as opened:
            opened.seek(at)
            return opened.read(size)

    return [_Chunk(read, start, settled) for start in range(0, file.stat().st_size, CHUNK_BYTES)]


class Pager(PageScreen[None]):
    BINDINGS = [
        *bindings("search", "expand"),
        ("q", "close"),
        ("slash", "search"),
        ("up,k,ctrl+p", "rows(-1)"),
        ("down,j,ctrl+n", "rows(1)"),
        ("pageup,b", "pages(-1)"),
        ("pagedown,space", "pages(1)"),
        ("home,g", "start"),
        ("end,G", "end"),
        ("x", "stop"),
    ]

    def __init__(
        self,
        heading: str,
        blocks: Sequence[Block],
        *,
        state: Callable[[], str] = str,
        stop: Callable[[], object] | None = None,
    ) -> None:
        """What can be stopped is still growing, so its end is followed."""
        super().__init__(heading)
        self.viewport = Viewport(blocks, follows=stop is not None)
        self._state, self._stop = state, stop

    def body(self) -> Iterable[Widget]:
        yield Scroller(self.viewport)

    def note(self) -> str:
        return self._state()

    def keys(self) -> list[tuple[str, str]]:
        return [
            *([("x", "stop it")] if self._stop else []),
            ("/", "search"),
            ("↑↓ pgup pgdn", "scroll"),
            ("g G", "ends"),
        ]

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action == "pages" or super().check_action(action, parameters)

    def action_search(self) -> None:
        FindBar(self.viewport, 1).open()

    def action_expand(self) -> None:
        self.viewport.toggle_all()

    def action_rows(self, rows: int) -> None:
        self.viewport.scroll(rows)

    def action_pages(self, pages: int) -> None:
        self.viewport.page(pages)

    def action_start(self) -> None:
        self.viewport.to_start()

    def action_end(self) -> None:
        self.viewport.to_end()

    def action_stop(self) -> None:
        if self._stop:
            self._stop()
