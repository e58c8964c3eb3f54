"""The clouds' front doors, before a FakeProvider: their paths, credentials, bodies and framing."""

import base64
import hashlib
import hmac
import json
import re
import struct
import threading
import zlib
from contextlib import contextmanager
from urllib.parse import parse_qs, quote, unquote

from tests.fake import wire
from tests.fake.prompt import Refusal
from tests.fake.provider import KEY
from tests.fake.server import Handler, Server

AWS_ID, AWS_SECRET, AWS_SESSION = "AKIDFAKEFAKEFAKE0000", "fake/aws+secret-0000000000000000", "fake-session-000000000"
ENTRA_TOKEN = "fakeheader.fakeclaims.fakesignature"
GOOGLE_TOKEN = "ya29.fake-google-access-token"
REGION, PROJECT = "eu-west-1", "fake-project"


@contextmanager
def serving(fake, handler):
    """Another port on the same fake. The server has `url`, and `paths` for each POST that it got."""
    server = Server(fake, 0)
    server.RequestHandlerClass, server.url, server.paths = handler, f"http://127.0.0.1:{server.server_port}", []
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    try:
        yield server
    finally:
        server.shutdown()
        server.hang_up()
        server.server_close()


class Door(Handler):
    """`admit(raw)` returns the dialect and the body as the vendor's own API would get it, or raises a Refusal."""

    def do_POST(self):
        raw = self.rfile.read(int(self.headers["content-length"]))
        self.server.paths.append(self.path)
        try:
            try:
                if not (admitted := self.admit(raw)):
                    return
            except Refusal as refusal:
                self.server.fake.refused.append(str(refusal))
                raise
            dialect, body = admitted
            answer, streams, fault = self.server.fake.answer(json.dumps(body).encode(), self.lowered_headers(), dialect)
        except Refusal as refusal:
            self._json(refusal.status, self.error(refusal))
            return
        whole, events = wire.WRITERS[dialect](answer)
        if streams:
            self.stream(dialect, events, fault)
        else:
            self._json(200, whole)

    def error(self, refusal):
        return {"error": {"code": refusal.code, "message": str(refusal)}}

    def stream(self, dialect, events, fault):
        self._stream(dialect, events, fault, {})

    def route(self, pattern):
        if not (found := re.fullmatch(pattern, self.path)):
            raise Refusal(f"Nothing is at {self.path}", 404)
        return found

    def bearer(self, token):
        return self.headers.get("authorization") == f"Bearer {token}"

    def send(self, data, headers, status=200):
        self._head(status, {"content-length": len(data), **headers})
        self.wfile.write(data)


def _hosted_claude(raw):
    """For Bedrock and Vertex, which take the version in the body and the model in the path."""
    body = json.loads(raw)
    if not body.pop("anthropic_version", None):
        raise Refusal("anthropic_version: Field required")
    for name in body.keys() & {"model", "diagnostics"}:
        raise Refusal(f"{name}: Extra inputs are not permitted")
    return body


class Mantle(Door):
    service = "bedrock-mantle"

    def admit(self, raw):
        self.route("/anthropic/v1/messages")
        self.check_credentials(raw)
        body = json.loads(raw)
        return "messages", body | {"model": body["model"].removeprefix("anthropic.")}

    def check_credentials(self, raw):
        """Signature Version 4, worked out from AWS's description and not by its library."""
        if self.bearer(KEY):
            return
        pattern = rf"AWS4-HMAC-SHA256 Credential={AWS_ID}/(\d{{8}}/{REGION}/{self.service}/aws4_request), ?"
        found = re.fullmatch(pattern + r"SignedHeaders=(\S+), ?Signature=(\w+)", self.headers.get("authorization", ""))
        if not found or self.headers.get("x-amz-security-token") != AWS_SESSION:
            raise Refusal("The security token included in the request is invalid.", 403)
        scope, names, signature = found.groups()
        signed = "".join(f"{name}:{' '.join(self.headers[name].split())}\n" for name in names.split(";"))
        request = "\n".join(["POST", quote(self.path), "", signed, names, hashlib.sha256(raw).hexdigest()])
        text = ["AWS4-HMAC-SHA256", self.headers["x-amz-date"], scope, hashlib.sha256(request.encode()).hexdigest()]
        key = f"AWS4{AWS_SECRET}".encode()
        for part in [*scope.split("/"), "\n".join(text)]:
            key = hmac.digest(key, part.encode(), "sha256")
        if key.hex() != signature:
            raise Refusal("The request signature we calculated does not match the signature you provided.", 403)


class Bedrock(Mantle):
    service = "bedrock"

    def admit(self, raw):
        model, streams = self.route(r"/model/([^/]+)/invoke(-with-response-stream)?").groups()
        self.check_credentials(raw)
        if "-4-" in model and json.loads(raw).get("anthropic_version") != "bedrock-2023-05-31":
            raise Refusal("Invalid API version")
        body = _hosted_claude(raw)
        if "stream" in body:
            raise Refusal("stream: Extra inputs are not permitted")
        if not (profile := re.search(r"(?:global|us|eu)\.anthropic\.(.+)", unquote(model))):
            raise Refusal(f"Invocation of model ID {model} with on-demand throughput isn't supported.")
        return "messages", body | {"model": profile[1], "stream": bool(streams)}

    def error(self, refusal):
        return {"message": str(refusal)}

    def stream(self, dialect, events, fault):
        chunk = {":message-type": "event", ":event-type": "chunk", ":content-type": "application/json"}
        frames = [_aws_frame(chunk, {"bytes": base64.b64encode(json.dumps(e).encode()).decode()}) for e in events]
        if fault.kind == "error_in_200":
            failure = {":message-type": "exception", ":exception-type": "throttlingException"}
            frames[-2:] = [_aws_frame(failure, {"message": "Too many tokens, please wait before trying again."})]
        elif fault.kind == "malformed":
            frames[-2] = frames[-2][:-1] + bytes([frames[-2][-1] ^ 1])
        self.send(b"".join(frames), {"content-type": "application/vnd.amazon.eventstream"})


def _aws_frame(headers, payload):
    head = b"".join(
        struct.pack("B", len(name)) + name.encode() + struct.pack(">BH", 7, len(value)) + value.encode()
        for name, value in headers.items()
    )
    body = json.dumps(payload).encode()
    prelude = struct.pack(">II", len(head) + len(body) + 16, len(head))
    message = prelude + struct.pack(">I", zlib.crc32(prelude)) + head + body
    return message + struct.pack(">I", zlib.crc32(message))


class Vertex(Door):
    """Google's token service too, at /token, for the service account that `google_account` writes."""

    def admit(self, raw):
        if self.path == "/token":
            import jwt

            try:
                assertion = parse_qs(raw.decode())["assertion"][0]
                jwt.decode(assertion, self.server.public_key, ["RS256"], options={"verify_aud": False})
                self._json(200, {"access_token": GOOGLE_TOKEN, "expires_in": 3600})
            except jwt.InvalidTokenError:
                self._json(400, {"error": "invalid_grant", "error_description": "Invalid JWT Signature."})
            return None
        models = f"/v1/projects/{PROJECT}/locations/global/publishers/anthropic/models"
        model, verb = self.route(rf"{models}/([^/:]+):(streamRawPredict|rawPredict)").groups()
        if not self.bearer(GOOGLE_TOKEN):
            raise Refusal("Request had invalid authentication credentials.", 401)
        body = _hosted_claude(raw)
        if bool(body.get("stream")) != (verb == "streamRawPredict"):
            raise Refusal("stream does not match the method")
        return "messages", body | {"model": model}

    def error(self, refusal):
        return [{"error": {"code": refusal.status, "message": str(refusal), "status": "FAILED_PRECONDITION"}}]


def google_account(server, path):
    from cryptography.hazmat.primitives import serialization as forms
    from cryptography.hazmat.primitives.asymmetric import rsa

    key = rsa.generate_private_key(65537, 2048)
    server.public_key = key.public_key()
    pem = key.private_bytes(forms.Encoding.PEM, forms.PrivateFormat.PKCS8, forms.NoEncryption()).decode()
    account = {"type": "service_account", "project_id": PROJECT, "client_email": "agent@fake-project.invalid"}
    path.write_text(json.dumps(account | {"private_key": pem, "token_uri": f"{server.url}/token"}))
    return str(path)


class Azure(Door):
    """Foundry's Claude and Azure OpenAI. Each model is deployed under its own name, and GPT also as `prod`."""

    def admit(self, raw):
        claude = self.route(r"(/anthropic/v1/messages)|/openai/v1/responses(?:\?api-version=(?:v1|preview))?")[1]
        sent = self.headers.get("x-api-key" if claude else "api-key")
        if not (self.bearer(ENTRA_TOKEN) if "authorization" in self.headers else sent == KEY):
            raise Refusal("Access denied due to invalid subscription key or wrong API endpoint.", 401)
        body = json.loads(raw)
        model = {"prod": "gpt-6.2-sol"}.get(body["model"], body["model"])
        if not model.startswith(("claude-", "gpt-")):
            raise Refusal("The API deployment for this resource does not exist.", 404, "DeploymentNotFound")
        return "messages" if claude else "responses", body | {"model": model}
