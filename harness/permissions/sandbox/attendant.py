"""The sandbox's part in one agent's turns: telling the model of it, and looking before and after commands."""

from __future__ import annotations

import asyncio
from typing import TYPE_CHECKING

from msgspec.structs import replace

from agent.tool import Output, Page
from harness.permissions.modes import effective_mode
from harness.permissions.sandbox.confinement import Confined
from harness.permissions.sandbox.sandbox import Sandbox

if TYPE_CHECKING:
    from harness.session.executor import Invocation
    from harness.session.session import Session

PRESENT = (
    "Commands run in a sandbox: no network but its own loopback, writes only to the workspace and $TMPDIR, secret "
    "files hidden. Give git commands that write a call of their own."
)
ABSENT = "Commands run with no sandbox."


class Attendant:
    def __init__(self, session: Session, sandbox: Sandbox) -> None:
        self._session, self._sandbox = session, sandbox
        self._unchecked: list[Confined] = []
        self._surveying: asyncio.Task[None] | None = None

    def describe(self) -> str:
        """A small model is only distracted by it, and each denial explains itself."""
        confined = effective_mode(self._session) != "unrestricted" and not self._sandbox.missing
        return PRESENT if confined and not self._session.window.is_small else ""

    async def before_request(self) -> None:
        session, now = self._session, self.describe()
        if "bash" not in session.tools:
            return
        if bool(now) != bool(session.history.branch.latest("sandbox", bool)):
            session.note(now or ABSENT)
            session.record("sandbox", bool(now))
        if effective_mode(session) != "unrestricted" and (self._surveying is None or self._surveying.done()):
            self._surveying = session.spawn(self._survey())  # while the model thinks

    async def before_call(self, invocation: Invocation) -> None:
        if isinstance(invocation.scope.confinement, Confined):
            self._unchecked.append(invocation.scope.confinement)

    async def after_call(self, invocation: Invocation, result: Output | Page) -> Output | Page:
        confined = invocation.scope.confinement
        if not (
            isinstance(confined, Confined) and isinstance(result, Output) and (lines := await self._check(confined))
        ):
            return result
        return replace(result, foot="\n".join([result.foot, *(f"Sandbox: {line}" for line in lines)]).strip())

    async def after_turn(self) -> None:
        """For commands that were interrupted."""
        for confined in list(self._unchecked):
            await self._check(confined)

    async def _check(self, confined: Confined) -> list[str]:
        lines = await confined.set_aside()
        self._unchecked.remove(confined)
        for line in lines:
            self._session.notice(line, "warning", "sandbox")
        return lines

    async def _survey(self) -> None:
        await self._sandbox.findings(thorough=True)
