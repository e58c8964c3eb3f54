"""Signing in to a remote server and out of it, in a session or from the command line."""

import asyncio
import importlib
from collections.abc import Callable
from contextlib import suppress

from agent.tool import ToolError
from harness.errors import UserError
from harness.features.extensions.mcp.limits import SIGN_IN_S
from harness.features.extensions.mcp.server import Server
from harness.requests.browser import Paste


async def sign_in(server: Server, show_url: Callable[[str], None], paste: Paste | None = None) -> str:
    """Returns a line for the screen."""
    url = await _address(server)
    from harness.features.extensions.mcp import oauth

    with suppress(ToolError):
        await server.refresh()  # so that it can say what it demands
    try:
        await asyncio.wait_for(oauth.sign_in(url, server.refusal, show_url, paste), SIGN_IN_S)
    except TimeoutError:
        raise UserError(f"The sign-in to {server.name} was not finished in time.") from None
    return f"Signed in to {server.name}."


async def sign_out(server: Server) -> str:
    url = await _address(server)
    from harness.features.extensions.mcp import oauth

    revoked = await oauth.login_for(url).delete_tokens()
    return f"Signed out of {server.name}." if revoked else f"No login to {server.name} is stored any more."


async def _address(server: Server) -> str:
    if not server.config.url or server.config.has_token:
        raise UserError(f"{server.name} has no login: that is for a server with a `url` and no Authorization header.")
    await asyncio.to_thread(importlib.import_module, "harness.features.extensions.mcp.oauth")
    return server.expanded_config().url
