"""The sandbox's part in one agent's turns: telling the model of it, and getting ready while the model thinks."""

import asyncio

from harness.log.records import Topic
from harness.sandbox.sandbox import Sandbox
from harness.session.session import Session

PRESENT = (
    "Commands run in a sandbox: writes only to the workspace and $TMPDIR; secret files and the home folder hidden. "
    "Installs and servers work in it: the user is asked about each new host."
)
ABSENT = "Commands run with no sandbox."
SANDBOX_TOLD = Topic("sandbox", bool)


class SandboxMonitor:
    def __init__(self, session: Session, sandbox: Sandbox) -> None:
        self._session, self._sandbox = session, sandbox
        self._scanning: asyncio.Task[None] | None = None

    def describe(self) -> str:
        confined = self._session.mode != "unrestricted" and not self._sandbox.missing
        return PRESENT if confined and self._session.hears_of_surroundings else ""

    async def before_request(self) -> None:
        session, now = self._session, self.describe()
        if bool(now) != bool(session.history.branch.latest(SANDBOX_TOLD)):
            session.note(now or ABSENT)
            session.record(SANDBOX_TOLD, bool(now))
        idle = self._scanning is None or self._scanning.done()
        if session.mode != "unrestricted" and idle and not self._sandbox.is_current():
            self._scanning = session.spawn(self._scan())

    async def _scan(self) -> None:
        await self._sandbox.findings(thorough=True)


def install(session: Session, sandbox: Sandbox) -> None:
    monitor = SandboxMonitor(session, sandbox)
    session.seams.before_request.append(monitor.before_request)
    session.seams.carried.append(monitor.describe)
