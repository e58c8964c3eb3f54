"""The fake's HTTP side: routes, streams and discovery pages."""

import gzip
import socket
import struct
import sys
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import msgspec

from tests.fake import wire
from tests.fake.held import THREADS_BETA, Sent
from tests.fake.prompt import Refusal
from tests.fake.sockets import Socket

_DIALECTS = {"/v1/messages": "messages", "/v1/responses": "responses", "/v1/chat/completions": "chat"}


class Server(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self, fake, port):
        super().__init__(("127.0.0.1", port), Handler)
        self.fake, self.sockets = fake, set()

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), OSError):  # clients hang up whenever they are interrupted
            super().handle_error(request, client_address)

    def hang_up(self):
        for connection in list(self.sockets):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *args):
        pass

    def handle(self):
        self.server.sockets.add(self.connection)
        self.server.fake.connections += 1
        try:
            super().handle()
        finally:
            self.server.sockets.discard(self.connection)

    def do_CONNECT(self):
        """As a proxy whose every tunnel leads back to the fake."""
        self.server.fake.tunnels.append(self.path)
        self._head(200, {})
        self.server.sockets.discard(self.connection)
        self.request = self.server.fake.tunnel_tls.wrap_socket(self.connection, server_side=True)
        self.setup()
        self.server.sockets.add(self.connection)
        self.close_connection = False

    def do_HEAD(self):
        self.server.fake.greetings.append(self.lowered_headers())
        self._head(404, {"content-length": 0})

    def do_GET(self):
        fake = self.server.fake
        if self.headers.get("upgrade") == "websocket" and self.path == "/v1/responses":
            self.upgrade()
            return
        fake.probes.append(self.path)
        page = _discovery(fake, self.path)
        self._json(200 if page else 404, page or {"detail": "Not Found"})

    def upgrade(self):
        fake = self.server.fake
        fake.upgrades += 1
        if "sockets" in fake.lacks:
            self._json(403, {"detail": "WebSockets are not allowed on this network"})
        else:
            Socket(self).serve()

    def vet(self, body):
        """Where a door has rules of its own for a request on a socket."""

    def lowered_headers(self):
        return {name.lower(): value for name, value in self.headers.items()}

    def do_POST(self):
        size = int(self.headers.get("content-length", 0))
        raw = self.rfile.read(size)
        if len(raw) < size:
            return
        if not (dialect := _DIALECTS.get(self.path)):
            self.do_GET()
            return
        fake, headers, thread = self.server.fake, self.lowered_headers(), None
        sent = Sent(fake.clock(), size, gzip=headers.get("content-encoding") == "gzip")
        try:
            if sent.gzip and "gzip" in fake.lacks:
                fake.refused.append("The body is not JSON.")
                raise Refusal(fake.refused[-1])
            if sent.gzip and "gzip, with a 502" in fake.lacks:
                raise Refusal("The company's proxy could not scan the body.", 502)
            raw = gzip.decompress(raw) if sent.gzip else raw
            if THREADS_BETA in headers.get("anthropic-beta", "") and "threads" not in fake.lacks:
                thread = msgspec.json.decode(raw)
                sent = sent._replace(thread=True, continues=thread["thread"].get("previous_message_id"))
                raw = msgspec.json.encode(thread := fake.make_whole(fake.threads, thread, headers["anthropic-beta"]))
            answer, streams, fault = fake.answer(raw, headers, dialect, sent)
        except Refusal as refusal:
            body = wire.error_body(dialect, refusal.status, str(refusal), refusal.code, refusal.param)
            self._json(refusal.status, body, refusal.headers)
            return
        body, events = wire.WRITERS[dialect](answer)
        if thread and not fault.breaks:
            fake.threads.keep(thread, body, fake.clock(), headers["anthropic-beta"])
        extra = {}
        if fault.options.get("litellm"):
            extra = {"x-litellm-attempted-fallbacks": "1", "x-litellm-model-group": answer.model}
        if streams:
            self._stream(dialect, events, fault, extra)
            fake.replied_at[headers.get("x-plimsoll-purpose")] = fake.clock()
        elif fault.breaks:
            self.reset()
        else:
            self._json(200, body, extra)

    def _head(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()

    def _json(self, status, value, headers=None):
        body = msgspec.json.encode(value)
        self._head(status, {"content-type": "application/json", "content-length": len(body), **(headers or {})})
        self.wfile.write(body)

    def _stream(self, dialect, events, fault, headers):
        self._head(200, {"content-type": "text/event-stream", "transfer-encoding": "chunked", **headers})
        for batch in fault.spoil(dialect, events, self.server.fake.stopped.wait):
            data = b"".join(map(wire.frame, batch))
            self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))
        if fault.kind == "reset":
            self.reset()
        else:
            self.wfile.write(b"0\r\n\r\n")

    def reset(self):
        self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.connection.close()
        self.close_connection = True


def _discovery(fake, path):
    window, name = fake.window or 128_000, "local-model"
    if (fake.flavour, path) == ("ollama", "/api/generate"):
        fake.loaded = True
    listed = {
        "vllm": {"max_model_len": window},
        "llama.cpp": {"meta": {"n_ctx": window, "n_ctx_train": 4 * window}},
        "openrouter": {
            "context_length": window,
            "top_provider": {"max_completion_tokens": 8000},
            "pricing": {"prompt": "0.000001", "completion": "0.000004", "input_cache_read": "0.0000001"},
        },
    }.get(fake.flavour, {})
    if path == "/v1/models" and fake.flavour != "bare":
        return {"object": "list", "data": [{"id": name, "object": "model", **listed}]}
    info = {"max_input_tokens": window, "max_output_tokens": 8000, "supports_vision": True}
    return {
        ("llama.cpp", "/props"): {"default_generation_settings": {"n_ctx": window}, "modalities": {"vision": False}},
        ("litellm", "/model/info"): {"data": [{"model_name": name, "model_info": info}]},
        ("ollama", "/api/ps"): {"models": [{"name": f"{name}:latest", "context_length": window}] * fake.loaded},
        ("ollama", "/api/generate"): {"done": True, "done_reason": "load"},
        ("ollama", "/api/show"): {"capabilities": ["completion", "tools", "vision"]},
    }.get((fake.flavour, path))
