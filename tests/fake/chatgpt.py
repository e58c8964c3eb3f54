"""OpenAI's sign-in for ChatGPT plans, and the API as such a login sees it."""

import base64
import hashlib
import json
import secrets
import time
from contextlib import contextmanager
from urllib.parse import parse_qsl, urlencode, urlsplit

import jwt
from cryptography.hazmat.primitives.asymmetric import rsa

from tests.fake import wire
from tests.fake.clouds import Door, serving
from tests.fake.prompt import Refusal

RESOURCE, CLIENT_ID, WINDOW = "https://api.openai.com/v1", "oaiapp_issued", 272_000
SCOPES = "openid profile email offline_access resource.invoke chatgpt.tokens.use.direct"
_UNSUPPORTED = {"max_output_tokens", "prompt_cache_options", "prompt_cache_retention", "temperature", "metadata"}


@contextmanager
def chatgpt(fake):
    """A test may set `claims`, `scopes`, `lifetime`, `signer`, `busy` and `on_refresh`, and read the rest."""
    with serving(fake, ChatGPT) as server:
        server.key = server.signer = rsa.generate_private_key(65537, 2048)
        server.claims, server.scopes, server.lifetime, server.on_refresh = {}, SCOPES, 3600, lambda: None
        server.asked, server.access, server.refresh, server.refreshes, server.over_limit = [], None, None, 0, False
        server.busy = False
        yield server


class ChatGPT(Door):
    def do_GET(self):
        server, url = self.server, urlsplit(self.path)
        if url.path == "/api/accounts/authorize":
            self.authorise(dict(parse_qsl(url.query)))
        elif url.path == "/.well-known/jwks.json":
            key = jwt.algorithms.RSAAlgorithm.to_jwk(server.key.public_key(), as_dict=True)
            self._json(200, {"keys": [key | {"kid": "one"}]})
        elif url.path == "/v1/responses" and self.bearer(server.access):
            self.upgrade()
        elif url.path == "/v1/models" and self.bearer(server.access):
            slugs = ("gpt-6-luna", "gpt-6.2-sol")
            self._json(200, {"models": [{"slug": s, "visibility": "list", "context_window": WINDOW} for s in slugs]})
        else:
            self._json(401, {"error": {"message": "Your authentication token has expired."}})

    def authorise(self, query):
        assert (query["response_type"], query["code_challenge_method"]) == ("code", "S256")
        assert (query["resource"], query["scope"]) == (RESOURCE, SCOPES)
        assert query["ext_agent_host_id"].startswith("urn:uuid:")
        assert query["redirect_uri"].startswith("http://127.0.0.1:") and query["redirect_uri"].endswith(
            "/auth/callback"
        )
        first = query["client_id"] == "dynamic_agent_client"
        assert query["agent_name_hint"] == "Plimsoll" if first else query["client_id"] == CLIENT_ID
        self.server.asked.append(query)
        answer = {"code": "code-1", "state": query["state"]} | ({"client_id": CLIENT_ID} if first else {})
        self.send(b"", {"location": f"{query['redirect_uri']}?{urlencode(answer)}"}, 302)

    def admit(self, raw):
        if self.path.startswith("/api/accounts/oauth/"):
            form = dict(parse_qsl(raw.decode()))
            assert form["client_id"] == CLIENT_ID and "authorization" not in self.headers
            return self.revoke(form) if self.path.endswith("/revoke") else self.token(form)
        self.route("/v1/responses")
        if not self.bearer(self.server.access):
            return self._json(401, {"error": {"message": "Your authentication token has expired."}})
        self.check(body := json.loads(raw))
        return "responses", body

    def vet(self, body):
        self.server.paths.append(self.path)
        if not self.bearer(self.server.access):
            raise Refusal("Your authentication token has expired.", 401)
        self.check(body)

    def check(self, body):
        if self.server.over_limit:
            raise Refusal("Usage limit reached.", 429, "subscription_sharing_usage_limit_exceeded")
        refused = [
            *body.keys() & _UNSUPPORTED,
            *(["store"] * (body.get("store") is not False or not body.get("stream"))),
        ]
        refused += [
            "input" for i in body["input"] if i.get("role") == "system" or i.get("type") == "configuration_update"
        ]
        refused += ["tools" for tool in body.get("tools", ()) if tool["type"] == "function"]
        refused += [name for name in ("max_tool_calls", "prompt_cache_breakpoint") if f'"{name}"' in json.dumps(body)]
        if refused:
            raise Refusal(f"Not supported: {refused[0]}", 400, "subscription_sharing_unsupported_capability")

    def stream(self, dialect, events, fault):
        self.send(b"".join(map(wire.frame, events)), {})  # with no content type

    def token(self, form):
        server, more = self.server, {}
        if server.busy:
            return self._json(429, {"error": {"code": "rate_limit_exceeded", "message": "Slow down."}})
        if form["grant_type"] == "refresh_token":
            valid = form["refresh_token"] == server.refresh
            server.refreshes += 1
        else:
            asked = server.asked[-1]
            challenge = base64.urlsafe_b64encode(hashlib.sha256(form["code_verifier"].encode()).digest()).rstrip(b"=")
            valid = (challenge.decode(), form["redirect_uri"]) == (asked["code_challenge"], asked["redirect_uri"])
            claims = {"iss": server.url, "aud": CLIENT_ID, "nonce": asked["nonce"], "exp": int(time.time()) + 600}
            claims |= {"email": "user@example.com"} | server.claims
            more = {"id_token": jwt.encode(claims, server.signer, "RS256", {"kid": "one"})}
        if not valid or form["resource"] != RESOURCE:
            server.access = server.refresh = None  # a refresh token that is used twice ends the login
            return self._json(400, {"error": "invalid_grant"})
        server.access, server.refresh = secrets.token_hex(20), secrets.token_hex(20)
        if not more:
            server.on_refresh()
        tokens = {"access_token": server.access, "refresh_token": server.refresh, "token_type": "Bearer"}
        return self._json(200, tokens | more | {"expires_in": server.lifetime, "scope": server.scopes})

    def revoke(self, form):
        if form["token"] == self.server.refresh:
            self.server.access = self.server.refresh = None
        self._json(200, {})
