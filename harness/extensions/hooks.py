"""The user's own commands before and after a tool, on submit and on stop."""

from __future__ import annotations

import fnmatch
import os
import re
from collections.abc import AsyncIterator, Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from agent.messages import Json
from agent.text import one_line
from agent.tool import Output, Page, ToolError
from harness.errors import TurnStopped
from harness.events import Draft
from harness.extensions.hook_process import HookRunner, Verdict
from harness.log.entries import Item, Prompt
from harness.settings.schema import Hook
from harness.settings.trust import HOOK_SCRIPTS

if TYPE_CHECKING:
    from harness.session.executor import Invocation
    from harness.session.session import Session

# The names that scripts written for Claude Code look for.
EVENT_NAMES = {"before_tool": "PreToolUse", "after_tool": "PostToolUse", "submit": "UserPromptSubmit", "stop": "Stop"}
RESPONSE_BYTES = 100_000  # of a result that a hook is shown
STOPS_BLOCKED = 5  # in one turn; a hook that is still unhappy by then will stay so, at a request each time


class Hooks:
    def __init__(self, session: Session) -> None:
        self._session = session
        self.runner = HookRunner(session.workspace)
        self._stops_blocked = 0

    async def before_tool(self, invocation: Invocation) -> None:
        async for hook, verdict in self._run("before_tool", lambda: _call_fields(invocation), invocation):
            if verdict.blocked or verdict.failure:
                # A guard that could not answer has not said yes.
                why = f"refused it: {verdict.blocked}" if verdict.blocked else verdict.failure
                call = f"{invocation.tool.name} {one_line(invocation.effects.title)}"
                self._session.notice(f"Not run: {call}. {_name(hook)} {one_line(why, 300)}", "warning", "denied")
                raise ToolError(f"Not run: the user's hook {why}")

    async def after_tool(self, invocation: Invocation, result: Output | Page) -> Output | Page:
        def fields() -> Json:
            return _call_fields(invocation) | {"tool_response": _response(result)}

        async for _, verdict in self._run("after_tool", fields, invocation):
            if verdict.blocked:
                call = f"{invocation.tool.name} {one_line(invocation.effects.title)}"
                self._session.note(f"After {call}, the user's hook objected: {verdict.blocked}", title="hook")
        return result

    async def submit(self, prompt: Prompt) -> Sequence[Item]:
        self._stops_blocked = 0
        async for hook, verdict in self._run("submit", lambda: {"prompt": prompt.text}):
            if verdict.blocked:
                self._session.emit(Draft(prompt.text))
                raise TurnStopped("blocked", f"{_name(hook)} held the message back: {one_line(verdict.blocked, 1000)}")
        return ()

    async def stop(self) -> bool:
        session = self._session

        def fields() -> Json:
            said = (item.message.text for item in reversed(session.history.branch.items) if item.source == "reply")
            return {"stop_hook_active": self._stops_blocked > 0, "last_assistant_message": next(said, "")}

        async for hook, verdict in self._run("stop", fields):
            if not verdict.blocked:
                continue
            reason = one_line(verdict.blocked, 300)
            if self._stops_blocked >= STOPS_BLOCKED:
                raise TurnStopped("blocked", f"{_name(hook)} still objects after {STOPS_BLOCKED} tries: {reason}")
            self._stops_blocked += 1
            session.notice(f"{_name(hook)} has the model go on: {reason}")
            session.note(f"The user's hook says that you are not done: {verdict.blocked}", title="hook")
            return True
        return False

    async def _run(
        self, event: str, fields: Callable[[], Json], invocation: Invocation | None = None
    ) -> AsyncIterator[tuple[Hook, Verdict]]:
        session = self._session
        for hook in session.settings.hooks:
            if hook.event != event or (invocation and not _matches(hook.match, invocation)):
                continue
            if script := self._altered_script():
                verdict = Verdict(failure=f"was not run, since {script} has changed since you trusted it")
            else:
                verdict = await self.runner.run(hook, self._common_fields(event) | fields())
            if verdict.failure and event != "before_tool":
                session.notice(f"{_name(hook)} {one_line(verdict.failure, 300)}", "warning")
            if verdict.context and event != "stop":
                session.note(f"From the user's hook: {verdict.context}", title="hook")
            yield hook, verdict

    def _common_fields(self, event: str) -> Json:
        session = self._session
        return {
            "event": event,
            "hook_event_name": EVENT_NAMES[event],
            "session_id": (session.parent or session).id,
            "agent_id": session.id if session.parent else None,
            "transcript_path": str(session.journal.path),
            "cwd": str(session.workspace.cwd),
            "permission_mode": (session.parent or session).mode,
        }

    def _altered_script(self) -> str | None:
        """Hooks run outside the sandbox, so an edit or a checkout must not be able to change what they do."""
        for name, trusted in self._session.trusted.items():
            path = self._session.root / name
            if name.startswith(HOOK_SCRIPTS) and not (os.path.isfile(path) and path.read_bytes() == trusted):
                return name
        return None


def _name(hook: Hook) -> str:
    return f"The hook `{one_line(hook.command, 60)}`"


def _matches(patterns: str, invocation: Invocation) -> bool:
    names = (invocation.tool.name, _tool_name(invocation), invocation.effects.external or invocation.tool.name)
    # A pattern copied from Claude Code is a regular expression: it says `.*` for `*`, and may be `^(A|B)$`.
    bare = re.sub(r"[ ^$()]", "", patterns.lower()).replace(",", "|") or "*"
    globs = re.sub(r"(^|[|_])\.\*", r"\1*", bare).split("|")
    return any(fnmatch.fnmatchcase(name.lower(), glob) for glob in globs for name in names)


def _tool_name(invocation: Invocation) -> str:
    external = invocation.effects.external
    return f"mcp__{external.replace('.', '__', 1)}" if external else invocation.tool.name.capitalize()


def _call_fields(invocation: Invocation) -> Json:
    """From the arguments as they will run, not as the model spelled them."""
    effects = invocation.effects
    given = msgspec.to_builtins(invocation.arguments, enc_hook=str)
    if effects.external:
        given = given["arguments"]
    elif paths := effects.writes or effects.reads:
        given["file_path"] = str(paths[0])
    if not effects.external and (edits := given.get("edits")):
        given |= {f"{side}_string": "\n".join(edit[side] for edit in edits) for side in ("old", "new")}
    return {
        "tool": effects.external or invocation.tool.name,
        "tool_name": _tool_name(invocation),
        "tool_use_id": invocation.call.id,
        "tool_input": given,
    }


def _response(result: Output | Page) -> Json:
    if isinstance(result, Page):
        return {"output": "\n".join(result.lines)[:RESPONSE_BYTES], "success": True}
    body = result.body
    if isinstance(body, Path):
        with body.open("rb") as file:
            body = file.read(RESPONSE_BYTES)
    text = body[:RESPONSE_BYTES] if isinstance(body, str) else body[:RESPONSE_BYTES].decode(errors="replace")
    return {"output": "\n".join(filter(None, (result.head, text, result.foot))), "success": not result.is_error}


def install(session: Session) -> None:
    if not session.settings.hooks:
        return
    hooks, seams = Hooks(session), session.seams
    seams.on_close.append(hooks.runner.close)
    seams.before_call.insert(0, hooks.before_tool)  # nobody is asked to approve a call that a hook then refuses
    seams.after_call.append(hooks.after_tool)
    if not session.parent:
        seams.on_prompt.insert(0, hooks.submit)
        seams.before_stop.append(hooks.stop)
