"""/jobs: follow a background command's output, or stop it."""

import asyncio

from agent.figures import counted
from agent.text import one_line
from harness.errors import UserError
from harness.session.interface import JobRow, SessionHandle
from tui.dialogs.pager import Pager, text_blocks
from tui.dialogs.picker import Picker
from tui.dialogs.question import confirm
from tui.view import View

POLL_S = 0.3


async def follow_job(view: View, session: SessionHandle, number: str) -> None:
    jobs = [job for job in session.meters().jobs if number in ("", str(job.number))]
    if not jobs:
        raise UserError(f"There is no job {number}." if number else "No job has run since this session opened.")
    jobs.sort(key=lambda job: (job.running, job.number), reverse=True)
    picker = Picker("Jobs", jobs, lambda job: (f"{job.number}  {_state(job)}", job.command))
    if (job := jobs[0] if len(jobs) == 1 else await picker.show()) is None:
        return
    state, output = "", ""
    pager = Pager(
        f"Job {job.number}: {job.command}",
        [],
        state=lambda: state,
        stop=lambda: view.spawn(session.stop_job(job.number)),
    )
    pager.open()
    try:
        while not pager.result.done():
            state = "".join(_state(each) for each in session.meters().jobs if each.number == job.number)
            if (newest := session.job_output(job.number)) != output:
                output, pager.viewport.blocks = newest, text_blocks(newest)
            view.redraw_soon()
            await asyncio.wait([pager.result], timeout=POLL_S)
    finally:
        pager.finish()


async def may_end_jobs(session: SessionHandle) -> bool:
    jobs = [f"{job.number}  {one_line(job.command)}" for job in session.meters().jobs if job.running]
    title, action = f"{counted(len(jobs), 'job')} still running", f"End {'it' if len(jobs) == 1 else 'them'} and exit"
    return not jobs or await confirm(title, action, "\n".join(jobs))


def _state(job: JobRow) -> str:
    return " ".join(("running", *job.urls)) if job.running else job.outcome
