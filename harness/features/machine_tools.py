"""Gives a session the machine tools, for as long as its workspace is there."""

from agent.tool import ToolError
from harness.errors import TurnStopped
from harness.session.seams import Invocation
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

    async def before_request() -> None:
        if not session.root.is_dir():
            raise TurnStopped("failed", f"The workspace {session.root} is gone: it was renamed or deleted.")

    async def before_call(invocation: Invocation) -> None:
        """Or a write would make the old path anew, with one file in it."""
        if not session.root.is_dir():
            raise ToolError(f"Not run: the workspace {session.root} is gone.")

    session.seams.before_request.append(before_request)
    session.seams.before_call.append(before_call)
