"""Gives a session the machine tools, and the user a way to run a command of their own."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

import msgspec
from msgspec.structs import replace

from agent.events import CallBegan, CallEnded
from agent.messages import ToolCall
from agent.text import settled
from agent.tool import Output, ToolError
from harness.context.markers import MARKER
from harness.context.transcript import arguments_text
from harness.errors import UserError
from harness.events import Show
from harness.session.commands import Command
from harness.session.executor import Invocation
from tools.bash import Bash
from tools.edit import Edit
from tools.grep import Grep
from tools.job import Job
from tools.jobs import Jobs
from tools.read import Read
from tools.write import Write

if TYPE_CHECKING:
    from harness.session.session import Session

SHOWN_BYTES = 100_000  # of the output of the user's own command


def install(session: Session) -> None:
    workspace = session.workspace
    jobs = session.provide(Jobs(workspace))
    for tool in (Read(workspace), Edit(workspace), Write(workspace), Bash(workspace, jobs), Grep(workspace), Job(jobs)):
        session.add_tool(tool)

    async def list_jobs(argument: str) -> None:
        session.emit(Show("\n".join(jobs.running()) or "No job is running."))

    session.seams.before_call.append(refuse_markers)
    session.seams.carried.append(lambda: "\n".join(f"Running: {line}" for line in jobs.running()))
    session.seams.on_close.append(jobs.close)
    session.commands.add(Command("jobs", "List background commands", list_jobs))
    explanation = "Run a command yourself, as !COMMAND. The model sees its output, unless you type !!COMMAND"
    session.commands.add(
        Command("shell", explanation, lambda line: _shell(session, line), usage="COMMAND", exclusive=True)
    )


async def refuse_markers(invocation: Invocation) -> None:
    """A model that takes a stub or a truncation notice for content would write it over the real text."""
    effects = invocation.effects
    if not (effects.writes or effects.external) or not MARKER.search(invocation.call.arguments):
        return
    present = b"".join(path.read_bytes() for path in effects.writes if os.path.isfile(path))
    for marker in MARKER.findall(arguments_text(msgspec.json.decode(invocation.call.arguments))):
        if marker.encode() not in present:
            raise ToolError(
                f"Not run: the text holds {marker[:60]}, which is a marker for text left out, not content. "
                "Use edit to change only the lines that you mean to."
            )


async def _shell(session: Session, line: str) -> None:
    command = line.removeprefix("!").strip()
    if not command:
        raise UserError("Type a command after the !.")
    call = ToolCall(f"user_{session.journal.new_id()}", "bash", msgspec.json.encode({"command": command}).decode())
    invocation = session.executor.prepare(call)
    session.emit(CallBegan(call.id, call.name, command))
    try:
        output = await invocation.tool.run(invocation.arguments, invocation.scope)
    except ToolError as error:
        raise UserError(str(error)) from error
    finally:
        session.emit(CallEnded(call.id))
    assert isinstance(output, Output)
    session.emit(Show("\n".join(filter(None, (output.head, _tail(output.body), output.foot))), f"$ {command}"))
    if line.startswith("!"):
        if isinstance(output.body, os.PathLike):
            output.body.unlink()
        return
    session.inbox.add(
        "output", replace(output, head=f"[Plimsoll] The user ran: {command}\n{output.head}".strip()), command
    )
    if session.history.pin:
        await session.turns.make_ready()
        await session.inbox.deliver_notes()


def _tail(body: str | bytes | os.PathLike[str]) -> str:
    if isinstance(body, os.PathLike):
        with open(body, "rb") as file:
            file.seek(max(0, os.path.getsize(body) - SHOWN_BYTES))
            body = file.read()
    return settled(body if isinstance(body, str) else body.decode(errors="replace")).rstrip()
