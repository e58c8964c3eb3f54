"""The `bash` tool."""

import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta, Struct
from msgspec.structs import replace

from agent.text import one_line
from agent.tool import Effects, Output, Pointer, SandboxReport, Scope, Stage, Tool, ToolError
from tools.argument_aliases import with_aliases, without_blanks
from tools.command import Channel, RunningCommand, launch
from tools.files import as_tool_errors
from tools.jobs import Jobs, outcome
from tools.printed_source import named_files, printed_source
from tools.spool import Spool
from tools.threads import perform
from tools.workspace import Workspace


class BashArguments(Struct):
    command: str
    timeout: Annotated[float, Meta(ge=0, description="Seconds")] | None = None
    stdin: Annotated[str, Meta(description="A pointer to feed in")] | None = None
    background: Annotated[bool, Meta(description="Make it a job; you are told when it ends, so never poll")] = False
    interactive: Annotated[bool, Meta(description="A job with a terminal, for a REPL or debugger")] = False
    outside_sandbox: Annotated[str, Meta(description="Why it must run unsandboxed; asks the user")] | None = None


class Bash(Tool[BashArguments]):
    name = "bash"
    description = (
        "Run a bash command, with no terminal or input. The working folder persists; variables do not. Long output is"
        " stored, so do not pipe to head or tail. For files, prefer read, grep and edit."
    )
    small_description = "Run a bash command, with no input."
    small_arguments = ("timeout",)
    arguments = BashArguments
    pointer_arguments = ("stdin",)

    def __init__(self, workspace: Workspace, jobs: Jobs) -> None:
        self._workspace, self._jobs = workspace, jobs

    def mend(self, raw: dict[str, Any]) -> dict[str, Any]:
        mended = with_aliases(raw, command=("cmd",), background=("run_in_background",))
        mended.pop("description", None)  # a caption, which asks for nothing
        return without_blanks(mended, BashArguments)

    def effects(self, arguments: BashArguments) -> Effects:
        command = arguments.command
        if "\0" in command:  # the shell would stop reading there, and run less than was judged
            raise ToolError("A command cannot hold a NUL character.")
        if arguments.stdin and not isinstance(arguments.stdin, Pointer):
            raise ToolError("stdin takes only a pointer. For text or a file, use a here-document or <.")
        if arguments.stdin and arguments.interactive:
            raise ToolError("An interactive job takes its input from the job tool, not from stdin.")
        reason = arguments.outside_sandbox or None
        return Effects(one_line(command), command=command, cwd=self._workspace.cwd, outside_sandbox=reason)

    async def run(self, arguments: BashArguments, scope: Scope) -> Output:
        self.effects(arguments)
        whole, spool = Stage(";", arguments.command, scope.confinement), self._workspace.new_spool()
        stdin = arguments.stdin.file if isinstance(arguments.stdin, Pointer) else None
        if arguments.background or arguments.interactive:
            async with self._started(whole, stdin, spool, scope, arguments.interactive) as (command, _):
                number = self._jobs.add(command, arguments.command, timeout=arguments.timeout or None)
            return await self._jobs.first_words(number)
        stages = scope.confinement.stages if scope.confinement else ()
        timeout = arguments.timeout or self._workspace.limits.command_s
        try:
            named = named_files(self._workspace, arguments.command, scope.hidden)
            output = await self._run_stages(stages or [whole], stdin, spool, timeout, scope)
            if not named or not output.body or isinstance(body := output.body, str):
                return output
            return replace(output, printed=await perform(lambda: printed_source(self._workspace, body, named)))
        except BaseException:
            spool.discard()
            raise

    async def _run_stages(
        self, stages: Sequence[Stage], stdin: Path | None, spool: Spool, timeout: float, scope: Scope
    ) -> Output:
        workspace, start, deadline = self._workspace, self._workspace.cwd, time.monotonic() + timeout
        exit_code, failed, ending, notes, report = 0, False, "", [], SandboxReport()
        for stage in stages:
            if not stage.follows(exit_code):
                continue
            try:
                async with self._started(stage, stdin, spool, scope) as (command, channel):
                    in_time = await self._attend(command, deadline - time.monotonic(), scope)
                    workspace.cwd = channel.last_folder(stage.confinement) or workspace.cwd
            except ToolError as error:
                if stage is stages[0]:
                    raise
                failed, ending = True, f"stopped before `{one_line(stage.command)}`\n{error}"
                break
            if in_time is None:
                return self._sent_back(command, stage.command, cut_short=stage is not stages[-1])
            await command.let_helpers_end()
            exit_code = command.exit_code
            failed, ending = await outcome(command, None if in_time else timeout)
            report = command.report
            notes += [ending.partition("\n")[2], self._hand_over(command, stage.command)]
            if not in_time or spool.full:
                break
        body, (summary, _, detail) = spool.finish(), ending.partition("\n")
        lines = [summary if failed or not body else "", detail, *notes, self._moved(start)]
        foot, code = "\n".join(filter(None, dict.fromkeys(lines))), None if failed and not exit_code else exit_code
        return Output(body, foot=foot, is_error=failed, exit_code=code, summary=summary, sandbox=report)

    @asynccontextmanager
    async def _started(
        self, stage: Stage, stdin: Path | None, spool: Spool, scope: Scope, terminal: bool = False
    ) -> AsyncIterator[tuple[RunningCommand, Channel]]:
        workspace = self._workspace
        if not (cwd := workspace.cwd).is_dir():
            workspace.cwd = workspace.root
            raise ToolError(f"Not run: the working folder {cwd} is gone. It is now {workspace.root}.")
        channel, variables = Channel(stage.command), {} if stage.confinement else scope.outside_variables
        with channel.file:
            with as_tool_errors("start", "the command"):
                command = await launch(
                    workspace, channel, cwd, stdin, stage.confinement, self._jobs.family, spool, terminal, variables
                )
            yield command, channel

    def _moved(self, start: Path) -> str:
        end = self._workspace.cwd
        if end == start:
            return ""
        if end == self._workspace.root:
            return "The shell is back in the project's root."
        return f"The shell is now in {self._workspace.name(end)}; other tools' paths still start at the project's root."

    def _hand_over(self, command: RunningCommand, text: str) -> str:
        if not command.has_leftovers():
            command.group.release()
            return ""
        command.spool = self._workspace.new_spool()
        return f"What it left running is job {self._jobs.add(command, text, leftovers=True)}."

    def _sent_back(self, command: RunningCommand, text: str, cut_short: bool) -> Output:
        number = self._jobs.add(command, text)
        head = f"The user sent this to the background, as job {number}. You are told when it ends."
        foot = f"What follows `{one_line(text)}` was not run." if cut_short else ""
        return Output(command.spool.tail(), head, foot, summary=f"job {number}")

    async def _attend(self, command: RunningCommand, timeout: float, scope: Scope) -> bool | None:
        command.progress = scope.progress
        try:
            return await self._jobs.attend(command, timeout)
        except BaseException:
            stopped = command.group.stop()
            # A program whose terminal closed first would end by itself, and its shell would start the next.
            stopped.add_done_callback(lambda _: command.close()) if command.takes_input else command.close()
            raise
        finally:
            command.progress = None
