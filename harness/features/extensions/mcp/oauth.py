"""Logins to remote servers. The `mcp` package discovers, registers and refreshes; this is the user's part."""

import secrets
from collections.abc import Callable
from typing import Any

import httpx2
from mcp.client.oauth import (
    Challenge,
    FileOAuthStore,
    OAuthApp,
    OAuthError,
    PreRegistrationRequiredError,
    StoredTokens,
    StoreKey,
    UserAuth,
)

from agent.network import ProxyChooser
from agent.text import one_line
from harness import paths
from harness.errors import UserError
from harness.requests import keys
from harness.requests.browser import Paste, Redirect, open_browser

_USUAL_PORT = 1456  # the same each time, so that a registration can be used again


class _Tokens(FileOAuthStore):
    """Has each token that passes masked."""

    async def get(self, key: StoreKey) -> str | None:
        return _kept_secret(key, await super().get(key))

    async def compare_and_set(self, key: StoreKey, expected: str | None, value: str | None, ttl: int | None) -> bool:
        return await super().compare_and_set(key, expected, _kept_secret(key, value), ttl)


def _kept_secret(key: StoreKey, value: str | None) -> str | None:
    if value and key.kind == "tokens" and (tokens := StoredTokens.model_validate_json(value).tokens):
        keys.keep_secret(tokens.access_token, tokens.refresh_token or "")
    return value


def http_client(**options: Any) -> httpx2.AsyncClient:
    return httpx2.AsyncClient(transport=ProxyChooser(), **options)


def login_for(url: str) -> UserAuth:
    """Tokens are kept under the whole address, and go to no other. It never opens a browser by itself."""
    store = _Tokens(paths.private_dir(paths.data_dir() / "logins"), encryption_key=None)
    return OAuthApp("Plimsoll", store=store, http_client_factory=http_client).auth(url, user_id="local")


async def sign_in(url: str, refusal: Challenge | None, show_url: Callable[[str], None], paste: Paste | None) -> None:
    """The server's `refusal` says where to sign in, and for which scopes."""
    login, flow = login_for(url), secrets.token_hex(16)
    try:
        async with Redirect("/{issuer_hash}/callback", _USUAL_PORT) as redirect:
            request = await login.start_authorization(refusal, session_id=flow, redirect_uri=redirect.uri)
            show_url(request.url)
            open_browser(request.url)
            callback = await redirect.answer(request.state, paste)
        await login.finish_authorization(callback, session_id=flow)
    except PreRegistrationRequiredError:
        raise UserError("This server takes only clients that it knows. Give it a token in `headers`.") from None
    except OAuthError as error:
        raise UserError(f"The sign-in failed: {one_line(str(error), 300)}") from None
