"""Gives a session the machine tools."""

from harness.session.session import Session
from tools.bash import Bash
from tools.edit import Edit
from tools.grep import Grep
from tools.job import Job
from tools.read import Read
from tools.write import Write


def install(session: Session) -> None:
    workspace, jobs = session.workspace, session.jobs
    for tool in (Read(workspace), Edit(workspace), Write(workspace), Bash(workspace, jobs), Grep(workspace), Job(jobs)):
        session.add_tool(tool)
