"""The exchanges with OpenAI's authorisation server. Importing this loads Authlib."""

import secrets
import time
from typing import Any

import httpx2
from authlib.common.errors import AuthlibBaseError
from authlib.integrations.httpx_client import AsyncOAuth2Client
from joserfc import jwt
from joserfc.errors import JoseError
from joserfc.jwk import KeySet
from msgspec.structs import replace

from agent.network import ProxyChooser
from agent.text import one_line
from harness.errors import UserError
from harness.requests.chatgpt.login import Login
from harness.requests.presets import CHATGPT, PRESETS

FAILURES = (AuthlibBaseError, JoseError, httpx2.HTTPError, OSError, ValueError, KeyError)
_RESOURCE = PRESETS[CHATGPT].home
_PLAN_SCOPE = "chatgpt.tokens.use.direct"
_SCOPES = f"openid profile email offline_access resource.invoke {_PLAN_SCOPE}"
_ANSWER_S = 30
_CLOCK_SKEW_S = 120


class Authorisation:
    """One run of the code flow."""

    def __init__(self, login: Login, redirect_uri: str) -> None:
        self._login, self._redirect_uri = login, redirect_uri
        self.state, self._nonce, self._verifier = (secrets.token_urlsafe(48) for _ in range(3))

    async def url(self) -> str:
        login = self._login
        first_time = {} if login.client_id else {"agent_name_hint": "Plimsoll"}
        async with _client(login, redirect_uri=self._redirect_uri, scope=_SCOPES) as client:
            url, _ = client.create_authorization_url(
                f"{login.issuer}/api/accounts/authorize",
                state=self.state,
                code_verifier=self._verifier,
                nonce=self._nonce,
                resource=_RESOURCE,
                ext_agent_host_id=login.host_id,
                **first_time,
            )
        return str(url)

    async def finish(self, callback: dict[str, str]) -> Login:
        if "code" not in callback:
            said = callback.get("error_description") or callback.get("error") or "no reason given"
            raise UserError(f"ChatGPT did not allow the sign-in ({one_line(said)}).")
        login = replace(self._login, client_id=callback.get("client_id") or self._login.client_id)
        async with _client(login, redirect_uri=self._redirect_uri) as client:
            token = await client.fetch_token(
                f"{login.issuer}/api/accounts/oauth/token",
                grant_type="authorization_code",
                code=callback["code"],
                code_verifier=self._verifier,
                resource=_RESOURCE,
            )
            published = await client.request("GET", f"{login.issuer}/.well-known/jwks.json", withhold_token=True)
        claims = jwt.decode(token["id_token"], KeySet.import_key_set(published.json()), ["RS256"]).claims
        jwt.JWTClaimsRegistry(
            leeway=_CLOCK_SKEW_S,
            iss={"essential": True, "value": login.issuer},
            aud={"essential": True, "value": login.client_id},
            nonce={"essential": True, "value": self._nonce},
            exp={"essential": True},
        ).validate(claims)
        if _PLAN_SCOPE not in token.get("scope", _SCOPES).split():  # OAuth leaves it out when all was granted
            raise UserError("You signed in, but did not let Plimsoll use your plan. Sign in again, and allow that.")
        return _with_tokens(replace(login, email=one_line(str(claims.get("email", "")))), token)


async def refreshed(login: Login) -> Login:
    async with _client(login) as client:
        client.register_compliance_hook("refresh_token_response", _unless_busy)
        url = f"{login.issuer}/api/accounts/oauth/token"
        return _with_tokens(login, await client.refresh_token(url, login.refresh_token, resource=_RESOURCE))


async def revoke(login: Login) -> None:
    async with _client(login) as client:
        url = f"{login.issuer}/api/accounts/oauth/revoke"
        (await client.revoke_token(url, login.refresh_token, "refresh_token")).raise_for_status()


def reason(error: Exception) -> str:
    return one_line(str(error)).rstrip(": ") or type(error).__name__


def _client(login: Login, **options: Any) -> AsyncOAuth2Client:
    client_id = login.client_id or "dynamic_agent_client"
    return AsyncOAuth2Client(
        client_id, code_challenge_method="S256", transport=ProxyChooser(), timeout=_ANSWER_S, **options
    )


def _unless_busy(response: httpx2.Response) -> httpx2.Response:
    """Authlib takes any error in JSON below 500 for a refusal of the grant, which would end a login that is sound."""
    return response.raise_for_status() if response.status_code in (408, 429) else response


def _with_tokens(login: Login, token: Any) -> Login:
    return replace(
        login,
        access_token=token["access_token"],
        refresh_token=token["refresh_token"],
        expires_at=time.time() + float(token["expires_in"]),
    )
