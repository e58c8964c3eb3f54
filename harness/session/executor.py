"""Runs the calls of one reply: side by side where that is safe, and each to exactly one logged result."""

import asyncio
import contextlib
import difflib
import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from agent.events import CallBegan, CallEnded, CallOutput
from agent.messages import Json, ToolCall
from agent.schema import parse_arguments
from agent.serialize import to_json
from agent.tool import Effects, Output, Page, Scope, Tool, ToolError
from harness.errors import UserError
from harness.events import EventBus
from harness.log.journal import Journal
from harness.session.failures import explain
from harness.session.seams import Invocation, Seams
from harness.window.gate import Gate
from harness.window.markers import refuse_markers
from harness.window.rewrite import NO_RESULT
from harness.window.store import POINTER

SMALLEST_RESULT = 150  # tokens held back for each later result of a step, so that it can at least point to itself
LAST_OUTPUT_CHARACTERS = 2_000  # enough to tell where a command hung
NOT_RUN = "Not run: the user interrupted first."
AFTER_FAILED_EDIT = "Not run, since an edit or write before it in this reply failed."
EDITING_TOOLS = ("edit", "write")  # by name, since a call with bad arguments has no effects to go by


Work = asyncio.Task[Output | Page]


class Executor:
    def __init__(self, journal: Journal, gate: Gate, events: EventBus, seams: Seams, changing: asyncio.Lock) -> None:
        """`changing` is the checkout's one lock. Its agents' calls, undo and merges hold it to change files."""
        self.changing = changing
        self._journal, self._gate, self._events, self._seams = journal, gate, events, seams
        self.tools: dict[str, Tool[Any]] = {}

    async def run(self, calls: Sequence[ToolCall]) -> None:
        planned: list[tuple[ToolCall, Invocation | None, Work | Output]] = []
        running: list[tuple[Effects, Work]] = []
        may_change = functools.cache(self._may_change)  # each call is compared with all before it
        for call in calls:
            try:
                invocation = self.prepare(call)
            except Exception as error:
                planned.append((call, None, self._failure(error)))
                continue
            earlier = [task for other, task in running if _conflict(other, invocation.effects, may_change)]
            edits = [work for other, _, work in planned if other.name.lower() in EDITING_TOOLS]
            task = asyncio.create_task(self._invoke(invocation, earlier, edits))
            running.append((invocation.effects, task))
            planned.append((call, invocation, task))
        # An interrupt stops the tools but not the logging of their results.
        logging = asyncio.create_task(self._log_results(planned))
        try:
            await asyncio.shield(logging)
        finally:
            for _, task in running:
                task.cancel()
            if not logging.done():
                await logging

    async def run_alone(self, name: str, arguments: Json, *, approved: bool) -> Output:
        """A call that the model did not make. It passes the same checks, and its result is not logged."""
        invocation = self.prepare(ToolCall(f"own_{self._journal.new_id()}", name, to_json(arguments).decode()))
        invocation.approved = approved
        result = await self._invoke(invocation, [])
        assert isinstance(result, Output)
        return result

    async def permit(self, invocation: Invocation) -> None:
        """Judge and, if need be, ask. Raises ToolError unless the call may run."""
        if await self._seams.judge(invocation):
            await self._seams.ask(invocation)

    def prepare(self, call: ToolCall) -> Invocation:
        if (tool := self.tools.get(call.name.lower())) is None:
            names = [spec.name for spec in self._gate.window.pin.tools]
            nearest = difflib.get_close_matches(call.name, names, len(names), 0)
            raise ToolError(f"There is no tool {call.name!r}. The tools are: {', '.join(nearest)}.")
        arguments = parse_arguments(tool, call)
        resolved = {name: self._resolved(getattr(arguments, name)) for name in tool.pointer_arguments}
        arguments = replace(arguments, **resolved)

        def progress(text: str) -> None:
            invocation.last_output = (invocation.last_output + text)[-LAST_OUTPUT_CHARACTERS:]
            self._events.emit(CallOutput(call.id, text))

        invocation = Invocation(call, tool, arguments, tool.effects(arguments), Scope(call.id, progress))
        return invocation

    def _resolved(self, value: object) -> object:
        match value:
            case str() if POINTER.fullmatch(value):
                return self._gate.store.resolve(value)
            case list():
                return [self._resolved(inner) for inner in value]
            case dict():
                return {name: self._resolved(inner) for name, inner in value.items()}
        return value

    def _may_change(self, command: str | None) -> bool:
        return bool(command and not self._seams.is_read_only(command))

    async def _invoke(
        self, invocation: Invocation, earlier: Sequence[Work] = (), edits: Sequence[Work | Output] = ()
    ) -> Output | Page:
        call = invocation.call
        if earlier:
            await asyncio.wait(earlier)
        if invocation.effects.command and any(map(_failed, edits)):  # it would test code that is not there
            return Output(head=AFTER_FAILED_EDIT, is_error=True, summary="skipped")
        try:
            if earlier:  # they may have moved the shell, or turned a path into a link
                invocation.effects = invocation.tool.effects(invocation.arguments)
            self._events.emit(CallBegan(call.id, call.name, invocation.effects.title))
            return await self._guarded(invocation)
        except Exception as error:
            return self._failure(error)
        finally:
            self._events.emit(CallEnded(call.id))

    async def _guarded(self, invocation: Invocation) -> Output | Page:
        """The one path of every call: judge, ask, lock, judge again, record, run.

        A link, the shell or the mode may change during any wait, so only a judgement under the lock lets a call run.
        """
        seams, checked, must_ask = self._seams, None, False
        while True:
            effects = invocation.effects
            changes = bool(effects.writes) or self._may_change(effects.command)
            if effects != checked:
                refuse_markers(invocation.call, checked := effects)
                for before in seams.before_call:
                    await before(invocation)
                if invocation.effects != effects:  # a hook has changed the call
                    continue
            if must_ask or (changes and self.changing.locked()):  # with neither, the judgement below is enough
                await self.permit(invocation)
            async with self.changing if changes else contextlib.nullcontext():
                if not (must_ask := _has_moved(invocation) or await seams.judge(invocation)):
                    run = functools.partial(self._run, invocation)
                    return await (seams.record(invocation, run) if changes or effects.external else run())

    async def _run(self, invocation: Invocation) -> Output | Page:
        if invocation.effects.writes and _has_moved(invocation):
            raise ToolError("Not run: a link on the way to that file has just changed.")
        invocation.started = True
        result = invocation.result = await invocation.tool.run(invocation.arguments, invocation.scope)
        for after in self._seams.after_call:
            result = await after(invocation, result)
        return result

    def _failure(self, error: Exception) -> Output:
        """Even a fault of our own becomes a result, since a call without one would end the session."""
        if isinstance(error, ToolError | UserError | OSError):
            return Output(str(error), is_error=True)
        self._journal.notice(explain(error, self._journal), "error")
        return Output(f"The tool failed: {type(error).__name__}: {error}", is_error=True)

    async def _log_results(self, planned: list[tuple[ToolCall, Invocation | None, Work | Output]]) -> None:
        room = self._gate.window.allowance(self._gate.window.budgets.step)
        smallest = min(SMALLEST_RESULT, room // len(planned))
        for done, (call, invocation, work) in enumerate(planned, 1):
            result = work if isinstance(work, Output) else await _outcome(work, invocation)
            effects = invocation.effects if invocation else Effects("")
            share = max(smallest, room - smallest * (len(planned) - done))
            item = await self._gate.result(call, result, effects.title, share)
            printed = [item.view.path] if item.view else []
            paths = effects.writes or (effects.reads if isinstance(result, Page) else printed)
            room -= self._journal.append(replace(item, paths=tuple(str(path) for path in paths))).tokens


async def _outcome(work: Work, invocation: Invocation | None) -> Output | Page:
    await asyncio.wait([work])
    if not work.cancelled():
        return work.result()
    if not (invocation and invocation.started):
        return Output(head=NOT_RUN, is_error=True, summary="interrupted")
    head = NO_RESULT + (" Its last output:" if invocation.last_output else "")
    return Output(invocation.last_output, head, is_error=True, summary="interrupted")


def _has_moved(invocation: Invocation) -> bool:
    judged, invocation.effects = invocation.effects, invocation.tool.effects(invocation.arguments)
    return judged != invocation.effects


def _failed(work: Work | Output) -> bool:
    result = work if isinstance(work, Output) else work.result()
    return isinstance(result, Output) and result.is_error


def _conflict(first: Effects, second: Effects, may_change: Callable[[str | None], bool]) -> bool:
    """A command may touch anything, unless it provably only reads. A subagent or another program may read it."""
    if first.types_into or second.types_into:
        return True
    if (second.delegates or second.external) and (first.writes or may_change(first.command)):
        return True
    for one, other in ((first, second), (second, first)):
        if one.about_jobs and (other.command or other.host):  # which may start that job, or talk to it
            return True
        if _overlap(one.writes, (*other.reads, *other.writes)) or (one.writes and other.command):
            return True
        if (other.reads or other.command) and may_change(one.command):
            return True
    return False


def _overlap(written: Sequence[Path], used: Sequence[Path]) -> bool:
    return any(path.is_relative_to(other) for path in written for other in used)
