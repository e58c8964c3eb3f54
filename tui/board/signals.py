"""What the sessions' states are told as: a badge above the status, and the terminal's title and program status."""

from collections import Counter
from collections.abc import Sequence

from tui.board.rows import STATES, State, state_of
from tui.dialogs.question import gist
from tui.driver import ProgramState, TerminalDriver
from tui.lines import Line, hint, joined, spread
from tui.link import Link

PROGRAM_STATES: dict[State, ProgramState] = {  # the most pressing first
    "asks": "blocked",
    "running": "working",
    "stopped": "error",
    "done": "done",
    "idle": "idle",
}


def badge(others: Sequence[Link], asking_elsewhere: int, key: str, width: int) -> list[Line]:
    """For the sessions out of sight. It takes no keys."""
    counts = Counter(map(state_of, others)) + Counter[State](asks=asking_elsewhere)
    shown = [state for state in STATES if counts[state]]
    parts = [[(f"{STATES[state][0]} {counts[state]} {state}".lstrip("· "), STATES[state][1])] for state in shown]
    parts += [[(gist(link.question, width), "warn")] for link in others if link.question][:1]
    return [spread([(" ", ""), *joined(parts)], hint(key, "sessions"), width - 1)] if parts else []


def announce(links: Sequence[Link], driver: TerminalDriver) -> None:
    """The terminal hears of the most pressing session."""
    if not (link := min(links, key=lambda link: list(PROGRAM_STATES).index(state_of(link)), default=None)):
        return driver.announce("idle", "", "", permission=False)
    question, title = link.question, link.session.title if link.session else ""
    message = gist(question, 200) if question else link.unseen.message if link.unseen else ""
    state = PROGRAM_STATES[state_of(link)]
    can_refuse = bool(question and question.call_id and any(option.kind == "no" for option in question.options))
    return driver.announce(state, title, message, permission=can_refuse)
