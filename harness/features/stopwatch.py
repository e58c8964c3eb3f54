"""Splits the time of each step by what the turn was waiting for. Every moment of a turn counts exactly once."""

from collections import defaultdict

from agent.events import CallBegan, CallEnded
from agent.text import one_line
from harness.events import Event
from harness.log.entries import Charge
from harness.log.records import LAPS, Activity, Lap, SlowCall
from harness.session.session import Session

SLOW_CALL_S = 1  # nobody waits for a quicker call, so it is not worth a place in the log


class Stopwatch:
    def __init__(self, session: Session) -> None:
        self._session, self._read_at = session, 0.0
        self._in_turn = self._asking = self._failing = self._answered = False
        self._seconds: defaultdict[Activity, float] = defaultdict(float)
        self._unclaimed = 0.0  # seconds with no question and no call. The next charge says how many a request took
        self._running: dict[CallBegan, float] = {}
        self._slow: list[SlowCall] = []

    async def begin_turn(self) -> None:
        self._in_turn, self._failing, self._read_at = True, False, self._session.clock()

    async def begin_step(self) -> None:
        if self._answered:
            self._log_lap()

    async def end_turn(self) -> None:
        if self._in_turn:
            self._log_lap()
            self._in_turn, self._running = False, {}

    def asking(self, is_asking: bool) -> None:
        if self._in_turn:
            self._read()
        self._asking = is_asking

    def follow(self, event: Event) -> None:
        match event:
            case CallBegan() if self._in_turn:
                self._read()
                self._running[event] = 0.0
            case CallEnded() if call := next((each for each in self._running if each.call_id == event.call_id), None):
                self._read()
                if (seconds := self._running.pop(call)) >= SLOW_CALL_S:
                    title = one_line(self._session.store.masker.text(call.title), 200)
                    self._slow.append(SlowCall(call.name, title, round(seconds, 3)))
            case Charge(purpose="step" | "checkpoint", agent=None) if self._in_turn:
                failed = event.error not in (None, "interrupted")
                self._claim("retries" if failed else "model", event.at - event.started)
                self._failing = failed
                self._answered |= event.purpose == "step" and not failed

    def _read(self) -> None:
        before, self._read_at = self._read_at, self._session.clock()
        passed = max(0.0, self._read_at - before)
        if self._asking:
            self._seconds["questions"] += passed
        elif self._running:
            self._seconds["tools"] += passed
            self._running = {call: seconds + passed for call, seconds in self._running.items()}
        else:
            self._unclaimed += passed

    def _claim(self, activity: Activity, seconds: float) -> None:
        self._read()
        seconds = min(max(0.0, seconds), self._unclaimed)
        self._seconds[activity] += seconds
        self._seconds["retries" if self._failing else "other"] += self._unclaimed - seconds
        self._unclaimed = 0.0

    def _log_lap(self) -> None:
        self._claim("other", 0)
        lap = Lap({name: round(seconds, 3) for name, seconds in self._seconds.items() if seconds}, self._slow)
        self._seconds, self._slow, self._answered = defaultdict(float), [], False
        self._session.record(LAPS, lap)


def install(session: Session) -> None:
    stopwatch, seams = Stopwatch(session), session.seams
    session.events.subscribers.append(stopwatch.follow)
    session.events.on_asking.append(stopwatch.asking)
    seams.before_turn.insert(0, stopwatch.begin_turn)  # first, since others run checks and hooks there
    seams.before_request.insert(0, stopwatch.begin_step)
    seams.after_turn.append(stopwatch.end_turn)
