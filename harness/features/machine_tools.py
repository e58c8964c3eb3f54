"""Gives a session the machine tools."""

from harness.events import Show
from harness.session.commands import Command
from harness.session.session import Session
from tools.bash import Bash
from tools.edit import Edit
from tools.grep import Grep
from tools.job import Job
from tools.jobs import Jobs
from tools.read import Read
from tools.write import Write


def install(session: Session) -> Jobs:
    workspace = session.workspace
    jobs = Jobs(workspace)
    for tool in (Read(workspace), Edit(workspace), Write(workspace), Bash(workspace, jobs), Grep(workspace), Job(jobs)):
        session.add_tool(tool)

    async def list_jobs(argument: str) -> None:
        session.emit(Show("\n".join(jobs.running()) or "No job is running."))

    session.seams.carried.append(lambda: "\n".join(f"Running: {line}" for line in jobs.running()))
    session.seams.on_close.append(jobs.close)
    session.commands.add(Command("jobs", "List background commands", list_jobs))
    return jobs
