"""Anthropic's Messages protocol."""

import msgspec

from agent.messages import Block, Image, Json, Text, Thinking, ToolCall, ToolResult
from agent.model import Effort, Model, Usage
from agent.provider import Request, Stop
from agent.providers import encoding, web_search
from agent.providers.decoding import Decoder, PartialBlock, arguments, count, sources, string
from agent.providers.effort import effort_changes, leading_effort
from agent.providers.errors import classify
from agent.tool import ToolSpec

PATH = "/v1/messages"

_EFFORT_BETA = "mid-conversation-output-config-2026-07-01"
_FAST_BETA = "fast-mode-2026-02-01"  # only some models still need it
_THINKING = ("thinking", "redacted_thinking")
_LEAST_BUDGET = 1_024  # the API's own minimum
_BUDGETS = {"low": _LEAST_BUDGET, "medium": 4_096, "high": 12_000}  # each leaves room in the default output reserve
# Eager streaming gives up the server's check of the JSON, which pays only where an argument can take minutes.
_LONG_ARGUMENTS = frozenset({"content", "edits"})
_STOPS: dict[str, Stop] = {
    "max_tokens": "length",
    "model_context_window_exceeded": "window",
    "pause_turn": "pause",
    "refusal": "refusal",
    "schema_enforcement_failed": "discard",
    "server_timeout": "discard",
}
_FRAGMENTS = {"text_delta": "text", "thinking_delta": "thinking", "input_json_delta": "partial_json"}


def encode(request: Request) -> Json:
    model = request.model
    marker = encoding.cache_control(request) if model.cache.style == "markers" else None
    body: Json = {"model": model.id}
    if request.tools:
        body["tools"] = [_tool(tool, model.first_party and model.takes("eager_streaming")) for tool in request.tools]
    elif request.purpose == "search":
        body["tools"] = [web_search.TOOLS["messages"]]
    system: list[Json] = [{"type": "text", "text": section} for section in encoding.sections(request)]
    if system:
        body["system"] = system
        for section in encoding.marked_sections(request, system) if marker else ():
            section["cache_control"] = marker
    history: list[Json] = []
    body["messages"] = history
    for role, blocks, ends, then_effort in encoding.turns(request):
        content = [_block(block, model.first_party) for block in blocks]
        if marker:
            for end in ends:
                _mark(content[: end + 1], marker)
        history.append({"role": role, "content": list(filter(None, content))})
        if then_effort:
            if all(type(block) is ToolResult for block in blocks):  # a change waits for a turn with more than results
                history[-1]["content"].append({"type": "text", "text": "[Plimsoll] Go on."})
            history.append({"role": "system", "content": [], "output_config": {"effort": then_effort}})
    body |= _thinking(request)
    if model.service == "fast":
        body["speed"] = "fast"
    if request.purpose == "refresh":
        body["max_tokens"] = 0
    else:
        body |= {"max_tokens": request.max_output, "stream": True}
    if model.first_party and model.takes("diagnostics"):
        body["diagnostics"] = {"previous_message_id": request.cache.previous_response}
    return body


def betas(request: Request) -> list[str]:
    needed = {_EFFORT_BETA: effort_changes(request), _FAST_BETA: request.model.service == "fast"}
    return [beta for beta, reason in needed.items() if reason and request.model.dialect == "messages"]


def _tool(tool: ToolSpec, eager: bool) -> Json:
    wire: Json = {"name": tool.name, "description": tool.description, "input_schema": tool.schema}
    if eager and not _LONG_ARGUMENTS.isdisjoint(tool.schema.get("properties", ())):
        wire["eager_input_streaming"] = True
    return wire


def _block(block: Block, first_party: bool) -> Json | None:
    if type(block) is ToolResult:
        content: str | list[Json] = encoding.result_text(block)
        if block.images:
            content = [{"type": "text", "text": content}, *map(_image, block.images)]
        wire: Json = {"type": "tool_result", "tool_use_id": block.call_id, "content": content}
        return wire | {"is_error": True} if block.is_error else wire
    if type(block) is ToolCall:
        return {"type": "tool_use", "id": block.id, "name": block.name, "input": msgspec.Raw(block.arguments)}
    if type(block) is Text:
        return {"type": "text", "text": block.text}
    if type(block) is Image:
        return _image(block)
    assert type(block) is Thinking
    replay = block.replay or {}
    if replay.get("type") == "thinking" and (replay.get("signature") or not first_party):
        return {"type": "thinking", "thinking": block.text, "signature": replay.get("signature", "")}
    return replay if replay.get("type") == "redacted_thinking" else None


def _image(image: Image) -> Json:
    return {"type": "image", "source": {"type": "base64", "media_type": image.media_type, "data": image.base64}}


def _mark(content: list[Json | None], marker: Json) -> None:
    if last := next((block for block in reversed(content) if block and block["type"] not in _THINKING), None):
        last["cache_control"] = marker


def _thinking(request: Request) -> Json:
    effort = leading_effort(request)
    if request.model.thinking == "adaptive":
        # By default the text is left out, and with it all narration between calls.
        display = {"display": "summarized"} if request.model.takes("thinking_summaries") else {}
        thinking = {"thinking": {"type": "adaptive"} | display}
        return thinking | ({"output_config": {"effort": effort}} if effort else {})
    if (budget := thinking_budget(request.model, effort)) and request.max_output > _LEAST_BUDGET:
        return {"thinking": {"type": "enabled", "budget_tokens": min(budget, request.max_output - 1)}}
    return {}


def thinking_budget(model: Model, effort: Effort | None) -> int:
    """The tokens that an older Claude may think for. 0 for a model that has no such budget, or does not think."""
    return _BUDGETS.get(effort or "", 0) if model.thinking == "budget" else 0


class MessagesDecoder(Decoder):
    def __init__(self, request: Request) -> None:
        super().__init__(request)
        self._at: dict[int, PartialBlock | None] = {}  # None for a kind of block that we have no use for
        self._counts: Json = {}

    def _event(self, event: Json) -> None:
        match event.get("type"):
            case "content_block_delta":
                self._delta(self._at[event["index"]], event["delta"])
            case "content_block_start":
                self._at[event["index"]] = self._start(event["content_block"])
            case "message_start":
                self._opening(event["message"])
            case "message_delta":
                self._closing(event["delta"])
                with self._counting():
                    self._count(event.get("usage"))
                self._waive()
            case "message_stop":
                self.ended = self.began
            case kind if kind == "error" or event.get("error"):
                raise classify(200, event)

    def _whole(self, body: Json) -> None:
        if body.get("error"):
            raise classify(200, body)
        self._opening(body)
        for block in body["content"]:
            self._start(block)
        self._closing(body)
        self._waive()
        self.ended = True

    def _opening(self, message: Json) -> None:
        self._served, self._id = string(message.get("model")), string(message.get("id"))
        reason = string(((message.get("diagnostics") or {}).get("cache_miss_reason") or {}).get("type"))
        self._miss = reason if reason.endswith("_changed") else ""  # the others say that the provider cannot tell
        with self._counting():
            self._count(message.get("usage"))
        self._begin()

    def _start(self, block: Json) -> PartialBlock | None:
        match block["type"]:
            case "text":
                self._add(draft := self._open("text"), block.get("text"))
                self._cited |= sources(block.get("citations"))
            case "thinking":
                self._add(draft := self._open("thinking"), block.get("thinking"))
                draft.replay = {"type": "thinking", "signature": string(block.get("signature"))}
            case "redacted_thinking":
                draft = self._open("thinking")
                draft.replay = {"type": "redacted_thinking", "data": string(block["data"])}
            case "tool_use":
                draft = self._open("call", block.get("id"), block["name"])
                self._add(draft, arguments(block.get("input") or None))
            case "web_search_tool_result":
                self._found |= sources(found := block["content"])
                self._detail = string(found.get("error_code")) if isinstance(found, dict) else self._detail
                return None
            case _:
                return None
        return draft

    def _delta(self, draft: PartialBlock | None, delta: Json) -> None:
        if draft is None:
            return
        if name := _FRAGMENTS.get(delta["type"]):
            self._add(draft, delta[name])
        elif delta["type"] == "signature_delta":
            draft.replay["signature"] += delta["signature"]
        elif delta["type"] == "citations_delta":
            self._cited |= sources([delta["citation"]])

    def _closing(self, delta: Json) -> None:
        if reason := string(delta.get("stop_reason")):
            self._stop = _STOPS.get(reason, "end")
            details = delta.get("stop_details") or {}
            self._detail = reason if self._stop == "discard" else string(details.get("category")) or self._detail

    def _waive(self) -> None:
        """Anthropic reports usage for a refusal that comes before any output, but does not bill it."""
        if self._stop == "refusal" and self._usage and not self._drafts and self.request.model.first_party:
            self._usage = msgspec.structs.replace(self._usage, billed=0.0)

    def _count(self, usage: Json | None) -> None:
        counts = self._counts
        counts |= {name: value for name, value in (usage or {}).items() if value is not None}
        self._service = string(counts.get("speed"))
        write = count(counts.get("cache_creation_input_tokens"))
        split = counts.get("cache_creation")
        long = count(split.get("ephemeral_1h_input_tokens")) if split else write if self.request.cache.long else 0
        reported = Usage(
            uncached=count(counts.get("input_tokens")) or 0,
            read=count(counts.get("cache_read_input_tokens")),
            write=write,
            write_long=min(long or 0, write or 0),
            output=count(counts.get("output_tokens")) or 0,
            searches=count((counts.get("server_tool_use") or {}).get("web_search_requests")) or 0,
        )
        self._usage = reported if reported.prompt else None
