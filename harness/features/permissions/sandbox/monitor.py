"""The sandbox's part in one agent's turns: telling the model of it, and looking before and after commands."""

import asyncio

from msgspec.structs import replace

from agent.tool import Output, Page
from harness.features.permissions.sandbox.confinement import Confined
from harness.features.permissions.sandbox.sandbox import Sandbox
from harness.log.records import Topic
from harness.session.seams import Invocation
from harness.session.session import Session

PRESENT = (
    "Commands run in a sandbox: no network but its own loopback, writes only to the workspace and $TMPDIR, secret "
    "files hidden. Give git commands that write a call of their own."
)
ABSENT = "Commands run with no sandbox."
SANDBOX_TOLD = Topic("sandbox", bool)


class SandboxMonitor:
    def __init__(self, session: Session, sandbox: Sandbox) -> None:
        self._session, self._sandbox = session, sandbox
        self._unchecked: list[Confined] = []
        self._scanning: asyncio.Task[None] | None = None

    def describe(self) -> str:
        confined = self._session.mode != "unrestricted" and not self._sandbox.missing
        return PRESENT if confined and self._session.hears_of_surroundings else ""

    async def before_request(self) -> None:
        session, now = self._session, self.describe()
        if bool(now) != bool(session.history.branch.latest(SANDBOX_TOLD)):
            session.note(now or ABSENT)
            session.record(SANDBOX_TOLD, bool(now))
        if session.mode != "unrestricted" and (self._scanning is None or self._scanning.done()):
            self._scanning = session.spawn(self._scan())  # while the model thinks

    async def before_call(self, invocation: Invocation) -> None:
        if isinstance(invocation.scope.confinement, Confined):
            self._unchecked.append(invocation.scope.confinement)

    async def after_call(self, invocation: Invocation, result: Output | Page) -> Output | Page:
        confined = invocation.scope.confinement
        if not (
            isinstance(confined, Confined) and isinstance(result, Output) and (lines := await self._check(confined))
        ):
            return result
        return replace(result, foot="\n".join([result.foot, *(f"Sandbox: {line}" for line in lines)]).strip())

    async def after_turn(self) -> None:
        """For commands that were interrupted."""
        for confined in list(self._unchecked):
            await self._check(confined)

    async def _check(self, confined: Confined) -> list[str]:
        lines = await confined.set_aside()
        self._unchecked.remove(confined)
        for line in lines:
            self._session.notice(line, "warning", "sandbox")
        return lines

    async def _scan(self) -> None:
        await self._sandbox.findings(thorough=True)


def install(session: Session, sandbox: Sandbox) -> None:
    monitor, seams = SandboxMonitor(session, sandbox), session.seams
    seams.before_request.append(monitor.before_request)
    seams.before_call.append(monitor.before_call)
    seams.after_call.append(monitor.after_call)
    seams.after_turn.append(monitor.after_turn)
    seams.carried.append(monitor.describe)
