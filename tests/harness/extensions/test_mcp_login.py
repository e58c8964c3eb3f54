"""OAuth, against the `mcp` package's own server and authorisation server."""

import asyncio
import secrets
import socket
import subprocess
import threading
import time
from contextlib import contextmanager

import httpx2
import pytest
import uvicorn
from mcp.server.auth.provider import AccessToken, AuthorizationCode, RefreshToken, construct_redirect_uri
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions, RevocationOptions
from mcp.shared.auth import OAuthToken

from harness.paths import data_dir
from tests.fake import Call
from tests.harness.extensions.helpers import configure, mcp, results
from tests.harness.extensions.library_server import build
from tests.support import COMMAND, plimsoll, until


class Issuer:
    def __init__(self):
        self.clients, self.access, self.refresh = {}, None, None

    async def get_client(self, client_id):
        return self.clients.get(client_id)

    async def register_client(self, client):
        self.clients[client.client_id] = client

    async def authorize(self, client, params):
        asked = params.model_dump(exclude={"state"})
        self.code = AuthorizationCode(code="c" * 30, client_id=client.client_id, expires_at=time.time() + 99, **asked)
        return construct_redirect_uri(str(params.redirect_uri), code=self.code.code, state=params.state)

    async def load_authorization_code(self, client, code):
        return self.code

    async def exchange_authorization_code(self, *asked):
        self.access, self.refresh = secrets.token_hex(20), secrets.token_hex(20)
        return OAuthToken(access_token=self.access, refresh_token=self.refresh, expires_in=3600)

    exchange_refresh_token = exchange_authorization_code

    async def load_refresh_token(self, client, token):
        return RefreshToken(token=token, client_id=client.client_id, scopes=["use"]) if token == self.refresh else None

    async def load_access_token(self, token):
        return AccessToken(token=token, client_id=self.code.client_id, scopes=["use"]) if token == self.access else None

    async def revoke_token(self, token):
        self.access = self.refresh = None


@contextmanager
def guarded_server(transport="http"):
    issuer, listener = Issuer(), socket.create_server(("127.0.0.1", 0))
    root = f"http://127.0.0.1:{listener.getsockname()[1]}"
    issuer.url = f"{root}/{'sse' if transport == 'sse' else 'mcp'}"
    settings = AuthSettings(
        issuer_url=root,
        resource_server_url=issuer.url,
        required_scopes=["use"],
        validate_token_resource=False,
        client_registration_options=ClientRegistrationOptions(enabled=True, default_scopes=["use"]),
        revocation_options=RevocationOptions(enabled=True),
    )
    library = build(auth_server_provider=issuer, auth=settings, log_level="ERROR")
    app = library.sse_app() if transport == "sse" else library.streamable_http_app()
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, timeout_graceful_shutdown=1))
    thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
    thread.start()
    try:
        yield issuer
    finally:
        server.should_exit = True
        thread.join()


@pytest.mark.parametrize("transport", ["http", "sse"])
async def test_signing_in_in_a_session(start, fake, repo, transport):
    with guarded_server(transport) as issuer:
        configure(web={"type": transport, "url": issuer.url})
        session = await start(permissions={"allow": ["mcp"]})
        [(text, failed)] = await results(session, fake, mcp("web.add", a=1, b=2))
        assert failed
        assert "/mcp login web" in text
        assert not issuer.clients

        signing_in = asyncio.create_task(session.run("/mcp login web"))
        await until(lambda: "/authorize?" in session.frontend.shown or signing_in.done())
        await asyncio.to_thread(httpx2.get, session.frontend.shown.split()[-1], follow_redirects=True)
        await signing_in
        assert "web (user): 1 tools, 2 resources, 1 prompts" in session.frontend.shown

        issuer.access = None  # it has expired
        assert await results(session, fake, mcp("web.add", a=1, b=2)) == [("3", False)]
        (repo / "leak.txt").write_text(f"{issuer.access} {issuer.refresh}")
        await results(session, fake, Call("read", path="leak.txt"))
        assert issuer.access not in fake.steps[-1].text
        assert issuer.refresh not in fake.steps[-1].text
        await session.close()


def test_signing_in_and_out_from_the_command_line(fake, repo):
    with guarded_server() as issuer:
        configure(web={"url": issuer.url}, local={"command": "true"})
        command, pipe = [*COMMAND, "mcp", "login", "web"], subprocess.PIPE
        with subprocess.Popen(command, cwd=repo, stdin=pipe, stdout=pipe, stderr=pipe, text=True) as login:
            url = next(line for line in login.stdout if line.startswith("http")).strip()
            said, complaints = login.communicate(httpx2.get(url).headers["location"] + "\n")
        assert "Signed in to web." in said
        assert not complaints
        assert not any(path.stat().st_mode & 0o077 for path in (data_dir() / "logins").iterdir())
        assert plimsoll("-p", "/web:review a.py", cwd=repo).returncode == 0
        assert "<a.py>" in fake.steps[0].text
        assert plimsoll("mcp", "logout", "web", cwd=repo).stdout == "Signed out of web.\n"
        assert not issuer.refresh
