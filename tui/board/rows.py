"""A session as the board shows it: what is known of it, and how that is drawn."""

from pathlib import Path
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from agent.figures import counted, show_dollars
from agent.text import one_line
from harness.events import Question
from harness.paths import within, worktrees_dir
from harness.session.interface import SavedSession
from tui.dialogs.question import gist
from tui.dialogs.resume import ago
from tui.lines import Line, fit, packed, spread, width_of
from tui.link import Link
from tui.meters import charts

State = Literal["asks", "stopped", "done", "running", "idle", "closed"]
# The sign, the style, and the place on the board: first what needs the user, then the rest that is open.
STATES: dict[State, tuple[str, str, int]] = {
    "asks": ("▲", "warn bold", 0),
    "stopped": ("✗", "bad bold", 1),
    "done": ("✓", "good bold", 1),
    "running": ("◐", "accent", 2),
    "idle": ("·", "", 3),
    "closed": (" ", "muted", 4),
}
FROM_PRESENCE: dict[str, State] = {"waiting": "asks", "running": "running", "open": "idle", "finished": "closed"}
STATE_WIDTH = 10


class Row(Struct, frozen=True):
    summary: SavedSession
    state: State
    question: Question | None = None
    ending: str = ""  # why its turn stopped short
    kept_warm: bool = False
    jobs: int = 0
    where: Literal["here", "detached", "another terminal", "another program", ""] = ""
    holder: str = ""  # the socket of the process that holds it, unless that is this one

    @property
    def id(self) -> str:
        return self.summary.id

    @property
    def title(self) -> str:
        return one_line(self.summary.title, 200) or "New task"

    @property
    def in_worktree(self) -> bool:
        return within(Path(self.summary.root), worktrees_dir())

    @property
    def height(self) -> int:
        return 2 + bool(self.question or self.ending)


def state_of(link: Link) -> State:
    if link.question:
        return "asks"
    if not link.session or link.session.working:
        return "running"
    return "idle" if not link.unseen else "done" if link.unseen.outcome == "done" else "stopped"


def live_row(link: Link) -> Row:
    state, question = state_of(link), link.question
    if not (session := link.session):
        return Row(SavedSession(link.id, "", next(iter(link.screen.early), "")), state, question, where="here")
    meters = session.meters()
    summary = replace(
        session.summary(),
        root=str(session.checkout.root),
        branch=session.checkout.branch or "",
        project=session.checkout.project.folder.name,
        tokens=meters.context.tokens,
        warm_until=meters.cost.expires_at,
        cold_dollars=meters.cost.next_cold,
    )
    ending = link.unseen.message or link.unseen.outcome if link.unseen and state == "stopped" else ""
    return Row(summary, state, question, ending, meters.cost.keeping_warm, len(charts.running_jobs(meters)), "here")


def saved_row(summary: SavedSession) -> Row:
    """From the log alone. If it is open, print mode, an editor or a suspended TUI has it."""
    return Row(summary, FROM_PRESENCE[summary.state], where="" if summary.state == "finished" else "another program")


def order(row: Row, project: str) -> tuple[int, bool, float, str]:
    """The oldest question comes first, as its cache goes cold first. Sessions at work keep their places."""
    age = {"asks": row.summary.updated, "running": 0}.get(row.state, -row.summary.updated)
    return STATES[row.state][2], row.summary.project != project, age, row.id


def row_lines(row: Row, project: str, now: float, width: int) -> list[Line]:
    summary, (sign, style, _), margin = row.summary, STATES[row.state], (" " * STATE_WIDTH, "")
    share = summary.tokens / summary.window if summary.window else 0
    fill = [*charts.gauge(share, 10 if width >= 100 else 5, "accent"), (f"{share:4.0%}", "")]
    figures = [*fill, (f"{summary.bill:>9}", "bold")] if summary.window else []
    first = spread([*fit([(f"{sign} {row.state}", style)], STATE_WIDTH), (row.title, "")], figures, width)
    cache = _cache(row, now)
    repository = summary.project.rpartition("-")[0] if summary.project != project else ""
    facts = [
        (1, [(one_line(repository, 24), "agents")] if repository else []),
        (0, [(one_line(summary.branch, max(20, width // 4)), "files")] if summary.branch else []),
        (0, [(summary.tier or charts.model_name(summary.model), "muted")] if summary.model else []),
        (3, [(counted(row.jobs, "job"), "output")] if row.jobs else []),
        (2, [] if row.where == "here" else [(row.where or ago(now - summary.updated), "muted")]),
    ]
    lines = [first, spread([margin, *packed(facts, width - STATE_WIDTH - width_of(cache) - 2)], cache, width)]
    if row.question:
        lines.append([margin, (gist(row.question, width), "warn")])
    elif row.ending:
        lines.append([margin, (one_line(row.ending, width), "bad")])
    return [fit(line, width) for line in lines]


def _cache(row: Row, now: float) -> Line:
    """The countdown, and what is at stake."""
    until, stake = row.summary.warm_until, row.summary.cold_dollars
    if until is None:
        return []
    price = f"~{show_dollars(stake)}" if stake else ""
    if (left := until - now) <= 0:
        return [(f"cold{price and f', next {price}'}", "muted")]
    if row.kept_warm:
        return [(f"kept warm {charts.countdown(left)}", "good"), (price and f", {price} if cold", "muted")]
    style = "warn" if left < charts.LAST_SECONDS else "good"
    return [(f"cold in {charts.countdown(left)}", style), (price and f", then {price}", "muted")]
