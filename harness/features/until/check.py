"""Runs a check, and tells a failure of the work from one that no model could mend."""

import re
from pathlib import Path

from msgspec.structs import replace

from agent.tool import Output
from harness.errors import TurnStopped
from harness.session.session import Session


class CheckBroken(TurnStopped):
    """Another rung would fare no better."""


class Check:
    def __init__(self, session: Session, command: str) -> None:
        self._session, self.command = session, command
        self._suspicion: tuple[str, bytes | None] = "", None  # what the sandbox last said, and the check printed

    async def failure(self) -> Output | None:
        """It runs at the root, wherever the model has left the shell. Pass a failure to `tell` or `discard`."""
        workspace = self._session.workspace
        left_at, workspace.cwd = workspace.cwd, workspace.root
        try:
            output = await self._session.executor.run_alone("bash", {"command": self.command}, approved=True)
        finally:
            workspace.cwd = left_at
        if output.is_error and output.exit_code is None and not output.foot:
            raise CheckBroken("failed", f"The check could not run. {output.head}{output.body!s}")
        if not output.is_error:
            discard(output)
            return None
        if blocked := self._blocked(output):
            await self.tell(output, "failed. The sandbox stood in its way.")
            why = "blocks the check" if output.sandbox.blame == "certain" else "may be why the check fails as before"
            raise CheckBroken("check_failed", f"The sandbox {why}. Allow what it needs, or change it.\n{blocked}")
        return output

    async def tell(self, failure: Output, what: str) -> None:
        head = f"[Plimsoll] The check `{self.command}` {what}\n{failure.head}".strip()
        self._session.inbox.add("output", replace(failure, head=head), self.command)
        await self._session.inbox.deliver_notes()

    def _blocked(self, output: Output) -> str:
        """What the sandbox said, if it is to blame. When it only may be, the same failure has to come twice."""
        report, earlier = output.sandbox, self._suspicion
        said = report.text or earlier[0]
        printed = re.sub(rb"[\d.]+", b"", output.body) if isinstance(output.body, bytes) else None  # times vary
        self._suspicion = (said, printed) if report.blame == "possible" else ("", None)
        repeats = report.blame == "possible" and printed is not None and printed == earlier[1]
        if report.blame == "certain" or repeats:
            return said or "Sandbox: it refused what an earlier result named."
        return ""


def discard(output: Output) -> None:
    if isinstance(output.body, Path):
        output.body.unlink()
