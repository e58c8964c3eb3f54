"""Keeps the person and the model told about background jobs, across a resume too."""

from msgspec import Struct
from msgspec.structs import replace

from harness.errors import UserError
from harness.events import MetersChanged, Show
from harness.log.records import Topic
from harness.session.commands import Command
from harness.session.session import Session
from tools.jobs import JobRow


class _Told(Struct, frozen=True):
    last_number: int = 0
    running: dict[str, str] = {}  # as far as the model knows
    kept: bool = False  # the session was closed and they were left running


TOLD = Topic("jobs", _Told)


class JobReports:
    def __init__(self, session: Session) -> None:
        self._session, self._jobs = session, session.jobs
        self._told = session.history.latest(TOLD) or _Told()
        self._earlier = self._told.running  # from before this process opened the session
        self._jobs.last_number = self._told.last_number
        self._may_end: set[JobRow] = set()

    def changed(self, row: JobRow) -> None:
        if row.running:
            self._record(self._told.running | {str(row.number): row.command})
        elif row.failed:
            self._session.notice(f"Job {row.number} failed ({row.outcome}): {row.command}\n{row.last_lines}".strip())
        self._session.emit(MetersChanged())

    async def before_request(self) -> None:
        """The note of each job that has ended goes in with this request."""
        if earlier := ", ".join(f"{number} ({command})" for number, command in self._earlier.items()):
            fate = "these jobs were left to run on their own" if self._told.kept else "these jobs ended with it"
            self._session.note(f"The session was closed, and {fate}: {earlier}.")
        self._earlier = {}
        self._jobs.tell_of_ports()
        self._record({str(row.number): row.command for row in self._jobs.rows() if row.running})

    async def on_close(self) -> None:
        if self._session.keeps_jobs and self._told.running:
            self._session.record(TOLD, replace(self._told, kept=True))

    async def before_leaving(self) -> None:
        running = {row for row in self._jobs.rows() if row.running}
        if running - self._may_end:
            title = "End the running job?" if len(running) == 1 else f"End {len(running)} running jobs?"
            reason = "\n".join(["Jobs end when you leave this session.", *self._jobs.running()])
            if not await self._session.events.confirm(title, "End and go on", reason):
                raise UserError("You are still in this session, and its jobs go on.")
            self._may_end = running

    async def show(self, argument: str) -> None:
        """Lists the jobs, or shows or stops one."""
        match argument.lower().split():
            case []:
                text = "\n".join(map(_line, self._jobs.rows())) or "No job is running."
            case [number]:
                text = self._jobs.output(self._number(number)) or "It has printed nothing."
            case ["stop", number]:
                await self._jobs.stop_for_user(self._number(number))
                text = f"Job {number} has ended."
            case _:
                raise UserError("Use /jobs, /jobs NUMBER or /jobs stop NUMBER.")
        self._session.emit(Show(text))

    def _number(self, word: str) -> int:
        if word not in (str(row.number) for row in self._jobs.rows()):
            raise UserError(f"There is no job {word}. /jobs lists them.")
        return int(word)

    def _record(self, running: dict[str, str]) -> None:
        if (told := _Told(self._jobs.last_number, running)) != self._told:
            self._session.record(TOLD, told)
            self._told = told


def _line(row: JobRow) -> str:
    return " ".join([f"job {row.number} ({row.outcome or 'running'}): {row.command}", *row.urls])


def install(session: Session) -> None:
    reports, seams = JobReports(session), session.seams
    session.jobs.changed = reports.changed
    seams.before_request.append(reports.before_request)
    seams.before_leaving.append(reports.before_leaving)
    seams.on_close.append(reports.on_close)
    seams.carried.append(lambda: "\n".join(f"Running: {line}" for line in session.jobs.running()))
    session.commands.add(Command("jobs", "List, show or stop background jobs", reports.show, usage="[[stop] NUMBER]"))
