"""Notices steps that bring nothing new, tells the model once, and then stops the turn."""

import re
from collections import Counter
from collections.abc import Sequence

import msgspec

from agent.figures import counted
from agent.messages import ToolCall
from agent.text import one_line
from harness.errors import TurnStopped
from harness.events import Event, Option, Question
from harness.log.entries import Item, Pin, TurnEnded
from harness.session.session import Session

FREE_SIGHTINGS = 2  # a second look at anything is ordinary work
STALE_FOR_NOTE = 2  # steps in a row, so the fourth of one same call
STALE_AFTER_NOTE = 3  # enough to finish what it was doing, such as running a flaky test five times
# What a stale step counts for. Waiting is no loop, but what has not changed in 150 waits may never change.
STEP, LOOK, WAIT = 30, 3, 1
PATIENCE = 10  # times as many steps, once the user has said to go on

# What differs between two runs that did the same: pointers, durations, times of day, addresses, and numbers of jobs.
_INCIDENTAL = re.compile(
    r"out:\d+|0x[0-9a-f]{6,}|\b(?:job |id=)\d+|\b\d\d?:\d\d:\d\d(?:[.,]\d+)?|(?<=T)\d\d:\d\d:[\d.]+"
    r"|(?<![\w.])(?:\d+[hm])*\d+(?:\.\d+)? ?(?:[nµum]?s|secs?|seconds?)\b"
)
_WAITS = re.compile(r"(?:^|[;&|(\n]|\bdo) *(?:sleep|wait)\b|\b(?:gh|kubectl|docker|aws) .*\b(?:wait|watch)\b|\.sleep\(")
# A command that asks after something which changes without the agent.
_LOOKS = re.compile(
    r"(?:^|[;&(\n]|\$\() *(?:timeout \S+ )?(?:curl|wget|nc|ping|gh|glab|ssh|docker|podman|kubectl|aws|gcloud|az"
    r"|systemctl|journalctl|squeue|ps|pgrep|tail) "
)


class Repetition:
    """A step is stale when all that it did and heard has been seen before, with the files as they are now."""

    def __init__(self) -> None:
        self.steps = 0  # stale ones in a row
        self._weight = 0  # of those steps
        self._has_waited = False  # in the step before, which makes this one a poll
        self._seen, self._changes = Counter[int](), Counter[int]()

    @property
    def stale(self) -> int:
        """The same, with many polls counted as one step."""
        return self._weight // STEP

    def add_step(self, step: Sequence[tuple[ToolCall | None, Item]]) -> None:
        """Its results, each with its call, and the notes and reports that came in."""
        weights = [_weight(call, item) for call, item in step if call]
        if sum(self._is_news(call, item) for call, item in step):  # each must be counted
            self.steps = self._weight = 0
        elif weights:
            self.steps, self._weight = self.steps + 1, self._weight + (WAIT if self._has_waited else min(weights))
        self._has_waited = WAIT in weights

    def _is_news(self, call: ToolCall | None, item: Item) -> bool:
        seen, mark = self._changes if item.changes else self._seen, _fingerprint(call, item)
        seen[mark] += 1
        if item.changes and seen[mark] == 1:  # anything is worth running again, unless the change is itself a repeat
            self._seen.clear()
        return seen[mark] <= FREE_SIGHTINGS


def _fingerprint(call: ToolCall | None, item: Item) -> int:
    asked = call and (call.name, call.broken, msgspec.json.encode(_arguments(call), order="sorted"))
    if (view := item.view) and view.hash and call and call.name == "read":  # its text may be a stub
        return hash((asked, view.hash))
    changed = [line for line in item.diff.split("\n") if line.startswith(("+", "-"))]
    return hash((asked, _INCIDENTAL.sub("", "\n".join([item.message.text, *changed]))))


def _arguments(call: ToolCall) -> dict[str, object]:
    arguments = msgspec.json.decode(call.arguments, type=dict[str, object])
    return {name: value for name, value in arguments.items() if call.name != "bash" or name != "description"}


def _weight(call: ToolCall, result: Item) -> int:
    command = str(_arguments(call).get("command")) if call.name == "bash" else ""
    if _WAITS.search(command) or (call.name == "job" and result.summary.startswith("running")):
        return WAIT
    return LOOK if call.name == "mcp" or _LOOKS.search(command) else STEP


class Loops:
    def __init__(self, session: Session, may_ask: bool) -> None:
        self._session, self._may_ask = session, may_ask
        self._start_again()

    def _start_again(self) -> None:
        self._repetition, self._patience = Repetition(), 1
        self._step: list[tuple[ToolCall | None, Item]] = []
        self._stop_at: int | None = None  # set once the model has been told

    def follow(self, event: Event) -> None:
        match event:
            case TurnEnded() | Pin() | Item(source="user"):  # a pin begins a rung of a ladder
                self._start_again()
            case Item() if result := event.message.result:
                self._step.append((self._session.history.calls.get(result.call_id), event))
            case Item(source="note" | "report") if event.title not in ("loop", "reminder"):
                self._step.append((None, event))

    async def look(self) -> None:
        session, repetition = self._session, self._repetition
        if session.inbox.steering:
            return
        step, self._step = self._step, []
        repetition.add_step(step)
        if repetition.stale < STALE_FOR_NOTE:
            self._stop_at = None
            return
        steps = counted(repetition.steps, "step")
        if self._stop_at is None:
            self._stop_at = repetition.stale + STALE_AFTER_NOTE * self._patience
            session.note(
                f"Your last {steps} only repeated earlier calls, with the same results. Do something else, or tell the "
                "user what blocks you. To wait for something, loop inside one command. More repeats will end the turn.",
                title="loop",
            )
        elif repetition.stale >= self._stop_at:
            last = next((f", such as {call.name} {one_line(item.title, 60)}" for call, item in step if call), "")
            await self.stop(f"The last {steps} only repeated earlier calls, with the same results{last.rstrip()}.")
            self._patience = PATIENCE
            self._stop_at = repetition.stale + STALE_AFTER_NOTE * PATIENCE

    async def stop(self, reason: str) -> None:
        """Returns only if the user wants the turn to go on. With a check, the ladder decides instead."""
        session = self._session
        if self._may_ask and session.events.interactive and not session.settings.until:
            options = (Option("stop", "Stop here", kind="no"), Option("go", "Let it go on"))
            answer = await session.ask(Question("The model seems stuck", options, reason))
            if answer and answer.key == "go":
                return
        raise TurnStopped("stuck", f"Stopped as stuck. {reason}")


def install(session: Session, *, may_ask: bool) -> None:
    loops = Loops(session, may_ask)
    session.events.subscribers.append(loops.follow)
    session.seams.before_request.append(loops.look)
    session.seams.stuck = loops.stop
