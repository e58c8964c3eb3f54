"""The sandbox's part in one agent's turns: telling the model of it, and getting ready while the model thinks."""

import asyncio

from agent.text import one_line
from harness.features.permissions.consent import RuleBook
from harness.log.records import Topic
from harness.policy.variables import withheld_variables
from harness.sandbox.sandbox import Sandbox
from harness.session.session import Session
from tools import processes

PRESENT = (
    "Commands run in a sandbox, and write only to the workspace and $TMPDIR. Installs and servers work: the user is "
    "asked about each new host or service, and about gh and cloud clients, which get their login if called directly. "
    "Hidden: the home folder, and secret files such as .env; to ask for one, start a command with `: < FILE;`."
)
SEPARATE = "The user's processes, ports and /tmp are separate; a /tmp file that they name is copied out for them."
APART = "A command cannot see or signal another's processes: stop a server with the job tool."
ABSENT = "Commands run with no sandbox."
NAMED_VARIABLES = 15  # more would crowd the first request
SANDBOX_TOLD = Topic("sandbox", bool)


class SandboxMonitor:
    def __init__(self, session: Session, sandbox: Sandbox, rules: RuleBook) -> None:
        self._session, self._sandbox, self._rules = session, sandbox, rules
        self._scanning: asyncio.Task[None] | None = None

    @property
    def _is_present(self) -> bool:
        return (
            self._session.mode != "unrestricted" and not self._sandbox.missing and self._session.hears_of_surroundings
        )

    def describe(self) -> str:
        if not self._is_present:
            return ""
        return " ".join(filter(None, [PRESENT, SEPARATE if self._sandbox.can.separate else APART, self._withheld()]))

    def _withheld(self) -> str:
        """Those that no rule settles. Provider keys cannot be asked for."""
        workspace, rules = self._session.workspace, self._rules
        env = processes.environment(workspace.secret_variables, workspace.variables)
        names = sorted(
            each for each in withheld_variables(env, rules.allow, rules.deny) if not rules.deny.match("env", each)
        )
        more = f" and {len(names) - NAMED_VARIABLES} more" if len(names) > NAMED_VARIABLES else ""
        listed = ", ".join(one_line(name, 60) for name in names[:NAMED_VARIABLES])
        return f"Withheld variables, to ask for with `: $NAME;` first: {listed}{more}." if names else ""

    async def before_request(self) -> None:
        session = self._session
        if self._is_present != bool(session.history.branch.latest(SANDBOX_TOLD)):
            session.note(self.describe() or ABSENT)
            session.record(SANDBOX_TOLD, self._is_present)
        idle = self._scanning is None or self._scanning.done()
        if session.mode != "unrestricted" and idle and not self._sandbox.is_current():
            self._scanning = session.spawn(self._scan())

    async def _scan(self) -> None:
        await self._sandbox.findings(thorough=True)


def install(session: Session, sandbox: Sandbox, rules: RuleBook) -> None:
    monitor = SandboxMonitor(session, sandbox, rules)
    session.seams.before_request.append(monitor.before_request)
    session.seams.carried.append(monitor.describe)
