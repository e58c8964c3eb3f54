"""Runs one hook's command, and reads its answer."""

import asyncio
import contextlib
import json
import re
import tempfile
from pathlib import Path
from typing import NamedTuple

from agent.messages import Json
from agent.text import settled
from harness.settings.schema import Hook
from tools import processes
from tools.workspace import Workspace

BLOCK = 2  # the exit code, as in Claude Code
OUTPUT_BYTES = 32_000  # of each stream; more than the gate shows
POLL_S = 0.05  # for the exit of a hook that left its streams to a background child


class HookResult(NamedTuple):
    blocked: str = ""  # the reason, if it said no
    failure: str = ""  # why there is no answer
    context: str = ""  # for the model
    updated_input: Json | None = None  # the arguments that the call is to run with


class HookRunner:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._lingering: list[tuple[processes.Group, list[asyncio.Task[None]]]] = []

    async def run(self, hook: Hook, folder: Path, project: Path, event: Json) -> HookResult:
        """The event goes in on stdin and nowhere else, so nothing in it can become a command."""
        variables = dict.fromkeys(("PLIMSOLL_PROJECT_DIR", "CLAUDE_PROJECT_DIR"), str(project))
        env = processes.environment(self._workspace.secret_variables, self._workspace.variables | variables)
        try:
            with tempfile.TemporaryFile() as stdin:  # a pipe would block on a hook that does not read it
                stdin.write(json.dumps(event).encode() + b"\n")
                stdin.seek(0)
                group = await processes.start(["/bin/sh", "-c", hook.command], cwd=folder, env=env, stdin=stdin)
            code, stdout, stderr = await self._collect(group, hook.timeout_s)
        except TimeoutError:
            return HookResult(failure=f"timed out after {hook.timeout_s:g} s")
        except (OSError, ValueError) as error:
            return HookResult(failure=f"could not run: {error}")
        if code == BLOCK:
            return HookResult(blocked=stderr or stdout or "It gave no reason.")
        if code:
            return HookResult(failure=f"failed with exit code {code}: {stderr}".removesuffix(": "))
        return _read_answer(stdout, hook)

    async def close(self) -> None:
        await asyncio.gather(*(group.stop() for group, _ in self._lingering))

    async def _collect(self, group: processes.Group, timeout_s: float) -> tuple[int, str, str]:
        process, stdout, stderr = group.process, bytearray(), bytearray()
        drains = [asyncio.create_task(_drain(*pair)) for pair in ((process.stdout, stdout), (process.stderr, stderr))]
        ended = asyncio.create_task(process.wait())
        try:
            async with asyncio.timeout(timeout_s):
                while process.returncode is None:
                    await asyncio.wait([ended], timeout=POLL_S)
            await asyncio.wait(drains, timeout=POLL_S)
        except BaseException:
            await group.stop()
            raise
        finally:
            ended.cancel()
        if group.lingers():
            self._lingering.append((group, drains))
        else:
            group.release()
        out, err = (settled(data.decode(errors="replace")).strip() for data in (stdout, stderr))
        return process.returncode, out, err


async def _drain(stream: asyncio.StreamReader | None, kept: bytearray) -> None:
    while stream and (chunk := await stream.read(OUTPUT_BYTES)):
        kept += chunk[: OUTPUT_BYTES - len(kept)]


def _read_answer(stdout: str, hook: Hook) -> HookResult:
    """Scripts written for Claude Code may refuse in JSON and exit with 0, and that must not count as consent."""
    answer = None
    with contextlib.suppress(ValueError, RecursionError):
        answer = json.loads(stdout)
    if not isinstance(answer, dict):
        if hook.event == "before_tool" and re.match(r"(?s)\{.*(?:ecision|updatedInput)", stdout):
            return HookResult(failure="printed a decision that is not valid JSON, or is too long")
        return HookResult(context=stdout if hook.event in ("start", "submit") else "")
    if isinstance(specific := answer.get("hookSpecificOutput"), dict):
        answer |= specific
    halts = answer.get("continue") is False and hook.event != "stop"
    if halts or answer.get("decision") == "block" or answer.get("permissionDecision") in ("deny", "ask"):
        reason = answer.get("permissionDecisionReason") or answer.get("reason") or answer.get("stopReason")
        return HookResult(blocked=str(reason or "It gave no reason."))
    updated = answer.get("updatedInput") if hook.event == "before_tool" else None
    if not isinstance(updated, dict | None):
        return HookResult(blocked="Its updatedInput is not an object.")
    return HookResult(context=str(answer.get("additionalContext") or ""), updated_input=updated)
