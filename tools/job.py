"""The `job` tool: list, wait for and stop background commands."""

from typing import Annotated, Any

from msgspec import Meta, Struct

from agent.tool import Effects, Output, Scope, Tool, ToolError
from tools.argument_aliases import with_aliases
from tools.jobs import Jobs


class JobArguments(Struct):
    id: int | None = None
    stop: bool = False
    timeout: Annotated[float, Meta(ge=0, description="Seconds; 0 to look now")] | None = None


class Job(Tool[JobArguments]):
    name = "job"
    description = "Wait for a background job and get its output, or stop it. Without id, list jobs."
    arguments = JobArguments

    def __init__(self, jobs: Jobs) -> None:
        self._jobs = jobs

    def mend(self, raw: dict[str, Any]) -> dict[str, Any]:
        mended = with_aliases(raw, id=("job", "job_id"))
        if mended.get("action") in ("stop", "kill", "wait", "list"):
            return {"stop": mended.pop("action") in ("stop", "kill")} | mended
        return mended

    def effects(self, arguments: JobArguments) -> Effects:
        return Effects(f"{'stop' if arguments.stop else 'wait for'} {arguments.id}" if arguments.id else "list")

    async def run(self, arguments: JobArguments, scope: Scope) -> Output:
        if not arguments.id:
            if arguments.stop:
                raise ToolError("Give the id of the job to stop.")
            return Output("\n".join(self._jobs.listing()) or "No jobs.")
        if arguments.stop:
            return await self._jobs.stop(arguments.id)
        timeout = self._jobs.workspace.limits.command_s if arguments.timeout is None else arguments.timeout
        return await self._jobs.wait(arguments.id, timeout)
