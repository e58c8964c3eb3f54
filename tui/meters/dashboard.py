"""Follows a session's events, and draws all that says what state it is in. A snapshot is taken once a frame at most."""

import time

from agent.events import CallDelta, CallOutput, ReplyBegan, TextDelta, ThinkingDelta
from agent.figures import counted, show_bytes, show_dollars, show_seconds
from agent.text import one_line
from harness.events import Event, Idle, ReplyDropped, TurnBegan, Waiting
from harness.log.entries import Item
from harness.session.interface import SessionHandle
from harness.session.meters import Meters
from tui.keys import Keymap
from tui.lines import RUN, Line, clip, hint, indented, paragraphs, spread, styled
from tui.meters import charts
from tui.meters.panel import panel_lines
from tui.meters.status import status_lines
from tui.theme import Theme
from tui.transcript.feed import Feed

SPINNER = "◐◓◑◒"
SPIN_S = 0.25
JOB_POLL_S = 1  # no event says that a job has begun to listen
DOCKED_ROWS = 3  # of waiting messages, and of subagents


class Dashboard:
    def __init__(self, session: SessionHandle, feed: Feed) -> None:
        self._session, self._feed = session, feed
        self._snapshot: Meters | None = None
        self._taken = 0.0
        self._streamed = self._call_size = 0
        self._doing = ""
        self._until: float | None = None
        self._began = time.monotonic()
        self.place = _place(session)

    def apply(self, event: Event) -> None:
        match event:
            case TextDelta() | ThinkingDelta():
                self._streamed += len(event.text)
                self._doing = "Writing" if isinstance(event, TextDelta) else "Thinking"
                return
            case CallDelta():
                self._streamed += event.size
                self._call_size += event.size
                self._doing = f"Writing a call to {event.name}, {show_bytes(self._call_size)}"
                return
            case CallOutput():
                return
            case Waiting():
                self._until = event.until
                reason = f"waiting for {event.reason}" if event.reason.startswith("the ") else event.reason
                self._doing = reason[:1].upper() + reason[1:]
            case ReplyBegan() if self._until:
                self._doing, self._until = "", None
            case Item() | ReplyDropped():
                self._streamed, self._call_size, self._doing, self._until = 0, 0, "", None
            case TurnBegan():
                self._began, self._doing, self._until = time.monotonic(), "", None
            case Idle():
                self.place = _place(self._session)
        self._snapshot = None

    @property
    def pinned(self) -> bool:
        return self._session.pinned

    @property
    def meters(self) -> Meters:
        if not self._snapshot or (charts.running_jobs(self._snapshot) and time.monotonic() - self._taken >= JOB_POLL_S):
            self._snapshot, self._taken = self._session.meters(), time.monotonic()
        return self._snapshot.streaming(self._streamed)

    def next_change(self) -> float | None:
        """Seconds until the screen goes out of date with no event to say so."""
        if self._session.busy:
            return SPIN_S
        left = (self.meters.cost.expires_at or 0) - self._session.clock()
        return left % 1 + 0.01 if left > 0 else JOB_POLL_S if charts.running_jobs(self.meters) else None

    def panel(self, theme: Theme, height: int, *, tall: bool = True) -> list[Line]:
        return panel_lines(self.meters, theme, self._session.clock(), height, tall=tall)

    def status(self, theme: Theme, width: int, *, folded: bool) -> list[Line]:
        return status_lines(self.meters, theme, self._session.clock(), width, folded=folded)

    def dock(self, keys: Keymap, width: int, *, folded: bool, asking: bool) -> list[Line]:
        """What sits between the transcript and the prompt."""
        meters, session = self.meters, self._session
        lines: list[Line] = []
        if meters.cost.fallback:
            lines += _warning(meters.cost.fallback, width, "warn bold")
        if folded and not asking:
            lines += self._folded_panel(meters, width)
        if not session.busy:
            lines += self._cold_warning(meters, width)
        elif not asking:
            lines += _warning(self._doing, width)[:DOCKED_ROWS] if self._until else []
            lines.append(self._activity(keys, width))
        queue = session.queue
        for prompt in queue[:DOCKED_ROWS]:
            when = "after this turn" if prompt.after_turn else "next step" if self.pinned else "sending"
            text = [(" ↳ ", "accent"), (one_line(prompt.text, width), "")]
            lines.append(spread(text, [(f"{when} · ", "muted"), ("↑", "accent"), (" takes back", "muted")], width - 1))
        if len(queue) > DOCKED_ROWS:
            lines.append([(f"   and {counted(len(queue) - DOCKED_ROWS, 'more message')}", "muted")])
        return [[], *lines] if lines or self.pinned else []

    def _activity(self, keys: Keymap, width: int) -> Line:
        elapsed = time.monotonic() - self._began
        running = ", ".join(dict.fromkeys(call.name for call in self._feed.running))
        doing = f"Running {running}" if running else self._doing or "Working"
        if self._until:
            doing = f"Trying again in {show_seconds(max(0, round(self._until - self._session.clock())))}"
        spinner = (f" {SPINNER[int(elapsed / SPIN_S) % len(SPINNER)]} ", "accent")
        right = [(f" {charts.countdown(elapsed)} · ", "muted"), *hint(keys.label("interrupt"), "interrupts")]
        if any(call.name == "bash" for call in self._feed.running):
            right += [(" · ", "muted"), *hint(keys.label("background"), "to the background")]
        left = [spinner, (one_line(doing, width), "accent")]
        return spread(left, right, width - 1)

    def _folded_panel(self, meters: Meters, width: int) -> list[Line]:
        running = [row for row in meters.agents if row.running]
        lines = []
        for row in running[:DOCKED_ROWS]:
            figures = [(charts.model_name(row.model) + " ", "muted"), *charts.agent_figures(row)]
            lines.append(styled(spread([(" ", ""), *charts.agent_title(row)], figures, width - 1), f"{RUN}watch"))
        if len(running) > DOCKED_ROWS:
            lines.append([(f"   and {counted(len(running) - DOCKED_ROWS, 'more subagent')}", "muted")])
        lines += [[(" ", ""), *charts.job_line(job, width - 2)] for job in charts.running_jobs(meters)[:DOCKED_ROWS]]
        if open_items := [todo for todo in meters.todos if todo.status != "done"]:
            todo = next((todo for todo in open_items if todo.status == "active"), open_items[0])
            done = [(f"{len(meters.todos) - len(open_items)} of {len(meters.todos)} done", "muted")]
            lines.append(spread([(" ▸ ", "accent"), (one_line(todo.text, width), "")], done, width - 1))
        return lines

    def _cold_warning(self, meters: Meters, width: int) -> list[Line]:
        cost = meters.cost
        if cost.expires_at is None or cost.expires_at > self._session.clock() or cost.next_cold is None:
            return []
        line = [(" ▲ ", "warn"), (f"Cold cache: the next message costs ~{show_dollars(cost.next_cold)}.", "warn")]
        if cost.new_task is not None and cost.new_task < cost.next_cold:
            line += [(" /new", "accent"), (f" starts at ~{show_dollars(cost.new_task)}.", "muted")]
        return [clip(line, width)]


def _warning(text: str, width: int, style: str = "warn") -> list[Line]:
    return indented(paragraphs(text, width - 4, style), [(" ▲ ", "warn")])


def _place(session: SessionHandle) -> str:
    name, branch = session.checkout.root.name, session.checkout.branch
    return one_line(f"{name} on {branch}" if branch else name, 60)
