"""The commands of one agent that go on after their call has returned."""

import asyncio
import os
import time
from collections.abc import Callable, Coroutine
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from msgspec import Struct

from agent.figures import show_bytes
from agent.text import one_line, settled
from agent.tool import Output, ToolError
from tools import processes
from tools.command import RunningCommand
from tools.process_table import FIRST_RANDOM_PORT
from tools.spool import RECENT_BYTES, TAIL_BYTES
from tools.workspace import Workspace

_START_S = 5  # most servers listen by then, and a build that goes on should not hold up the turn
_ANSWER_S = 30  # for a program that is still at work on its input
_PORTS_S = 0.25
_NOTE_LINES = 10
_NOTE_CHARACTERS = 800


class JobRow(Struct, frozen=True):
    """A job as a person sees it."""

    number: int
    command: str
    outcome: str = ""  # such as "exit 1" or "stopped"; empty while it runs
    failed: bool = False
    urls: tuple[str, ...] = ()  # where it listens
    last_lines: str = ""  # of a job that has ended

    @property
    def running(self) -> bool:
        return not self.outcome


@dataclass
class _Job:
    number: int
    title: str
    command: RunningCommand
    task: asyncio.Task[None] = field(init=False)
    started: float = field(default_factory=time.monotonic)
    outcome: str = ""  # empty while it runs
    failed: bool = False
    last_lines: str = ""
    stopped: bool = False
    waiters: int = 0
    shown: int = 0  # how much of its output had come when the model last looked
    skipped: bool = False  # some of that was more than a look shows
    collected: bool = False
    told_urls: set[str] = field(default_factory=set)

    def row(self) -> JobRow:
        urls = () if self.outcome else tuple(self.command.urls)
        return JobRow(self.number, self.title, self.outcome.partition("\n")[0], self.failed, urls, self.last_lines)

    def new_urls(self) -> list[str]:
        """Those of which the model has not heard."""
        return [url for url in self.row().urls if url not in self.told_urls]

    def __str__(self) -> str:
        return f"job {self.number} ({self.outcome.partition(chr(10))[0] or 'running'}): {self.title}"


class Jobs:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self.family = os.urandom(4).hex()  # marks every process that this agent's commands start
        self.last_number = 0
        self.changed: Callable[[JobRow], None] = lambda row: None  # called as each starts, and as it ends
        self._jobs: dict[int, _Job] = {}
        self._foreground: set[asyncio.Future[bool]] = set()

    def rows(self) -> tuple[JobRow, ...]:
        return tuple(job.row() for job in self._jobs.values())

    def output(self, number: int) -> str:
        """The newest part of it. Looking changes nothing of what the model is told."""
        return settled(self._find(number).command.spool.tail(RECENT_BYTES))

    def running(self) -> list[str]:
        return [str(job) for job in self._jobs.values() if not job.outcome]

    def any_left(self) -> bool:
        return bool(self.running() or processes.family_members(self.family))

    def listing(self) -> list[str]:
        return [str(job) for job in self._jobs.values() if not job.collected]

    def add(self, command: RunningCommand, text: str, *, timeout: float | None = None, leftovers: bool = False) -> int:
        """Takes over a command, or what its shell left running."""
        self.last_number += 1
        job = _Job(self.last_number, one_line(text), command)
        job.task = asyncio.create_task(self._follow(job, timeout, leftovers))
        self._jobs[job.number] = job
        self.changed(job.row())
        return job.number

    async def attend(self, command: RunningCommand, timeout: float) -> bool | None:
        """Waits for a command in the foreground: whether it ended in time, or None if the user sent it back."""
        sent: asyncio.Future[bool] = asyncio.get_running_loop().create_future()
        waiting = asyncio.ensure_future(command.wait(timeout))
        self._foreground.add(sent)
        try:
            await asyncio.wait({waiting, sent}, return_when=asyncio.FIRST_COMPLETED)
            return waiting.result() if waiting.done() else None
        finally:
            waiting.cancel()
            self._foreground.discard(sent)

    def send_to_background(self) -> bool:
        """Makes a job of each command that a call is waiting for. False if there is none."""
        waiting, self._foreground = self._foreground, set()
        for sent in waiting:
            sent.set_result(True)
        return bool(waiting)

    async def first_words(self, number: int) -> Output:
        job = self._find(number)
        await self._watch(job, job.command.pause(_START_S))
        return await self._result(job, f"Started job {number}.")

    async def send(self, number: int, text: str, timeout: float | None) -> Output:
        job = self._find(number)
        if job.outcome:
            raise ToolError(f"Not sent: {job}")
        if not job.command.takes_input:
            raise ToolError(f"Job {number} takes no input. Start the command with interactive.")
        await job.command.type_in(text)
        await self._watch(job, job.command.pause(_ANSWER_S if timeout is None else timeout))
        return await self._result(job)

    def is_confined(self, number: int) -> bool:
        return number in self._jobs and self._jobs[number].command.is_confined

    async def wait(self, number: int, timeout: float) -> Output:
        """Until it ends or, since a server never does, until it begins to listen."""
        job = self._find(number)

        async def listening() -> None:
            with suppress(TimeoutError):
                async with asyncio.timeout(timeout):
                    while not any(int(url.rpartition(":")[2]) < FIRST_RANDOM_PORT for url in job.new_urls()):
                        await asyncio.sleep(_PORTS_S)
                        await job.command.look_for_urls()

        await self._watch(job, listening())
        return await self._result(job)

    def tell_of_ports(self) -> None:
        for job in self._jobs.values():
            if urls := [url for url in job.new_urls() if int(url.rpartition(":")[2]) < FIRST_RANDOM_PORT]:
                job.told_urls.update(urls)
                self.workspace.notify(f"Job {job.number} now listens on {', '.join(urls)}.")

    async def stop(self, number: int) -> Output:
        job = self._find(number)
        await self._stop(job)
        return await self._result(job)

    async def stop_for_user(self, number: int) -> None:
        job = self._find(number)
        if not job.outcome and not job.stopped:
            self.workspace.notify(f"The user stopped job {number}: {job.title}")
            await self._stop(job)

    async def outlive(self) -> None:
        """Waits until all that the commands started has ended, daemons included. Nobody will read their output."""
        for job in self._jobs.values():
            if not job.collected:
                job.command.spool.discard()
        await processes.family_ended(self.family)
        await asyncio.gather(*(asyncio.shield(job.task) for job in self._jobs.values()))

    async def close(self) -> None:
        await asyncio.gather(*map(self._stop, self._jobs.values()))
        await processes.stop_family(self.family)
        for job in self._jobs.values():
            if not job.collected:
                job.command.spool.discard()

    def _find(self, number: int) -> _Job:
        if number not in self._jobs:
            raise ToolError("\n".join([f"There is no job {number}. Jobs end with their session.", *self.listing()]))
        return self._jobs[number]

    async def _watch(self, job: _Job, until: Coroutine[Any, Any, None]) -> None:
        """If the job ends meanwhile, the result says so, and no note does."""
        job.waiters += 1
        watching = asyncio.create_task(until)
        try:
            await asyncio.wait([job.task, watching], return_when=asyncio.FIRST_COMPLETED)
            if job.command.is_over:
                await asyncio.wait([job.task])
        finally:
            watching.cancel()
            job.waiters -= 1

    async def _stop(self, job: _Job) -> None:
        if not job.outcome:
            job.stopped = True
            await job.command.stop()
            await asyncio.wait([job.task])

    async def _follow(self, job: _Job, timeout: float | None, leftovers: bool) -> None:
        command = job.command
        in_time = leftovers or await command.wait(timeout)
        await command.wait_for_leftovers()
        command.group.release()
        if job.stopped:
            job.outcome = "stopped"
        elif leftovers and not command.spool.full:
            job.outcome = "ended"  # only their own parent could have learnt their exit codes
        else:
            job.failed, job.outcome = await outcome(command, None if in_time else timeout)
        job.last_lines = "\n".join(settled(command.spool.tail()).strip().split("\n")[-_NOTE_LINES:])[-_NOTE_CHARACTERS:]
        if not job.stopped and not job.waiters:
            self.workspace.notify(_note(job))
        self.changed(job.row())

    async def _result(self, job: _Job, started: str = "") -> Output:
        spool, has_exited = job.command.spool, job.outcome and not job.stopped  # its outcome then has the report
        report = "" if has_exited or job.collected else await job.command.report_so_far()
        fresh = spool.size - job.shown
        job.skipped |= fresh > TAIL_BYTES
        if not job.outcome:
            text, job.shown = spool.since(job.shown)
            seconds = time.monotonic() - job.started
            head = f"job {job.number} is still running after {seconds:.0f} s; {show_bytes(fresh)} of new output"
            job.told_urls.update(urls := job.new_urls() if job.command.takes_input else job.row().urls)
            foot = f"It listens on {', '.join(urls)}.\n{report}".strip() if urls else report
            return Output(text, started or head, foot, summary=f"job {job.number}" if started else "running")
        if job.collected:
            return Output(head=f"{job}\nIts output is in an earlier result.")
        job.collected = True
        foot = f"job {job.number}: {job.outcome}\n{report}".strip()
        code, summary = None if job.stopped else job.command.exit_code, job.outcome.partition("\n")[0]
        if job.command.takes_input and not job.skipped:  # the model has seen the whole exchange so far
            body: str | bytes | Path = spool.tail(fresh)
            spool.discard()
        else:
            body = spool.finish()
        return Output(body, foot=foot, is_error=job.failed, exit_code=code, summary=summary)


async def outcome(command: RunningCommand, timed_out_after: float | None) -> tuple[bool, str]:
    """Whether a command failed, and how it ended. The first line stands alone."""
    if command.spool.full:
        return True, f"stopped after {show_bytes(command.spool.size)} of output\nNo more can be stored."
    if timed_out_after is not None:
        return True, f"timed out after {timed_out_after:g} s\nRaise timeout, or run it in the background."
    return command.exit_code != 0, f"exit {command.exit_code}\n{await command.make_report()}".strip()


def _note(job: _Job) -> str:
    spool = job.command.spool
    whole, tail = settled(spool.tail()).strip(), job.last_lines
    rest = f"job(id={job.number}) gives all {show_bytes(spool.size)} of its output." if tail != whole else ""
    return "\n".join(filter(None, [str(job), tail, job.outcome.partition("\n")[2], rest]))
