"""The fake's HTTP side: routes, discovery pages, and the ways in which a stream can break."""

import socket
import struct
import sys
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import msgspec

from tests.fake import wire
from tests.fake.prompt import Refusal

_DIALECTS = {"/v1/messages": "messages", "/v1/responses": "responses", "/v1/chat/completions": "chat"}
BREAKS = ("reset", "early_end", "error_in_200", "malformed", "stall")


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

    def do_GET(self):
        fake = self.server.fake
        fake.probes.append(self.path)
        page = _discovery(fake, self.path)
        self._json(200 if page else 404, page or {"detail": "Not Found"})

    def do_POST(self):
        size = int(self.headers.get("content-length", 0))
        raw = self.rfile.read(size)
        if len(raw) < size:
            return
        if not (dialect := _DIALECTS.get(self.path)):
            self.do_GET()
            return
        headers = {name.lower(): value for name, value in self.headers.items()}
        try:
            answer, streams, fault = self.server.fake.answer(raw, headers, dialect)
        except Refusal as refusal:
            body = wire.error_body(dialect, refusal.status, str(refusal), refusal.code, refusal.param)
            self._json(refusal.status, body, getattr(refusal, "headers", {}))
            return
        body, events = wire.WRITERS[dialect](answer)
        extra = {}
        if fault.options.get("litellm"):
            extra = {"x-litellm-attempted-fallbacks": "1", "x-litellm-model-group": answer.model}
        if streams:
            self._stream(dialect, [wire.frame(event) for event in events], fault, extra)
        elif fault.kind in BREAKS:
            self._reset()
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

    def _stream(self, dialect, frames, fault, headers):
        wait = self.server.fake.stopped.wait
        self._head(200, {"content-type": "text/event-stream", "transfer-encoding": "chunked", **headers})
        if fault.kind in BREAKS:
            last_delta = max((at for at, frame in enumerate(frames[:-3]) if b'"delta"' in frame), default=0)
            frames = frames[: max(last_delta + 1, len(frames) // 2)]
        if fault.kind == "silent":
            wait(fault.options.get("seconds", 3600))
        elif fault.kind == "error_in_200":
            error = fault.options.get("error")
            failed = {"type": "response.failed", "response": {"error": error}}
            frames.append(wire.frame(failed if error else wire.error_body(dialect, 529, "Overloaded")))
        elif fault.kind == "malformed":
            frames.append(wire.frame(b'{"type": "content_block_delta", "ind'))
        for data in frames if fault.kind == "slow" else [b"".join(frames)]:
            self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))
            if fault.kind == "slow":
                wait(fault.options.get("seconds", 0.05))
        if fault.kind == "stall":
            wait(fault.options.get("seconds", 3600))
        if fault.kind == "reset":
            self._reset()
        else:
            self.wfile.write(b"0\r\n\r\n")

    def _reset(self):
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
