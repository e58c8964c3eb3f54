"""!COMMAND: the user runs a command of their own, outside the sandbox."""

import os
import re

import msgspec
from msgspec.structs import replace

from agent.events import CallBegan, CallEnded
from agent.messages import ToolCall
from agent.text import settled
from agent.tool import ToolError
from harness.errors import UserError
from harness.events import Show
from harness.session.commands import Command
from harness.session.session import Session
from tools.own_shell import OwnShell

SHOWN_BYTES = 100_000  # of the output of the user's own command
FULL_SCREEN = re.compile(rb"\x1b\[\?1049h.*?\x1b\[\?1049l", re.DOTALL)  # what an editor drew is not output


def install(session: Session) -> None:
    explanation = "Run a command yourself, as !COMMAND. The model sees its output, unless you type !!COMMAND"
    session.commands.add(
        Command("shell", explanation, lambda line: _shell(session, line), usage="COMMAND", exclusive=True)
    )


async def _shell(session: Session, line: str) -> None:
    command = line.removeprefix("!").strip()
    if not command:
        raise UserError("Type a command after the !.")
    call = ToolCall(f"user_{session.journal.new_id()}", "bash", msgspec.json.encode({"command": command}).decode())
    invocation, shell = session.executor.prepare(call), OwnShell(session.workspace, session.jobs, session.seams.attend)
    session.emit(CallBegan(call.id, call.name, command))
    try:
        output = await shell.run(invocation.arguments, invocation.scope)
    except ToolError as error:
        raise UserError(str(error)) from error
    finally:
        session.emit(CallEnded(call.id))
    if isinstance(output.body, bytes):
        output = replace(output, body=FULL_SCREEN.sub(b"", output.body).replace(b"\r\n", b"\n"), printed=())
    session.emit(Show("\n".join(filter(None, (output.head, _tail(output.body), output.foot))), f"$ {command}"))
    if line.startswith("!"):
        if isinstance(output.body, os.PathLike):
            output.body.unlink()
        return
    session.inbox.add(
        "output", replace(output, head=f"[Plimsoll] The user ran: {command}\n{output.head}".strip()), command
    )
    if session.history.pin:
        await session.make_ready()
        await session.inbox.deliver_notes()


def _tail(body: str | bytes | os.PathLike[str]) -> str:
    if isinstance(body, os.PathLike):
        with open(body, "rb") as file:
            file.seek(max(0, os.path.getsize(body) - SHOWN_BYTES))
            body = file.read()
    return settled(body if isinstance(body, str) else body.decode(errors="replace")).rstrip()
