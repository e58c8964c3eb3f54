"""OpenAI's Responses protocol, with nothing stored on the server."""

import msgspec

from agent.messages import Block, Image, Json, Text, Thinking, ToolCall, ToolResult
from agent.provider import Request, Stop
from agent.providers import encoding
from agent.providers.decoding import Decoder, Kind, PartialBlock, arguments, count, inclusive_usage, string
from agent.providers.errors import classify

PATH = "/responses"

_EXPLICIT_BREAKPOINTS = 3  # the fourth write is the automatic one, at the end of the prompt
_LEAST_OUTPUT = 16  # the API's own minimum
_KINDS: dict[str, Kind] = {"message": "text", "reasoning": "thinking", "function_call": "call"}
_FRAGMENTS: dict[str, Kind] = {
    "response.output_text.delta": "text",
    "response.refusal.delta": "text",
    "response.reasoning_summary_text.delta": "thinking",
    "response.reasoning_text.delta": "thinking",
    "response.function_call_arguments.delta": "call",
}
_STOPS: dict[str, Stop] = {"content_filter": "refusal", "steered": "pause"}  # any other reason cut the reply short


def encode(request: Request) -> bytes:
    model = request.model
    body: Json = {"model": model.id, "store": False}
    if request.tools:
        body["tools"] = [
            {"type": "function", "name": t.name, "description": t.description, "parameters": t.schema, "strict": False}
            for t in request.tools
        ]
    if model.cache.style != "breakpoints" and (system := encoding.sections(request)):
        body["instructions"] = "\n\n".join(system)
    body["input"] = _input(request)
    reasoning: Json = {"summary": "auto"} if model.first_party and model.thinking else {}
    if effort := encoding.effort(request):
        reasoning["effort"] = effort
    if reasoning:
        body["reasoning"] = reasoning
    if model.first_party and model.thinking:
        body["include"] = ["reasoning.encrypted_content"]  # OpenAI's default; a reseller may still wait to be asked
    if model.first_party and request.cache.key:
        body["prompt_cache_key"] = request.cache.key[:64]
    options: Json = {}
    if model.first_party and model.cache.style == "breakpoints" and request.cache.previous_response:
        options["comparison_response_id"] = request.cache.previous_response
    if model.cache.style == "breakpoints" and _is_dead_end(request):
        options["mode"] = "explicit"
    if request.purpose == "refresh":
        options["prewarm"] = True
    else:
        body |= {"max_output_tokens": max(request.max_output, _LEAST_OUTPUT), "stream": True}
    if options:
        body["prompt_cache_options"] = options
    return msgspec.json.encode(body)


def _is_dead_end(request: Request) -> bool:
    """Nothing will extend it, so the automatic breakpoint would pay to write its tail for no one."""
    return request.purpose in ("checkpoint", "aside")


def _input(request: Request) -> list[Json]:
    # Only a content part takes a breakpoint, so where there are breakpoints all input is parts, marked or not.
    in_parts = request.model.cache.style == "breakpoints"
    items: list[Json] = []
    marked: list[Json] = []
    last: Json | None = None
    if in_parts and (system := [_part(Text(section)) for section in encoding.sections(request)]):
        items.append({"role": "developer", "content": system})
        marked += system
    for role, blocks, ends in encoding.turns(request):
        said: list[Json] = []
        for at, block in enumerate(blocks):
            if role == "assistant":
                if item := _output_item(block, request.model.first_party):
                    items.append(item)
            elif type(block) is ToolResult:
                output: str | list[Json] = encoding.flagged_text(block)
                if in_parts or block.images:
                    output = [{"type": "input_text", "text": output}, *map(_part, block.images)]
                    last = output[-1]
                items.append({"type": "function_call_output", "call_id": block.call_id, "output": output})
            elif in_parts:
                # A message of its own, since the automatic breakpoint is found again only at the end of one.
                items.append({"role": "user", "content": [last := _part(block)]})
            else:
                said.append(_part(block))
            if last and at in ends:
                marked.append(last)
        if said:
            items.append({"role": "user", "content": said})
    if in_parts:
        for part in [part for part in marked if part is not last or _is_dead_end(request)][-_EXPLICIT_BREAKPOINTS:]:
            part["prompt_cache_breakpoint"] = {"mode": "explicit"}
    return items


def _part(block: Block) -> Json:
    if isinstance(block, Image):
        return {"type": "input_image", "image_url": encoding.data_url(block), "detail": "auto"}
    assert isinstance(block, Text)
    return {"type": "input_text", "text": block.text}


def _output_item(block: Block, first_party: bool) -> Json | None:
    if type(block) is ToolCall:
        item = {"type": "function_call", "call_id": block.id, "name": block.name, "arguments": block.arguments}
        return item | _kept(block.replay, "namespace", "caller") if block.replay else item
    if type(block) is Text:
        item = {"type": "message", "role": "assistant", "content": block.text}
        return item | _kept(block.replay, "phase") if block.replay else item
    replay = block.replay if type(block) is Thinking and block.replay else {}
    usable = replay.get("type") == "reasoning" and ("encrypted_content" in replay or not first_party)
    return replay if usable else None


def _kept(item: Json, *names: str) -> Json:
    return {name: item[name] for name in names if item.get(name)}


class ResponsesDecoder(Decoder):
    """Deltas serve the screen. The reply is made of the finished items, wherever the server gives them."""

    def __init__(self, request: Request) -> None:
        super().__init__(request)
        self._at: dict[object, PartialBlock] = {}  # by position, item id and call id, since each is missing somewhere
        self._latest: dict[Kind, PartialBlock] = {}

    def _event(self, event: Json) -> None:
        name = event.get("type", "")
        if kind := _FRAGMENTS.get(name):
            draft = self._at.get(event.get("item_id")) or self._at.get(event.get("output_index"))
            self._add(draft or self._latest.get(kind) or self._new(kind, {}), event["delta"])
        elif name == "response.output_item.added":
            if kind := _KINDS.get(event["item"]["type"]):
                self._new(kind, event["item"], event.get("output_index"))
        elif name == "response.output_item.done":
            self._finish(event["item"], event.get("output_index"))
        elif name == "response.reasoning_summary_part.added" and event.get("summary_index"):
            self._add(self._latest["thinking"], "\n\n")
        elif name in ("response.completed", "response.incomplete", "response.failed"):
            self._whole({"status": name.removeprefix("response.")} | event["response"])
        elif name == "error" or event.get("error"):
            raise classify(200, event)

    def _new(self, kind: Kind, item: Json, index: int | None = None) -> PartialBlock:
        draft = self._latest[kind] = self._open(kind, item.get("call_id"), item.get("name"))
        self._at |= {key: draft for key in (index, item.get("id"), item.get("call_id")) if key not in (None, "")}
        return draft

    def _finish(self, item: Json, index: int | None) -> None:
        if not (kind := _KINDS.get(item["type"])):
            return
        known = (self._at.get(key) for key in (index, item.get("id"), item.get("call_id")))
        draft = next((draft for draft in known if draft and draft.kind == kind), None) or self._new(kind, item, index)
        content = item.get("content") or []
        # No id goes back. With `store: false` some servers look it up and fail. Besides, an item with an id needs its
        # reasoning item, and the reverse, and a rewrite parts them.
        if kind == "call":
            draft.id, draft.name = string(item.get("call_id")), string(item["name"])
            text, draft.replay = arguments(item.get("arguments")), _kept(item, "namespace", "caller")
        elif kind == "text":
            text = "".join(part.get("text") or part.get("refusal") or "" for part in content)
            draft.replay = _kept(item, "phase")
            if any(part.get("type") == "refusal" for part in content):
                self._stop = "refusal"
        else:
            summary = item.get("summary") or []
            text = "\n\n".join(part["text"] for part in summary or content)
            kept = _kept(item, "content", "encrypted_content" if item.get("encrypted_content") else "id")
            draft.replay = {"type": "reasoning", "summary": summary} | kept
        if not draft.parts:
            self._add(draft, text)
        elif text:
            draft.parts = [text]

    def _whole(self, body: Json) -> None:
        if body.get("error") or body["status"] == "failed":
            raise classify(200, body.get("error"))
        if not self._drafts:
            for index, item in enumerate(body.get("output") or ()):
                self._finish(item, index)
        self._served, self._id = string(body.get("model")), string(body.get("id"))
        self._miss = string((body.get("prompt_cache_diagnostics") or {}).get("reason"))
        usage = body.get("usage") or {}
        details = usage.get("input_tokens_details") or {}
        output = count(usage.get("output_tokens")) or 0
        read, write = count(details.get("cached_tokens")), count(details.get("cache_write_tokens"))
        self._usage = inclusive_usage(count(usage.get("input_tokens")), read, write, output, usage.get("cost"))
        if body["status"] == "incomplete":
            self._detail = string((body.get("incomplete_details") or {}).get("reason"))
            self._stop = _STOPS.get(self._detail, "length")
        elif output >= self.request.max_output > 0 and not self.request.model.first_party:
            self._stop = "length"  # llama.cpp calls a reply that it cut off completed
        self._begin()
        self.ended = True
