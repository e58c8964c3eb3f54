"""Giving a session a provider: at its start if it has none, and by `/login`."""

from dataclasses import replace
from typing import Literal

from harness.assembly.launch import Launch, open_session
from harness.errors import NoProvider, UserError
from harness.events import Show
from harness.session.interface import Frontend, SessionHandle
from tui.conversation import ConversationScreen
from tui.dialogs.setup import set_up


class Login:
    """Its methods give the session to go on with, to which `frontend` has switched, or None for the demo."""

    def __init__(self, screen: ConversationScreen, launch: Launch, frontend: Frontend) -> None:
        self._screen, self._launch, self._frontend = screen, launch, frontend

    async def if_needed(self, session: SessionHandle, *, offer: bool) -> SessionHandle | None:
        screen = self._screen
        while problem := _missing_provider(session):
            outcome = (
                await set_up(screen.app, session.settings.endpoints, lambda: not screen.prompt.text) if offer else None
            )
            if outcome is None:
                session.emit(Show(f"{problem} /login offers the choices again.", level="warning"))
                break
            if outcome == "demo":
                return None
            session = await self._reconnect(session, outcome)
        return session

    async def again(self, session: SessionHandle) -> SessionHandle | None:
        if session.busy:
            raise UserError("A turn is running. Wait, or interrupt it, before you change a key.")
        outcome = await set_up(self._screen.app, session.settings.endpoints)
        if outcome == "demo":
            return None
        return await self._reconnect(session, outcome) if outcome else session

    async def _reconnect(self, session: SessionHandle, stored: Literal["key", "server"]) -> SessionHandle:
        """A new key serves the session as it is. A new server is another model, and so another session."""
        if stored == "key" and session.pinned:
            await session.disconnect()
            return session
        flags = self._launch.flags
        kept = flags if stored == "key" else {name: flags[name] for name in flags.keys() - {"model", "tier"}}
        fresh = await open_session(replace(self._launch, flags=kept, resume=None), self._frontend)
        await session.disconnect()
        self._frontend.switch(fresh)
        return fresh


def _missing_provider(session: SessionHandle) -> str | None:
    try:
        if not session.pinned:
            session.check_model()
    except NoProvider as error:
        return str(error)
    except UserError as error:
        session.emit(Show(str(error), level="error"))
    return None
