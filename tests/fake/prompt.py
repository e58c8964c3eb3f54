"""A request in any dialect, read into one list of blocks."""

import functools
import re
import zlib
from typing import NamedTuple

import msgspec

_TOKEN = re.compile(r" ?[A-Za-z]{1,7}| ?\d{1,3}|\s+| ?[^\sA-Za-z\d]{1,2}")  # the yardstick's fit to Claude's counts
_OVERHEAD = {"call": 37, "result": 37, "image": 1000}
_ERROR_FLAG = "[error] "
_PIECE = 8192


class Refusal(Exception):
    def __init__(self, message, status=400, code=None, param=None):
        super().__init__(message)
        self.status, self.code, self.param, self.headers = status, code, param, {}


class Block(NamedTuple):
    role: str  # tools, system, user, assistant or config
    kind: str
    text: str
    id: str
    name: str
    is_error: bool
    opaque: str  # a signature, or an image's data
    tokens: int
    digest: int


def count(text):
    return len(_TOKEN.findall(text))


@functools.lru_cache(maxsize=50_000)
def block(role, kind, text, id="", name="", is_error=False, opaque=""):
    """Shared between requests, so a long session is measured and held once."""
    digest = zlib.crc32(repr((role, kind, text, id, name, is_error, opaque)).encode())
    return Block(role, kind, text, id, name, is_error, opaque, count(text) + _OVERHEAD.get(kind, 3), digest)


def _json(value):
    return msgspec.json.encode(value).decode()


def parts(content, kind="text"):
    return [{"type": kind, "text": content}] if isinstance(content, str) else content or []


class Seen:
    def __init__(self, raw, headers, dialect, at, pieces):
        # Requests repeat each other, so thousands of bodies fit in memory once their pieces are shared.
        cut = (raw[start : start + _PIECE] for start in range(0, len(raw), _PIECE))
        self._pieces = [pieces.setdefault(piece, piece) for piece in cut]
        self.headers, self.dialect, self.at = headers, dialect, at
        self.purpose = headers.get("x-plimsoll-purpose", "step")
        self.model, self.prewarm, self.resumes_pause = "", False, False
        self.blocks, self.marks = [], {}
        self.usage = self.fault = self.reply = None
        self.dollars = 0.0
        self.leading_effort = None

    def __repr__(self):
        return f"<{self.purpose} to {self.model} in {self.dialect}: {len(self.blocks)} blocks, {self.usage}>"

    @property
    def raw(self):
        return b"".join(self._pieces)

    @property
    def body(self):
        return msgspec.json.decode(self.raw)

    @property
    def tokens(self):
        return sum(block.tokens for block in self.blocks)

    @property
    def text(self):
        return "\n".join(block.text for block in self.blocks)

    @property
    def system(self):
        return "\n\n".join(block.text for block in self.blocks if block.role == "system")

    @property
    def tools(self):
        return [block.name for block in self.blocks if block.kind == "tool"]

    @property
    def results(self):
        return [(block.text, block.is_error) for block in self.blocks if block.kind == "result"]

    @property
    def effort(self):
        """The level that the reply is written at. Claude takes up a change only at a turn with more than results."""
        level, asked, fresh = self.leading_effort, None, False
        for block in self.blocks:
            asked = block.text if block.kind == "effort" else asked
            fresh = block.role != "assistant" and (fresh or block[:2] == ("user", "text"))
            if asked and (fresh or self.dialect != "messages"):
                level = asked
        return level

    def extends(self, earlier):
        size = len(earlier.blocks) - (earlier.blocks[-1].kind == "effort")  # nothing is cached past the last input
        if self.model != earlier.model or size > len(self.blocks):
            return False
        if self.blocks[: size - 1] != earlier.blocks[: size - 1]:
            return False
        mine, theirs = self.blocks[size - 1], earlier.blocks[size - 1]
        joined = self.dialect == "chat" and mine[:2] == theirs[:2] == ("user", "text")  # neighbours share one string
        return mine == theirs or (joined and mine.text.startswith(theirs.text))

    def read(self, body):
        self.model = body["model"]
        self.prewarm = body.get("max_tokens") == 0 or bool(body.get("prompt_cache_options", {}).get("prewarm"))
        self.leading_effort = body.get("output_config", body.get("reasoning", {})).get("effort")
        self.leading_effort = self.leading_effort or body.get("reasoning_effort")
        for tool in [inner for outer in body.get("tools", ()) for inner in outer.get("tools", [outer])]:
            bare = {key: value for key, value in tool.items() if key != "cache_control"}
            self._add(
                tool, block("tools", "tool", _json(bare), name=tool.get("function", tool).get("name", "web_search"))
            )
        getattr(self, f"_read_{self.dialect}")(body)
        if "cache_control" in body:
            self._add(body)

    def _add(self, source, *blocks):
        self.blocks += blocks
        if control := source.get("cache_control"):
            self.marks[len(self.blocks) - 1] = {"5m": 300, "1h": 3600}[control.get("ttl", "5m")]
        elif "prompt_cache_breakpoint" in source:
            self.marks[len(self.blocks) - 1] = 1800

    def _content(self, role, content):
        for part in parts(content):
            if part["type"] in ("text", "input_text", "output_text"):
                self._add(part, block(role, "text", part["text"]))
            elif part["type"] in ("image", "input_image", "image_url"):
                self._add(part, block(role, "image", "", opaque=_image_url(part)))
            else:
                raise Refusal(f"Input tag '{part['type']}' does not match any of the expected tags")

    def _result(self, source, call_id, content, is_error=None):
        content = parts(content)
        text = "\n".join(part["text"] for part in content if "text" in part)
        if is_error is None:
            text, is_error = text.removeprefix(_ERROR_FLAG), text.startswith(_ERROR_FLAG)
        images = [block("user", "image", "", call_id, opaque=_image_url(p)) for p in content if "text" not in p]
        if images and self.dialect == "chat":
            raise Refusal("Image URLs are only allowed for messages with role 'user'")
        if images and is_error and self.dialect == "messages":
            raise Refusal("messages.content.tool_result: all content must be type `text` if `is_error` is true")
        self._add(source, block("user", "result", text, call_id, is_error=is_error), *images)
        for part in content:
            self._add(part)

    def _read_messages(self, body):
        self._content("system", body.get("system"))
        for message in body["messages"]:
            role = message["role"]
            if role == "system" and "output_config" in message:
                self._add({}, block("config", "effort", message["output_config"]["effort"]))
            elif not message["content"]:
                raise Refusal("messages: all messages must have non-empty content")
            for part in parts(message["content"]):
                match part["type"]:
                    case "tool_use":
                        self._add(part, block(role, "call", _json(part["input"]), part["id"], part["name"]))
                    case "tool_result":
                        self._result(part, part["tool_use_id"], part.get("content"), part.get("is_error", False))
                    case "thinking":
                        self._add(part, block(role, "thinking", part["thinking"], opaque=part["signature"]))
                    case "redacted_thinking":
                        self._add(part, block(role, "thinking", "", opaque=part["data"]))
                    case _:
                        self._content(role, [part])

    def _read_responses(self, body):
        self._content("system", body.get("instructions"))
        for item in body["input"]:
            match item.get("type", "message"):
                case "function_call":
                    self._add({}, block("assistant", "call", item["arguments"], item["call_id"], item["name"]))
                case "function_call_output":
                    self._result({}, item["call_id"], item["output"])
                case "configuration_update":
                    self._add({}, block("config", "effort", item["reasoning"]["effort"]))
                case "reasoning":
                    text = "".join(part["text"] for part in item["summary"])
                    self._add({}, block("assistant", "thinking", text, opaque=item.get("encrypted_content", "")))
                case _:
                    self._content(item["role"].replace("developer", "system"), item["content"])

    def _read_chat(self, body):
        for message in body["messages"]:
            if message["role"] == "tool":
                self._result({}, message["tool_call_id"], message["content"])
                continue
            if thought := message.get("reasoning_content") or message.get("reasoning"):
                self._add({}, block("assistant", "thinking", thought))
            for signed in message.get("reasoning_details") or message.get("thinking_blocks") or ():
                text = signed.get("text") or signed.get("thinking", "")
                self._add({}, block("assistant", "thinking", text, opaque=signed["signature"]))
            content = parts(message["content"])
            for part in [part for part in content if part["type"] == "thinking"]:  # Mistral's
                self._add({}, block("assistant", "thinking", "".join(inner["text"] for inner in part["thinking"])))
            self._content(message["role"], [part for part in content if part["type"] != "thinking"])
            for call in message.get("tool_calls", ()):
                function = call["function"]
                self._add({}, block("assistant", "call", function["arguments"], call["id"], function["name"]))


def _image_url(part):
    if source := part.get("source"):
        return f"data:{source['media_type']};base64,{source['data']}"
    return part["image_url"] if isinstance(part["image_url"], str) else part["image_url"]["url"]
