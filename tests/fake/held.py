"""What a server holds between requests: Anthropic's threads, and the latest reply on one of OpenAI's WebSockets.

Each turns what was sent into the whole request that it stands for, so every other rule of the fake judges that.
"""

from typing import NamedTuple

from tests.fake.prompt import Refusal

THREADS_BETA = "message-threads-2026-08-12"
THREAD_LIFETIME_S = 300
SOCKET_LIFETIME_S = 3600
_FINGERPRINT = ("model", "thinking", "output_config", "tool_choice", "speed")
_MARKERS = ("cache_control", "prompt_cache_breakpoint")


class Sent(NamedTuple):
    """How a request travelled."""

    at: float  # when its last byte came
    size: int  # of its body on the wire
    gzip: bool = False
    socket: int | None = None  # the connection's number
    thread: bool = False
    continues: str | None = None  # the id of a reply


class Threads:
    def __init__(self):
        self.held, self.continued = {}, set()  # by the id of a reply

    def whole(self, body, now, betas):
        thread = body.pop("thread")
        if body.get("max_tokens") == 0:
            raise Refusal("A thread needs a reply to hold.", 400, "thread_unsupported_request")
        if thread["type"] == "create":
            return body
        if created_with := body.keys() & {"system", "tools"}:
            raise Refusal(f"{min(created_with)}: only a request that creates a thread may have this")
        name = thread["previous_message_id"]
        earlier, expires, earlier_betas = self.held.get(name, (None, 0, ""))
        if expires < now:
            raise Refusal("No usable thread state was found.", 404, "thread_not_found")
        if name in self.continued:
            raise Refusal("This reply has already been continued.", 400, "thread_already_continued")
        if betas != earlier_betas or any(body.get(field) != earlier.get(field) for field in _FINGERPRINT):
            raise Refusal("The request differs from the thread.", 400, "thread_fingerprint_mismatch")
        self.continued.add(name)
        fixed = {field: earlier[field] for field in ("tools", "system") if field in earlier}
        return fixed | body | {"messages": earlier["messages"] + body["messages"]}

    def keep(self, body, reply, now, betas):
        if reply["stop_reason"] in ("end_turn", "tool_use"):
            messages = [*body["messages"], {"role": "assistant", "content": reply["content"]}]
            self.held[reply["id"]] = _unmarked(body | {"messages": messages}), now + THREAD_LIFETIME_S, betas
        self.held = {name: held for name, held in self.held.items() if held[1] >= now and name not in self.continued}


class SocketState:
    """With `store: false` a reply is held by its connection alone, and only until the next request there."""

    def __init__(self, now):
        self._ends, self._id, self._input = now + SOCKET_LIFETIME_S, None, []

    def whole(self, body, now):
        held, self._id = self._id, None
        if now > self._ends:
            raise Refusal("The connection limit of 60 minutes is reached.", 400, "websocket_connection_limit_reached")
        if body.pop("type", None) != "response.create" or "stream" in body:
            raise Refusal("Expected a response.create event, which has no `stream`.")
        if (previous := body.pop("previous_response_id", None)) is None:
            return body | {"stream": True}
        if previous != held:
            raise Refusal(f"Previous response with id '{previous}' not found.", 400, "previous_response_not_found")
        return body | {"input": self._input + body["input"], "stream": True}

    def keep(self, body, reply):
        if reply["status"] == "completed":
            self._id, self._input = reply["id"], _unmarked(body["input"]) + reply["output"]


def _unmarked(value):
    """A marker counts only in the request that carries it."""
    if isinstance(value, list):
        return [_unmarked(item) for item in value]
    if isinstance(value, dict):
        return {
            name: item if name == "input" else _unmarked(item) for name, item in value.items() if name not in _MARKERS
        }
    return value
