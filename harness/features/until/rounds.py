"""Runs the check each time that the model stops, and raises the effort after each failure."""

import re
from collections.abc import Awaitable, Callable
from pathlib import Path

from msgspec.structs import replace

from agent.figures import show_dollars
from agent.model import TIERS, Effort, Tier
from agent.providers.effort import default_effort
from agent.tool import Output
from harness.cost.prices import total
from harness.errors import TurnStopped
from harness.events import Option, Question, Show
from harness.features.until.receipt import CheckReceipt, Round, make_receipt
from harness.log.records import Topic
from harness.requests.endpoints import tier_refs
from harness.session.commands import Command
from harness.session.session import Session

LOWEST_EFFORT: Effort = "low"  # most tasks pass there, at about half the price
RECEIPTS = Topic("until", CheckReceipt)
OWN_EFFORT = Topic("until.effort", str)  # the level last set here, by which one that the user chose is told apart

HandOver = Callable[[Tier], Awaitable[Session]]


class Until:
    def __init__(self, session: Session, hand_over: HandOver) -> None:
        self._session, self._hand_over = session, hand_over
        self._command = ""  # of this turn
        self._rounds: list[Round] = []
        self._suspicion: tuple[str, bytes | None] = "", None  # what the sandbox last said, and the check printed
        self._charged = 0  # how many of the session's charges the rounds so far cover

    async def command(self, line: str) -> None:
        session = self._session
        if line := line.strip():
            session.choices.choose(until=None if line.lower() == "off" else line)
        check = session.settings.until
        session.emit(Show(f"Work goes on until `{check}` passes." if check else "No check is set. Use /until COMMAND."))

    async def begin_turn(self) -> None:
        self._command, self._rounds, self._charged = "", [], len(self._session.history.charges)
        self._suspicion = "", None

    async def announce(self) -> None:
        """Before each request, since the user may set a check in the middle of a turn."""
        session = self._session
        command = session.settings.until or "" if session.mode != "plan" else ""
        if command and command != self._command:
            session.note(
                f"When you stop, `{command}` is run for you, and the task is done once it passes.", title="check"
            )
            self._set_effort(LOWEST_EFFORT)
        self._command = command

    async def check(self) -> bool:
        session = self._session
        await self.announce()
        if not self._command or session.inbox.steering:
            return False
        output = await self._run()
        self._end_round(passed=not output.is_error)
        if not output.is_error:
            if isinstance(output.body, Path):
                output.body.unlink()
            session.choices.choose(until=None)
            return False
        blocked = self._blocked(output)
        advice = "The sandbox stood in its way." if blocked else "Fix the cause, and leave the check as it is."
        head = f"[Plimsoll] The check `{self._command}` failed. {advice}"
        session.inbox.add("output", replace(output, head=f"{head}\n{output.head}".strip()), self._command)
        await session.inbox.deliver_notes()
        if blocked:
            why = "blocks the check" if output.sandbox.blame == "certain" else "may be why the check fails as before"
            raise TurnStopped("check_failed", f"The sandbox {why}. Allow what it needs, or change it.\n{blocked}")
        is_last = len(self._rounds) >= session.settings.until_rounds
        if is_last or not self._raise_effort():
            await self._offer_next_tier(is_last)
        if is_last:
            raise TurnStopped("check_failed", f"The check still fails after {len(self._rounds)} round(s).")
        return True

    async def end_turn(self) -> None:
        session = self._session
        if self._command and len(session.history.charges) > self._charged:
            self._end_round(passed=None)
        if not self._rounds:
            return
        self._set_effort(default_effort(session.sender.model))
        changed = [change.path for change in await session.changes.files("task")] if session.changes else []
        receipt = make_receipt(self._command, self._rounds, changed)
        session.record(RECEIPTS, receipt)
        suspect = receipt.changed_tests or receipt.changed_check_files
        session.notice(str(receipt), "warning" if suspect else "info", "until")

    def _blocked(self, output: Output) -> str:
        """What the sandbox said, if it is to blame. When it only may be, the same failure has to come twice."""
        report, earlier = output.sandbox, self._suspicion
        said = report.text or earlier[0]
        printed = re.sub(rb"[\d.]+", b"", output.body) if isinstance(output.body, bytes) else None  # times vary
        self._suspicion = (said, printed) if report.blame == "possible" else ("", None)
        repeats = report.blame == "possible" and printed is not None and printed == earlier[1]
        return (
            (said or "Sandbox: it refused what an earlier result named.")
            if report.blame == "certain" or repeats
            else ""
        )

    async def _run(self) -> Output:
        """At the root, wherever the model has left the shell."""
        workspace = self._session.workspace
        left_at, workspace.cwd = workspace.cwd, workspace.root
        try:
            output = await self._session.executor.run_alone("bash", {"command": self._command}, approved=True)
        finally:
            workspace.cwd = left_at
        if output.is_error and output.exit_code is None and not output.foot:
            raise TurnStopped("failed", f"The check could not run. {output.head}{output.body!s}")
        return output

    def _end_round(self, passed: bool | None) -> None:
        history = self._session.history
        dollars = total(charge.dollars for charge in history.charges[self._charged :])
        self._rounds.append(Round(history.effort, dollars, passed))
        self._charged = len(history.charges)

    @property
    def _sets_effort(self) -> bool:
        history = self._session.history
        return self._session.moves_effort and history.effort in (None, history.latest(OWN_EFFORT))

    def _set_effort(self, level: Effort) -> None:
        session = self._session
        if self._sets_effort and level in session.sender.model.efforts and level != session.history.effort:
            session.change_effort(level)
            session.record(OWN_EFFORT, level)

    def _raise_effort(self) -> bool:
        """False if it was at the top already."""
        levels, now = self._session.sender.model.efforts, self._session.history.effort
        if not self._sets_effort or now not in levels:
            return True
        if higher := levels[levels.index(now) + 1 :]:
            self._set_effort(higher[0])
        return bool(higher)

    async def _offer_next_tier(self, is_last: bool) -> None:
        session, pin = self._session, self._session.window.pin
        refs = tier_refs(session.settings, pin.model.ref)
        at = max((at for at, tier in enumerate(TIERS) if refs[tier] == pin.model.ref), default=len(TIERS))
        if not session.events.interactive or not (stronger := TIERS[at + 1 :]):
            return
        tier, model = stronger[0], await session.connections.describe(refs[stronger[0]])
        rates = model.price.base if model and model.price else None
        price = f"writing the hand-over costs about {show_dollars(session.sender.quotes.summary_dollars())}"
        price += f"; then ${rates.input:g} in and ${rates.output:g} out a million tokens" if rates else ""
        options = (
            Option("yes", f"Hand over to {tier}", price),
            Option("no", "Stop" if is_last else "Go on here", kind="no"),
        )
        reason = f"It has failed {len(self._rounds)} time(s) on {pin.model.id}. {refs[tier]} can take over."
        answer = await session.ask(Question("The check still fails", options, reason))
        if answer and answer.key == "yes":
            (await self._hand_over(tier)).turns.prompt("Go on until the check passes.")
            raise TurnStopped("done", "")


def install(session: Session, hand_over: HandOver) -> None:
    until, seams = Until(session, hand_over), session.seams
    seams.before_turn.append(until.begin_turn)
    seams.before_request.append(until.announce)
    seams.before_stop.append(until.check)
    seams.after_turn.append(until.end_turn)
    seams.carried.append(lambda: f"The check to pass: {session.settings.until}" if session.settings.until else "")
    session.commands.add(Command("until", "Work until a check passes", until.command, usage="[COMMAND|off]"))
