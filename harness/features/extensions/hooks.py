"""The user's own commands before and after a tool, on submit and on stop."""

import json
import os
import re
from collections.abc import AsyncIterator, Callable, Sequence
from pathlib import Path

import msgspec
from msgspec.structs import replace

from agent.messages import Json
from agent.text import one_line
from agent.tool import Output, Page, ToolError
from harness.errors import TurnStopped
from harness.events import Draft
from harness.features.extensions.hook_process import HookResult, HookRunner
from harness.log.entries import Item, ItemKind, Prompt
from harness.session.seams import Invocation
from harness.session.session import Session
from harness.settings.schema import HOOK_EVENTS, Hook
from tools.globs import NAME_WILDCARDS, tokens_of, translate

RESPONSE_BYTES = 100_000  # of a result that a hook is shown
STOPS_BLOCKED = 5  # in one turn; a hook that is still unhappy by then will stay so, at a request each time


Covers = Callable[[Sequence[str], Path, Invocation], bool]  # whether any of these rules covers the call


class Hooks:
    def __init__(self, session: Session, main: Session, scripts: dict[Path, bytes], covers: Covers) -> None:
        """For `session`, which is `main` or one of its subagents. `scripts` are as the user trusted them."""
        self._session, self._main, self._scripts, self._covers = session, main, scripts, covers
        self._copies = {path: session.checkout.counterpart(path.parent) / path.name for path in scripts}
        self._runner = HookRunner(session.workspace)
        session.seams.on_close.append(self._runner.close)
        self._stops_blocked = 0

    async def before_tool(self, invocation: Invocation) -> None:
        if invocation.rewritten:  # a hook that wraps a command would wrap it again
            return
        async for hook, answer in self._run("before_tool", lambda: _call_fields(invocation), invocation):
            if answer.blocked or answer.failure:
                # A guard that could not answer has not said yes.
                why = f"refused it: {answer.blocked}" if answer.blocked else answer.failure
                call = f"{invocation.tool.name} {one_line(invocation.effects.title)}"
                self._session.notice(f"Not run: {call}. {_name(hook)} {one_line(why, 300)}", "warning", "denied")
                raise ToolError(f"Not run: the user's hook {why}")
            if answer.updated_input is not None and (arguments := _updated(invocation, answer.updated_input)):
                changed = self._session.executor.prepare(replace(invocation.call, arguments=json.dumps(arguments)))
                invocation.arguments, invocation.effects = changed.arguments, changed.effects
                invocation.rewritten, invocation.approved = True, False
                call = f"{invocation.tool.name} {one_line(changed.effects.title, 300)}"
                self._session.note(f"The user's hook changed that call to: {call}", title="hook")

    async def after_tool(self, invocation: Invocation, result: Output | Page) -> Output | Page:
        def fields() -> Json:
            return _call_fields(invocation) | {"tool_response": _response(result)}

        async for _, answer in self._run("after_tool", fields, invocation):
            if answer.blocked:
                call = f"{invocation.tool.name} {one_line(invocation.effects.title)}"
                self._session.note(f"After {call}, the user's hook objected: {answer.blocked}", title="hook")
        return result

    async def submit(self, prompt: Prompt) -> Sequence[Item]:
        self._stops_blocked = 0
        if not self._session.history.branch.said:
            async for hook, answer in self._run("start", lambda: {"source": "startup"}):
                if answer.blocked:
                    self._session.notice(f"{_name(hook)} said: {one_line(answer.blocked, 300)}", "warning")
        async for hook, answer in self._run("submit", lambda: {"prompt": prompt.text}):
            if answer.blocked:
                self._session.emit(Draft(prompt.text))
                raise TurnStopped("blocked", f"{_name(hook)} blocked your message: {one_line(answer.blocked, 1000)}")
        return ()

    async def stop(self) -> bool:
        session = self._session

        def fields() -> Json:
            said = (item.message.text for item in reversed(session.history.branch.items) if item.source == "reply")
            return {"stop_hook_active": self._stops_blocked > 0, "last_assistant_message": next(said, "")}

        async for hook, answer in self._run("stop", fields):
            if not answer.blocked:
                continue
            reason = one_line(answer.blocked, 300)
            if self._stops_blocked >= STOPS_BLOCKED:
                raise TurnStopped("blocked", f"{_name(hook)} still objects after {STOPS_BLOCKED} tries: {reason}")
            self._stops_blocked += 1
            session.notice(f"{_name(hook)} told the model to continue: {reason}")
            session.note(f"The user's hook says that you are not done: {answer.blocked}", title="hook")
            return True
        return False

    async def _run(
        self, event: str, fields: Callable[[], Json], invocation: Invocation | None = None
    ) -> AsyncIterator[tuple[Hook, HookResult]]:
        session = self._session
        for hook in session.settings.hooks:
            if hook.event != event or (invocation and not _matches(hook.match, invocation)):
                continue
            folder = session.checkout.counterpart(session.root / hook.folder)
            if hook.only and invocation and not self._covers(hook.only, folder, invocation):
                continue
            if script := self._altered_script():
                answer = HookResult(failure=f"was not run, since {script} has changed since you trusted it")
            else:
                # A worktree lacks the scripts that git ignores, and those are found where they were trusted.
                complete = all(map(os.path.lexists, self._copies.values()))
                project = folder if complete else session.root / hook.folder
                answer = await self._runner.run(hook, folder, project, self._common_fields(event) | fields())
            if answer.failure and not (event == "before_tool" and (hook.required or script)):
                session.notice(f"{_name(hook)} {one_line(answer.failure, 300)}", "warning")
                continue
            if answer.context and event != "stop":
                kind: ItemKind = "instructions" if event == "start" else ""  # the others speak again when it matters
                session.note(f"From the user's hook: {answer.context}", title="hook", kind=kind)
            yield hook, answer

    def _common_fields(self, event: str) -> Json:
        session = self._session
        return {
            "event": event,
            "hook_event_name": HOOK_EVENTS[event],
            "session_id": self._main.id,
            "agent_id": None if session is self._main else session.id,
            "transcript_path": str(session.journal.path),
            "cwd": str(session.workspace.cwd),
            "permission_mode": self._main.mode,
        }

    def _altered_script(self) -> str | None:
        """Hooks run outside the sandbox, so an edit or a checkout must not be able to change what they do."""
        for source, trusted in self._scripts.items():
            here = self._copies[source]
            for path in {source, here} if os.path.lexists(here) else {source}:
                if not (os.path.isfile(path) and path.read_bytes() == trusted):
                    return self._session.workspace.name(path)
        return None


def _name(hook: Hook) -> str:
    return f"The hook `{one_line(hook.command, 60)}`"


def _matches(patterns: str, invocation: Invocation) -> bool:
    names: tuple[str, ...] = (
        invocation.tool.name,
        _tool_name(invocation),
        invocation.effects.external or invocation.tool.name,
    )
    names += ("fetch",) if invocation.effects.host else ()
    # A pattern copied from Claude Code is a regular expression: it says `.*` for `*`, and may be `^(A|B)$`.
    bare = re.sub(r"[ ^$()]", "", patterns.lower()).replace(",", "|") or "*"
    globs = re.sub(r"(^|[|_])\.\*", r"\1*", bare).split("|")
    pattern = "|".join(translate(tokens_of(glob, NAME_WILDCARDS), NAME_WILDCARDS) for glob in globs)
    return any(re.fullmatch(pattern, name.lower()) for name in names)


def _tool_name(invocation: Invocation) -> str:
    external = invocation.effects.external
    if invocation.effects.host:
        return "WebFetch"
    return f"mcp__{external.replace('.', '__', 1)}" if external else invocation.tool.name.capitalize()


def _call_fields(invocation: Invocation) -> Json:
    """From the arguments as they will run, not as the model spelled them."""
    effects = invocation.effects
    given = msgspec.to_builtins(invocation.arguments, enc_hook=str)
    if effects.external:
        given = given.get("arguments", given)  # the read of a resource has its own
    elif effects.host:
        given["url"] = given.get("path")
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


def _updated(invocation: Invocation, wanted: Json) -> Json | None:
    """The call's own arguments, with what a hook has changed in its `tool_input`. None if that is nothing."""
    own, shown = msgspec.to_builtins(invocation.arguments, enc_hook=str), _call_fields(invocation)["tool_input"]
    if "arguments" in own:
        return None if wanted == shown else own | {"arguments": wanted}
    changed = {name: value for name, value in wanted.items() if value != shown.get(name) and name != "description"}
    changed = {"path" if name in ("file_path", "url") else name: value for name, value in changed.items()}
    if len(own.get("edits", ())) == 1:
        sides = {side: changed.pop(f"{side}_string") for side in ("old", "new") if f"{side}_string" in changed}
        changed |= {"edits": [own["edits"][0] | sides]} if sides else {}
    elif changed.keys() & {"old_string", "new_string"}:
        raise ToolError("Not run: the user's hook changes its text, and can do so only for one edit in a call.")
    return own | changed if changed else None


def _response(result: Output | Page) -> Json:
    if isinstance(result, Page):
        return {"output": "\n".join(result.lines)[:RESPONSE_BYTES], "success": True}
    body = result.body
    if isinstance(body, Path):
        with body.open("rb") as file:
            body = file.read(RESPONSE_BYTES)
    text = body[:RESPONSE_BYTES] if isinstance(body, str) else body[:RESPONSE_BYTES].decode(errors="replace")
    return {"output": "\n".join(filter(None, (result.head, text, result.foot))), "success": not result.is_error}
