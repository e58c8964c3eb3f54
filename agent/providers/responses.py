"""OpenAI's Responses protocol, with nothing stored on the server."""

import msgspec

from agent.messages import Block, Image, Json, Text, Thinking, ToolCall, ToolResult
from agent.model import Model
from agent.provider import Request, Stop
from agent.providers import encoding, web_search
from agent.providers.decoding import Decoder, Kind, PartialBlock, arguments, count, inclusive_usage, sources, string
from agent.providers.effort import leading_effort
from agent.providers.errors import classify
from agent.text import one_line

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


def encode(request: Request) -> Json:
    model = request.model
    body: Json = {"model": model.id, "store": False}
    if request.tools:
        body["tools"] = _tools(request)
    if model.cache.style != "breakpoints" and (system := encoding.sections(request)):
        body["instructions"] = "\n\n".join(system)
    body["input"] = _input(request)
    reasons = model.first_party and model.thinking
    reasoning: Json = {"summary": "auto"} if reasons and model.takes("thinking_summaries") else {}
    if effort := leading_effort(request):
        reasoning["effort"] = effort
    if reasoning:
        body["reasoning"] = reasoning
    if reasons and model.takes("encrypted_reasoning"):
        body["include"] = ["reasoning.encrypted_content"]  # OpenAI's default; a reseller may still wait to be asked
    if model.terse and model.takes("verbosity"):
        body["text"] = {"verbosity": "low"}
    if request.purpose == "search":
        body |= {"tools": [web_search.TOOLS["responses"]], "include": ["web_search_call.action.sources"]}
        if model.takes("search_limit"):
            body["max_tool_calls"] = web_search.MOST_SEARCHES
    if model.first_party and request.cache.key and model.takes("cache_key"):
        body["prompt_cache_key"] = request.cache.key
    if model.service != "standard":
        body["service_tier"] = model.service
    if request.purpose != "refresh":
        if model.takes("output_limit"):
            body["max_output_tokens"] = max(request.max_output, _LEAST_OUTPUT)
        body["stream"] = True
    if options := _cache_options(request):
        body["prompt_cache_options"] = options
    return body


def _tools(request: Request) -> list[Json]:
    tools: list[Json] = [
        {"type": "function", "name": t.name, "description": t.description, "parameters": t.schema, "strict": False}
        for t in request.tools
    ]
    if request.model.takes("bare_tools"):
        return tools
    return [{"type": "namespace", "name": "plimsoll", "description": "The agent's tools.", "tools": tools}]


def _cache_options(request: Request) -> Json:
    model = request.model
    options: Json = {"prewarm": True} if request.purpose == "refresh" else {}
    if model.cache.style == "breakpoints" and model.takes("cache_options"):
        if request.cache.previous_response and model.takes("diagnostics"):
            options["comparison_response_id"] = request.cache.previous_response
        if _is_dead_end(request) and model.takes("breakpoints"):
            options["mode"] = "explicit"
    return options


def _is_dead_end(request: Request) -> bool:
    """Nothing will extend it, so the automatic breakpoint would pay to write its tail for no one."""
    return request.purpose in ("checkpoint", "aside", "search")


def _input(request: Request) -> list[Json]:
    # Only a content part takes a breakpoint, so where there are breakpoints all input is parts, marked or not.
    in_parts = request.model.cache.style == "breakpoints"
    items: list[Json] = []
    marked: list[Json] = []
    last: Json | None = None
    if in_parts and (system := [_part(Text(section)) for section in encoding.sections(request)]):
        items.append({"role": "developer", "content": system})
        marked += system
    for role, blocks, ends, then_effort in encoding.turns(request):
        said: list[Json] = []
        if role == "assistant":
            items += _output_items(blocks, request.model)
            marked += [last] if last and ends else []
            continue
        for at, block in enumerate(blocks):
            if type(block) is ToolResult:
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
        if then_effort:
            items.append({"type": "configuration_update", "reasoning": {"effort": then_effort}})
    if in_parts and request.model.takes("breakpoints"):
        for part in [part for part in marked if part is not last or _is_dead_end(request)][-_EXPLICIT_BREAKPOINTS:]:
            part["prompt_cache_breakpoint"] = {"mode": "explicit"}
    return items


def _part(block: Block) -> Json:
    if isinstance(block, Image):
        return {"type": "input_image", "image_url": encoding.data_url(block), "detail": "auto"}
    assert isinstance(block, Text)
    return {"type": "input_text", "text": block.text}


def _output_items(blocks: list[Block], model: Model) -> list[Json]:
    """OpenAI sets reasoning aside when an item ahead of it has changed, so each goes back with its id and status.

    But an id needs the reasoning item that it followed, so it stays out where a rewrite has dropped that.
    """
    whole = model.first_party and model.takes("item_ids")
    items: list[Json] = []
    reasoning = [None]
    for block in blocks:
        assert isinstance(block, Text | Thinking | ToolCall)
        replay = block.replay or {}
        names = ("status", "id") if replay.get("follows") in reasoning else ("status",)
        identity = _kept(replay, *names) if whole else {}
        if type(block) is ToolCall:
            call = {"type": "function_call", "call_id": block.id, "name": block.name, "arguments": block.arguments}
            call |= {"status": "completed"} if whole else {}  # also for a call that was logged without one
            items.append(call | _kept(replay, "namespace", "caller") | identity)
        elif type(block) is Text:
            parts = [{"type": "output_text", "text": block.text, "annotations": []}]
            said: Json = {"content": parts} | identity if "id" in identity else {"content": block.text}
            items.append({"type": "message", "role": "assistant"} | said | _kept(replay, "phase"))
        elif replay.get("type") == "reasoning" and ("encrypted_content" in replay or not model.first_party):
            reasoning.append(replay.get("id"))
            sealed = "encrypted_content" if "encrypted_content" in replay else "id"
            items.append(_kept(replay, "type", "content", sealed) | {"summary": replay["summary"]} | identity)
    return items


def _kept(item: Json, *names: str) -> Json:
    return {name: item[name] for name in names if item.get(name)}


class ResponsesDecoder(Decoder):
    """Deltas serve the screen. The reply is made of the finished items, wherever the server gives them."""

    def __init__(self, request: Request) -> None:
        super().__init__(request)
        self._at: dict[object, PartialBlock] = {}  # by position, item id and call id, since each is missing somewhere
        self._latest: dict[Kind, PartialBlock] = {}
        self._searches: set[str] = set()  # the ids of the calls that are charged for
        self._reasoning: Json = {}  # the latest reasoning item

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
        if item["type"] == "web_search_call" and (action := item.get("action") or {}).get("type") == "search":
            self._searches.add(item["id"])
            self._found |= sources(action.get("sources"))
        if not (kind := _KINDS.get(item["type"])):
            return
        known = (self._at.get(key) for key in (index, item.get("id"), item.get("call_id")))
        draft = next((draft for draft in known if draft and draft.kind == kind), None) or self._new(kind, item, index)
        content = item.get("content") or []
        if kind == "call":
            draft.id, draft.name = string(item.get("call_id")), string(item["name"])
            text, draft.replay = arguments(item.get("arguments")), _kept(item, "namespace", "caller")
        elif kind == "text":
            text = "".join(part.get("text") or part.get("refusal") or "" for part in content)
            draft.replay = _kept(item, "phase")
            self._cited |= sources([note for part in content for note in part.get("annotations") or ()])
            if any(part.get("type") == "refusal" for part in content):
                self._stop = "refusal"
        else:
            summary = item.get("summary") or []
            text = "\n\n".join(part["text"] for part in summary or content)
            draft.replay = {"type": "reasoning", "summary": summary} | _kept(item, "content", "encrypted_content", "id")
            self._reasoning = item
        if self.request.model.first_party:
            draft.replay |= {name: string(value) for name, value in _kept(item, "id", "status").items()}
            if kind != "thinking" and self._reasoning.get("id"):
                draft.replay["follows"] = string(self._reasoning["id"])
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
        for item in body.get("output") or ():  # Azure may seal its reasoning only here
            if item.get("encrypted_content") and (draft := self._at.get(item.get("id"))) and draft.replay:
                draft.replay.setdefault("encrypted_content", item["encrypted_content"])
        self._served, self._id = string(body.get("model")), string(body.get("id"))
        self._miss = string((body.get("prompt_cache_diagnostics") or {}).get("reason"))
        reasons = (one_line(string(each.get("reason"))) for each in body.get("input_transformations") or ())
        self._withheld = tuple(reason for reason in reasons if reason != "turn_boundary")  # that one is by design
        self._service, output = string(body.get("service_tier")), 0
        with self._counting():
            usage = body.get("usage") or {}
            details = usage.get("input_tokens_details") or {}
            output = count(usage.get("output_tokens")) or 0
            read, write = count(details.get("cached_tokens")), count(details.get("cache_write_tokens"))
            self._usage = inclusive_usage(count(usage.get("input_tokens")), read, write, output, usage.get("cost"))
        if self._usage and self._searches:
            self._usage = msgspec.structs.replace(self._usage, searches=len(self._searches))
        if body["status"] == "incomplete":
            self._detail = string((body.get("incomplete_details") or {}).get("reason"))
            self._stop = _STOPS.get(self._detail, "length")
        elif output >= self.request.max_output > 0 and not self.request.model.first_party:
            self._stop = "length"  # llama.cpp calls a reply that it cut off completed
        self._begin()
        self.ended = True
