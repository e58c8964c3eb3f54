"""The `job` tool: list, wait for, type into and stop background commands."""

from typing import Annotated, Any

from msgspec import Meta, Struct

from agent.text import one_line
from agent.tool import Effects, Output, Scope, Tool, ToolError
from tools.argument_aliases import with_aliases
from tools.jobs import Jobs


class JobArguments(Struct):
    id: int | None = None
    stop: bool = False
    input: Annotated[str, Meta(description="A line for an interactive job; \\u0003 is Ctrl+C")] | None = None
    timeout: Annotated[float, Meta(ge=0, description="Seconds; 0 to look now")] | None = None


class Job(Tool[JobArguments]):
    name = "job"
    description = "Wait for a background job and get its output, send it input, or stop it. Without id, list jobs."
    arguments = JobArguments

    def __init__(self, jobs: Jobs) -> None:
        self._jobs = jobs

    def mend(self, raw: dict[str, Any]) -> dict[str, Any]:
        mended = with_aliases(raw, id=("job", "job_id"), input=("stdin", "chars"))
        if mended.get("input") == "":  # some models fill in every argument. A blank line is "\n"
            del mended["input"]
        if mended.get("action") in ("stop", "kill", "wait", "list"):
            return {"stop": mended.pop("action") in ("stop", "kill")} | mended
        return mended

    def preview(self, arguments: JobArguments) -> str:
        return arguments.input or ""

    def effects(self, arguments: JobArguments) -> Effects:
        if arguments.id and arguments.input is not None and not arguments.stop:
            is_confined = self._jobs.is_confined(arguments.id)
            title = f"input to {arguments.id}: {one_line(arguments.input)}"
            return Effects(title, types_into="sandbox" if is_confined else "outside")
        title = f"{'stop' if arguments.stop else 'wait for'} {arguments.id}" if arguments.id else "list"
        return Effects(title, about_jobs=True)

    async def run(self, arguments: JobArguments, scope: Scope) -> Output:
        if not arguments.id:
            if arguments.stop or arguments.input:
                raise ToolError("Give the id of the job.")
            return Output("\n".join(self._jobs.listing()) or "No jobs.")
        if arguments.stop:
            return await self._jobs.stop(arguments.id)
        if arguments.input is not None:
            return await self._jobs.send(arguments.id, arguments.input, arguments.timeout)
        timeout = self._jobs.workspace.limits.command_s if arguments.timeout is None else arguments.timeout
        return await self._jobs.wait(arguments.id, timeout)
