"""Signing in and out."""

import asyncio
import os
import uuid
from collections.abc import Callable

from msgspec.structs import replace

from harness.errors import UserError
from harness.requests.browser import Paste, Redirect, open_browser, query_of
from harness.requests.chatgpt import oauth
from harness.requests.chatgpt.login import Login, current_login, login_locked, store_login, stored_login

STAND_IN_VARIABLE = "PLIMSOLL_CHATGPT_URL"  # one server in place of both of OpenAI's. Only a new sign-in reads it
_USUAL_PORT = 1455  # the one in OpenAI's own tools, which people already forward over SSH


async def sign_in(show_url: Callable[[str], None], paste: Paste | None) -> Login:
    """Nothing is stored before the end, so it may be cancelled at any point."""
    earlier = stored_login()
    login = Login(earlier.host_id if earlier else uuid.uuid4().urn)
    if stand_in := os.environ.get(STAND_IN_VARIABLE, "").rstrip("/"):
        login = replace(login, issuer=stand_in, api=f"{stand_in}/v1")
    if earlier and earlier.issuer == login.issuer:
        login = replace(login, client_id=earlier.client_id)
    async with Redirect("/auth/callback", _USUAL_PORT) as redirect:
        authorisation = oauth.Authorisation(login, redirect.uri)
        show_url(url := await authorisation.url())
        open_browser(url)
        callback = await redirect.answer(authorisation.state, paste)
    try:
        login = await authorisation.finish(query_of(callback))
    except oauth.FAILURES as error:
        free = " A free ChatGPT account cannot be used here." * ("invalid_grant" in str(error))
        raise UserError(f"The sign-in failed ({oauth.reason(error)}).{free}") from None
    await asyncio.to_thread(_replace_login, login)
    return login


async def sign_out() -> str:
    """Returns a line for the screen."""
    if not (login := current_login()):
        return "You were not signed in to ChatGPT."
    login = await asyncio.to_thread(_replace_login, Login(login.host_id)) or login
    try:
        await oauth.revoke(login)
    except oauth.FAILURES as error:
        return f"Signed out here, but OpenAI was not told ({oauth.reason(error)}). Disconnect it in ChatGPT's settings."
    return "Signed out of ChatGPT."


def _replace_login(login: Login) -> Login | None:
    with login_locked():
        earlier = current_login()
        store_login(login)
    return earlier
