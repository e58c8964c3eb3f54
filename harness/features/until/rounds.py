"""Works until a check passes: two rounds on each rung of a ladder, and a clean start on the next."""

import itertools
from collections.abc import Collection
from typing import Any, Protocol

from msgspec.structs import replace

from agent.figures import counted, show_dollars
from agent.model import Effort, Model, Tier
from agent.providers.effort import default_effort
from agent.tool import Output
from harness.changes.diffs import FileDiff
from harness.cost.prices import total, usual_task_dollars
from harness.errors import TurnStopped
from harness.events import Option, Question
from harness.features.until.check import Check, CheckBroken
from harness.features.until.climb import CLIMBS, Climb
from harness.features.until.judges import is_test_file, own_files, suspects
from harness.features.until.ladder import ROUNDS, Rung, allowance, describe, rungs_of, too_close
from harness.features.until.receipt import PROVES_NOTHING, CheckReceipt, Round
from harness.log.entries import Item
from harness.log.records import ATTEMPT_OUTCOMES, ATTEMPTS, AttemptOutcome, Topic
from harness.requests.tiers import ref_across, tier_above
from harness.session.session import Session

TOLD = "When you stop, `{}` is run for you, and the task is done once it passes."
BY_HAND = ("retried", "replaced")
INSTEAD = "Fix the cause instead. If you had committed those changes, commit the files as they are now."
FAILS_NOW = "fails now:"
AGAIN = "failed. Fix the cause, and leave the check as it is."
AFTER_ANOTHER = "fails. This is its output after an earlier attempt, whose changes have been taken back."


class Restarts(Protocol):
    async def begin_on(self, model: Model, tier: Tier | None, effort: Effort | None, why: str) -> None: ...
    async def restart(
        self,
        message: Item,
        model: Model,
        tier: Tier | None,
        effort: Effort | None,
        why: str,
        outcome: AttemptOutcome | None,
    ) -> None: ...
    async def changes_since(self, message: Item) -> list[FileDiff]: ...
    async def put_back(self, names: Collection[str], entry: int) -> None: ...


RECEIPTS = Topic("until", CheckReceipt)
OWN_EFFORT = Topic("until.effort", str)  # the level last set here, by which one that the user chose is told apart


class Spent(TurnStopped):
    """A rung has used up its allowance."""


class Until:
    def __init__(self, session: Session, restarts: Restarts) -> None:
        self._session, self._restarts = session, restarts
        self._check: Check | None = None  # of this turn
        self._turn_start = 0

    @property
    def _climb(self) -> Climb:
        climb = self._session.history.latest(CLIMBS)
        assert climb
        return climb

    @property
    def _message(self) -> Item | None:
        """The one that set the task."""
        return next((item for item in self._session.history.branch.said if item.id > self._climb.start), None)

    @property
    def _is_telling(self) -> bool:
        """Whether the check can say that work which was cut short is done. One that always passed cannot."""
        return bool(self._check and self._message and not self._climb.passed_before)

    async def rungs(self) -> list[Rung]:
        session, history = self._session, self._session.history
        effort = history.effort if history.pin else session.settings.effort
        chosen = None if effort == history.latest(OWN_EFFORT) else effort
        return await rungs_of(session.settings, history.pin, session.connections, chosen)

    async def begin_turn(self) -> None:
        self._check, self._turn_start = None, self._session.history.last_id

    async def before_request(self) -> None:
        await self._follow_settings()
        if not self._is_telling:
            return
        climb = self._climb
        most = allowance(climb.rungs[climb.rung - 1], climb.following) if climb.following else None
        spent = [each.dollars for each in climb.rounds if each.rung == climb.rung] + [self._round_dollars()]
        if most and sum(filter(None, spent)) >= most and not self._session.inbox.steering:
            raise Spent("stuck", f"it had spent its limit of {show_dollars(most)}")

    async def before_stop(self) -> bool:
        await self._follow_settings()
        return bool(self._check) and not self._session.inbox.steering and await self._judge()

    async def on_stop(self, stop: TurnStopped) -> bool:
        """A rung that cannot go on gives way, unless its work passes as it stands."""
        is_the_models = stop.outcome in ("stuck", "failed", "refused") and not isinstance(stop, CheckBroken)
        if not (self._is_telling and is_the_models and (self._climb.following or stop.outcome == "stuck")):
            return False
        if not await self._judge("spent" if isinstance(stop, Spent) else "stuck", str(stop)):
            raise TurnStopped("done", "")
        return True

    async def end_turn(self) -> None:
        session = self._session
        if not self._check:
            return
        if len(session.history.charges) > self._climb.charged and not self._climb.over:
            self._end_round(passed=None)
        climb, message = self._climb, self._message
        if climb.rounds:
            changes = await self._restarts.changes_since(message) if message else []
            tests = [change.path for change in changes if is_test_file(change.path)]
            own = own_files(climb.command, changes, session.root)
            receipt = CheckReceipt(climb.command, climb.rounds, tests, own, climb.passed_before)
            session.record(RECEIPTS, receipt)
            session.notice(str(receipt), "warning" if receipt.is_doubtful else "info", "until")

    def end_climb(self) -> None:
        """A later check is for another task, whose rungs must not take back this one's work or what follows it."""
        session, climb = self._session, self._session.history.latest(CLIMBS)
        if climb and not climb.over:
            self._update(over=True)
            if session.moves_effort and session.history.effort == session.history.latest(OWN_EFFORT):
                self._change_effort(default_effort(session.sender.model))

    async def _follow_settings(self) -> None:
        """The user may set a check, change it or take it away in the middle of a turn."""
        session = self._session
        if not (command := session.settings.until) or not self._is_under_way:
            self.end_climb()
            self._check = None
        if not command or session.mode == "plan":
            self._check = None
        elif not self._is_under_way:
            await self._begin(command)
        elif not self._check or self._check.command != command:
            self._check = Check(session, command)
            if self._climb.command != command:
                self._update(command=command, passed_before=False)
                session.note(TOLD.format(command), title="check")
            await self._end_recheck()
            await self._give_way(None)

    @property
    def _is_under_way(self) -> bool:
        """Not if the user has since chosen other tiers or another attempt, or has rewound to before its task."""
        history, climb = self._session.history, self._session.history.latest(CLIMBS)
        if not climb or climb.over or climb.ladder != self._session.settings.ladder:
            return False
        by_hand = (at > climb.begun for at, each in history.all(ATTEMPTS).items() if each.outcome in BY_HAND)
        on_its_model = climb.giving_way or climb.rungs[climb.rung - 1].ref == self._session.window.pin.model.ref
        return bool(on_its_model and (self._check or self._message)) and not any(by_hand)

    async def _begin(self, command: str) -> None:
        session, rungs = self._session, await self.rungs()
        session.notice("\n".join(describe(rungs)), "info", "until")
        for warning in too_close(rungs):
            session.notice(warning, "warning", "until")
        first, pin, check = rungs[0], session.window.pin, Check(session, command)
        newest = itertools.takewhile(lambda item: item.source != "reply", reversed(session.history.branch.all_items))
        unanswered = [item for item in newest if item.prompt]  # as after /retry
        is_unused = not any(item.source == "reply" for item in session.history.branch.items)
        if first.ref == pin.model.ref and session.moves_effort:
            self._change_effort(first.effort)
        elif first.ref != pin.model.ref or (is_unused and first.effort != session.history.effort):
            await self._restarts.begin_on(await self._model_of(first), first.tier, first.effort, f"Rung 1: {first}.")
        session.note(TOLD.format(command), title="check")
        if failure := await check.failure():
            await check.tell(failure, FAILS_NOW)
        else:
            session.notice(PROVES_NOTHING, "warning", "until")
            session.note("It passes already, so it does not show that the task is done. Check that yourself.")
        history, self._check = session.history, check
        start, ladder = min([self._turn_start, *(item.id - 1 for item in unanswered)]), session.settings.ladder
        session.record(CLIMBS, Climb(command, ladder, rungs, start, history.last_id, not failure, len(history.charges)))

    async def _judge(self, ended: AttemptOutcome | None = None, remark: str = "") -> bool:
        """Whether the work goes on. `ended` says why this rung cannot have another round."""
        session, check = self._session, self._check
        assert check
        failure, advice = await check.failure(), AGAIN
        if not failure and (found := await self._without_weakening(check)):
            failure, names = found
            remark = f"it passed only with its changes to {names}"
            advice = f"passed only with your changes to {names}, so they were taken back. {INSTEAD}"
        self._end_round(passed=not failure, remark=remark)
        if not failure:
            self.end_climb()
            session.choices.choose(until=None, ladder=[])
            return False
        climb = self._climb
        is_last = len(climb.failures) >= (session.settings.until_rounds or ROUNDS * len(climb.rungs))
        is_done = ended or sum(each.rung == climb.rung for each in climb.failures) >= ROUNDS
        if (is_last or (ended and climb.following is None)) and not await self._add_rung():
            await check.tell(failure, advice)
            self.end_climb()
            session.choices.choose(ladder=[])  # the next message stays on this model
            rounds = counted(len(climb.failures), "round")
            raise CheckBroken("check_failed", f"The check still fails after {rounds}. It stays set until /until off.")
        if (is_done or is_last) and self._climb.following:
            self._update(rung=climb.rung + 1, giving_way=ended or "failed")
            await self._give_way(failure)
        else:
            await check.tell(failure, advice)
        return True

    async def _without_weakening(self, check: Check) -> tuple[Output, str] | None:
        """The failure, if there is one with the check and its tests as they were. They then stay so."""
        if not (self._climb.following and (message := self._message)):
            return None
        if not (names := suspects(check.command, await self._restarts.changes_since(message), self._session.root)):
            return None
        self._update(recheck=(names, self._session.history.last_id))
        try:
            await self._restarts.put_back(names, message.id)
            if failure := await check.failure():
                self._update(recheck=None)
        finally:
            await self._end_recheck()
        return (failure, ", ".join(names)) if failure else None

    async def _end_recheck(self) -> None:
        """The model's changes come back, also after a kill."""
        if recheck := self._climb.recheck:
            await self._restarts.put_back(*recheck)
            self._update(recheck=None)

    async def _give_way(self, failure: Output | None) -> None:
        session, climb, message = self._session, self._climb, self._message
        if not (climb.giving_way and message and self._check):
            return
        rung = climb.rungs[climb.rung - 1]
        model, latest = await self._model_of(rung), session.history.branch.latest(ATTEMPTS)
        has_work = any(item.source == "reply" and item.id > message.id for item in session.history.branch.all_items)
        outcome = climb.giving_way if has_work or latest else None
        before = f"The one before {ATTEMPT_OUTCOMES[climb.giving_way]}."
        why = f"Rung {climb.rung} of {len(climb.rungs)}: {rung}. {before}"
        await self._restarts.restart(message, model, rung.tier, rung.effort, why, outcome)
        self._own_effort(rung.effort)
        if failure:
            await self._check.tell(failure, AFTER_ANOTHER)
        elif failure := await self._check.failure():  # the last output went with a process that was killed
            await self._check.tell(failure, FAILS_NOW)
        self._update(giving_way=None)

    async def _add_rung(self) -> bool:
        """At the top of the ladder, the user is offered the next tier."""
        session, pin, climb = self._session, self._session.window.pin, self._climb
        if not session.events.interactive or climb.following or not (tier := tier_above(session.settings, pin)):
            return False
        model = await session.connections.describe(ref := ref_across(session.settings, pin, tier))
        rung = Rung(ref, tier, None, usual_task_dollars(model) if model else None)
        price = f"from the files as they were; a usual task costs {show_dollars(rung.usual_dollars)} there"
        options = Option("yes", f"Start again on {rung}", price), Option("no", "Stop, and keep this work", kind="no")
        reason = f"It has failed {counted(len(climb.failures), 'time')}."
        if not (answer := await session.ask(Question("The check still fails", options, reason))) or answer.key != "yes":
            return False
        self._update(rungs=[*climb.rungs, rung])
        return True

    async def _model_of(self, rung: Rung) -> Model:
        return self._session.at_same_service((await self._session.connections.open(rung.ref)).model)

    def _change_effort(self, level: Effort | None) -> None:
        if level:
            self._own_effort(level)
            self._session.change_effort(level)

    def _own_effort(self, level: Effort | None) -> None:
        if level and level != self._session.settings.effort:
            self._session.record(OWN_EFFORT, level)

    def _round_dollars(self) -> float | None:
        return total(charge.dollars for charge in self._session.history.charges[self._climb.charged :])

    def _end_round(self, passed: bool | None, remark: str = "") -> None:
        history, climb = self._session.history, self._climb
        done = Round(history.effort, self._round_dollars(), passed, climb.rung, self._session.sender.model.ref, remark)
        self._update(rounds=[*climb.rounds, done], charged=len(history.charges))

    def _update(self, **changes: Any) -> None:
        self._session.record(CLIMBS, replace(self._climb, **changes))
