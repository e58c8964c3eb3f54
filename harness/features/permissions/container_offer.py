"""Most containers forbid the sandbox. The user is then offered, once, to let the container stand in for it."""

import asyncio
import os

from harness.errors import UserError
from harness.events import Option, Question, Show
from harness.sandbox.containers import in_container, way_to_stand_in
from harness.session.session import Session
from harness.settings.load import save_setting, workspace_settings_path

_ENGINE_SOCKET = "/var/run/docker.sock"
_TERMS = (
    "This container forbids Plimsoll's sandbox. If it is only for this work, commands can run in it unasked, with undo "
    "and masks still on. A script could then read all of its files and secrets, change what is mounted in it, and use "
    "its network."
)


class ContainerOffer:
    def __init__(self, session: Session) -> None:
        self._session, permissions = session, session.settings.permissions
        # Whoever turns the sandbox off expects questions, and is offered nothing.
        self._answer = permissions.container if permissions.sandbox else bool(permissions.container)
        self._is_inside = in_container()
        self._asking = asyncio.Lock()

    @property
    def is_accepted(self) -> bool:
        """The setting does nothing outside a container, since a home folder may be shared with one."""
        return self._is_inside and bool(self._answer)

    @property
    def advice(self) -> str:
        return way_to_stand_in(self._answer)

    async def make(self) -> None:
        async with self._asking:  # calls and subagents run side by side
            if self._is_inside and self._answer is None and self._session.events.interactive:
                await self._ask()

    async def _ask(self) -> None:
        session = self._session
        engine = (
            " Docker's socket is here, so it could also control the host." if os.path.exists(_ENGINE_SOCKET) else ""
        )
        options = (
            Option("no", "Ask before each command", "saves permissions.container = false", kind="no"),
            Option("yes", "Treat it as the sandbox", "saves permissions.container = true", kind="always"),
        )
        answer = await session.ask(Question("Treat this container as the sandbox?", options, _TERMS + engine))
        self._answer = bool(answer and answer.key == "yes")
        try:
            if answer:  # a question that was dismissed comes again in the next session
                save_setting(workspace_settings_path(session.project), ("permissions", "container"), self._answer)
        except UserError as error:
            session.emit(Show(f"{error}. The answer holds for this session.", level="warning"))
