"""What stays in the terminal's scrollback after the screen has gone."""

from collections.abc import Sequence
from itertools import pairwise

from rich.color import ColorSystem

from agent.figures import show_tokens
from agent.text import plain
from harness.session.interface import SessionHandle
from tui.lines import COPY, END, START, WRAP, Line, swallowed
from tui.theme import Theme, chosen_theme
from tui.transcript.viewport import Block, Viewport

KEPT_ROWS = 500  # the last few turns, without pushing all else out of tmux's 2,000 lines of history


def farewell(session: SessionHandle, blocks: Sequence[Block], width: int, *, resumable: bool) -> str:
    """The conversation, the cost and the way back. A session in which nothing was sent or waits has none."""
    if not (session.pinned or session.queue):
        return ""
    for block in blocks:
        block.expanded = False
    viewport, theme = Viewport(blocks), chosen_theme("terminal")  # it has to read on the terminal's own background
    lines = viewport.draw(width, KEPT_ROWS)
    rows = [_printed(line, theme, _goes_on(before) is not None) for before, line in pairwise([[], *lines])]
    cut = "… The earlier part is in the session.\n" if viewport.shares() != (0, 1) else ""
    meters = session.meters()
    cost = meters.cost.label
    cost += " API-equivalent" if meters.cost.api_equivalent else ""
    tokens = f"{'~' if meters.context.estimated else ''}{show_tokens(meters.context.tokens)}"
    way_back = f"\nResume with: plimsoll --resume {session.id}" if resumable else ""
    conversation = "".join(rows).strip("\n")
    return f"{cut}{conversation}\n\nCost {cost}, with {tokens} tokens in the window.{way_back}".strip("\n")


def _goes_on(line: Line) -> int | None:
    """The spaces at the break, if this is code that goes on in the next row. The terminal is left to wrap that, so that
    a command copied from the scrollback is still one line."""
    is_code = any(END[1] in roles for _, roles in line)
    return next((swallowed(roles) for _, roles in line if WRAP in roles and is_code), None)


def _printed(line: Line, theme: Theme, continues: bool) -> str:
    start = max(at for at, (_, roles) in enumerate(line) if START[1] in roles) if continues else 0
    spans = [(plain(text), roles) for text, roles in line[start:] if COPY not in roles]
    while spans and not spans[-1][0].strip():
        spans.pop()
    text = "".join(theme.over_base(roles).render(text, color_system=ColorSystem.STANDARD) for text, roles in spans)
    return text + ("\n" if (spaces := _goes_on(line)) is None else " " * spaces)
