"""Chat Completions, as vLLM, Ollama, llama.cpp, LiteLLM and OpenRouter speak it."""

import re

import msgspec

from agent.messages import Block, Image, Json, Text, Thinking, ToolCall, ToolResult
from agent.model import Extra
from agent.provider import Request, Stop
from agent.providers import encoding
from agent.providers.decoding import DONE, Decoder, PartialBlock, arguments, count, inclusive_usage, is_object, string
from agent.providers.effort import leading_effort
from agent.providers.errors import classify

PATH = "/chat/completions"

_REASONING_FIELDS = ("reasoning_content", "reasoning")
_OTHER_READ_COUNTS = ("prompt_cache_hit_tokens", "cached_tokens")  # DeepSeek's and Moonshot's
_STOPS: dict[str, Stop] = {
    "length": "length",
    "max_tokens": "length",
    "model_length": "window",
    "model_context_window_exceeded": "window",
    "content_filter": "refusal",
    "sensitive": "refusal",
}
_FAILED = re.compile(r"error|fail|abort|cancel|time.?out|insufficient|overload|unavailable|malformed", re.IGNORECASE)
_FOREIGN_SIGNATURE = {"google": {"thought_signature": "skip_thought_signature_validator"}}  # Gemini's own stand-in


def encode(request: Request) -> Json:
    model = request.model
    body: Json = {"model": model.id}
    if request.tools:
        body["tools"] = [
            {"type": "function", "function": {"name": t.name, "description": t.description, "parameters": t.schema}}
            for t in request.tools
        ]
    body["messages"] = _messages(request)
    if effort := leading_effort(request):
        body["reasoning_effort"] = effort
    # OpenAI's reasoning models reject the older name, and Ollama knows no other.
    limit = "max_completion_tokens" if model.thinking == "reasoning" or not model.takes("max_tokens") else "max_tokens"
    if model.takes("output_limit") or request.purpose == "refresh":
        body[limit] = 1 if request.purpose == "refresh" else request.max_output
    if "cache_key" in model.extras and request.cache.key and model.takes("cache_key"):
        body["prompt_cache_key"] = request.cache.key
    if "kept_thinking" in model.extras:  # Z.ai would drop earlier reasoning, and send each call only once it is whole
        body |= {"thinking": {"type": "enabled", "clear_thinking": False}, "tool_stream": True}
    body["stream"] = True
    if model.takes("stream_usage"):
        body["stream_options"] = {"include_usage": True}
    return body


def _messages(request: Request) -> list[Json]:
    # Only a content part takes a marker, so where there are markers all input is parts. Elsewhere text is one string,
    # which every chat template takes.
    marker = encoding.cache_control(request) if request.model.cache.style == "markers" else None
    messages: list[Json] = []
    marked: list[Json] = []
    last: Json | None = None
    if system := [_part(Text(section)) for section in encoding.sections(request)]:
        messages.append({"role": "system", "content": system if marker else _plain(system)})
        marked += encoding.marked_sections(request, system)
    for role, blocks, ends, _ in encoding.turns(request):
        if role == "assistant":
            messages.append(_assistant(blocks, request.model.extras))
            if ends and last:
                marked.append(last)
            continue
        said: list[Json] = []
        for at, block in enumerate(blocks):
            if type(block) is ToolResult:
                text = encoding.flagged_text(block)
                last = {"type": "text", "text": text}
                messages.append({"role": "tool", "tool_call_id": block.call_id, "content": [last] if marker else text})
                if block.images:  # a tool message holds only text
                    said += map(_part, encoding.images_apart(block))
            else:
                said.append(_part(block))
            last = said[-1] if said else last
            if last and at in ends:
                marked.append(last)
        if said:
            if not request.model.takes("user_after_results") and type(blocks[0]) is ToolResult:
                messages.append({"role": "assistant", "content": "I have the results."})
            messages.append({"role": "user", "content": said if marker else _plain(said)})
    if marker:
        for part in marked:
            part["cache_control"] = marker
    return messages


def _part(block: Block) -> Json:
    if isinstance(block, Image):
        return {"type": "image_url", "image_url": {"url": encoding.data_url(block)}}
    assert isinstance(block, Text)
    return {"type": "text", "text": block.text}


def _plain(parts: list[Json]) -> str | list[Json]:
    return "\n\n".join(part["text"] for part in parts) if all("text" in part for part in parts) else parts


def _assistant(blocks: list[Block], extras: tuple[Extra, ...]) -> Json:
    message: Json = {"role": "assistant", "content": ""}
    thought: list[Json] = []  # for a server that sent it among the content
    if "reasoning_field" in extras:
        message["reasoning_content"] = ""
    for block in blocks:
        if type(block) is ToolCall:
            call = {"id": block.id, "type": "function", "function": {"name": block.name, "arguments": block.arguments}}
            message.setdefault("tool_calls", []).append(call)
            if replay := block.replay:
                if "extra_content" in replay:  # Gemini's signature
                    call["extra_content"] = replay["extra_content"]
                if "field" in replay:  # DeepSeek wants the field beside calls, also once a rewrite has emptied it
                    message.setdefault(replay["field"], "")
        elif type(block) is Text:
            message["content"] += f"\n\n{block.text}" if message["content"] else block.text
        elif type(block) is Thinking and (replay := block.replay) and replay.get("type") == "chat":
            if replay.get("field") == "content":
                thought = [{"type": "thinking", "thinking": [_part(Text(block.text))]}] if block.text else []
            else:
                message |= replay.get("signed") or ({replay["field"]: block.text} if replay["field"] else {})
    if "call_signatures" in extras and "tool_calls" in message:
        message["tool_calls"][0].setdefault("extra_content", _FOREIGN_SIGNATURE)  # only a reply's first call has one
    if thought:
        message["content"] = [*thought, *([_part(Text(message["content"]))] if message["content"] else [])]
    elif not message["content"]:
        message["content"] = None  # gateways turn an empty string into an empty block, which Claude rejects
    return message


class ChatDecoder(Decoder):
    def __init__(self, request: Request) -> None:
        super().__init__(request)
        self._text: PartialBlock | None = None
        self._thinking: PartialBlock | None = None
        self._call: PartialBlock | None = None
        self._calls: dict[object, PartialBlock] = {}
        self._field = ""  # the name under which this server sends reasoning
        self._signed: dict[str, list[Json]] = {"reasoning_details": [], "thinking_blocks": []}

    def _event(self, event: Json) -> None:
        if event is DONE:
            self.ended = self.ended or self.began  # some servers give no finish reason
            return
        if event.get("error") or event.get("object") == "error":
            raise classify(200, event)
        self._served, self._id = string(event.get("model")) or self._served, string(event.get("id")) or self._id
        choice = event["choices"][0] if event.get("choices") else {}
        if delta := choice.get("delta") or choice.get("message"):
            self._delta(delta)
        if usage := event.get("usage") or choice.get("usage"):
            with self._counting():
                self._count(usage, event.get("timings") or {})
        reason = string(choice.get("finish_reason"))
        if choice.get("error") or _FAILED.search(reason):
            raise classify(200, choice.get("error") or f"the reply was stopped: {reason}")
        if reason:
            self._stop = _STOPS.get(reason, self._stop)
            self._begin()
            self.ended = True

    def _whole(self, body: Json) -> None:
        self._event(body)
        self._event(DONE)

    def _delta(self, delta: Json) -> None:
        for name in _REASONING_FIELDS:
            if delta.get(name) is not None:
                self._field = self._field or name
                if delta[name] and name == self._field:
                    self._add(self._thought(), delta[name])
        for name, fragments in self._signed.items():
            if delta.get(name):
                self._thought()
                fragments += delta[name]
        for part in _as_parts(delta.get("content") or delta.get("refusal")):
            if part.get("type") == "thinking":
                self._field = self._field or "content"
                for inner in _as_parts(part.get("thinking")):
                    self._add(self._thought(), inner.get("text"))
            elif text := part.get("text"):
                self._text = self._text or self._open("text")
                self._add(self._text, text)
        if delta.get("refusal"):
            self._stop = "refusal"
        for fragment in delta.get("tool_calls") or ():
            self._call_fragment(fragment)

    def _thought(self) -> PartialBlock:
        self._thinking = self._thinking or self._open("thinking")
        return self._thinking

    def _call_fragment(self, fragment: Json) -> None:
        function = fragment.get("function") or {}
        index, call_id = fragment.get("index"), string(fragment.get("id"))
        name, text = string(function.get("name")), arguments(function.get("arguments"))
        draft = self._calls.get(call_id, self._call) if index is None else self._calls.get(index)
        if draft is None or (name and _starts_another(draft, call_id, name, text)):
            draft = self._open("call", call_id, name)
        self._call = self._calls[call_id or None if index is None else index] = draft
        draft.id, draft.name = draft.id or call_id, draft.name or name
        if fragment.get("extra_content"):
            draft.replay["extra_content"] = fragment["extra_content"]
        self._add(draft, text)

    def _count(self, usage: Json, timings: Json) -> None:
        details = usage.get("prompt_tokens_details") or {}
        reads = (details.get("cached_tokens"), *map(usage.get, _OTHER_READ_COUNTS), timings.get("cache_n"))
        writes = (details.get("cache_write_tokens"), usage.get("cache_creation_input_tokens"))
        read, write = (count(next((n for n in stated if n is not None), None)) for stated in (reads, writes))
        prompt = count(usage.get("prompt_tokens")) or 0
        # xAI counts reasoning in the total only.
        output = max(count(usage.get("completion_tokens")) or 0, (count(usage.get("total_tokens")) or 0) - prompt)
        if reported := inclusive_usage(prompt, read, write, output, usage.get("cost")):
            long = self.request.cache.long and self.request.model.cache.long_lifetime_s
            self._usage = msgspec.structs.replace(reported, write_long=write) if long and write else reported

    def _blocks(self, drafts: list[PartialBlock]) -> tuple[Block, ...]:
        if self._thinking:
            signed = {name: _merged(fragments) for name, fragments in self._signed.items() if fragments}
            self._thinking.replay = {"type": "chat"} | ({"signed": signed} if signed else {"field": self._field})
        if self._field == "reasoning_content" and not any(self._signed.values()):
            for draft in drafts:
                if draft.kind == "call":
                    draft.replay["field"] = self._field
        return super()._blocks(sorted(drafts, key=lambda draft: draft.kind != "thinking"))


def _as_parts(content: object) -> list[Json]:
    """Mistral sends a list of parts, thinking among them, where others send text."""
    return content if isinstance(content, list) else [{"text": content}]


def _starts_another(draft: PartialBlock, call_id: str, name: str, text: str) -> bool:
    """Some servers give all calls one index, and others repeat the name, or a new id, on every fragment."""
    if draft.name and name != draft.name:
        return True
    opens = text.lstrip().startswith("{") or (not text and call_id not in ("", draft.id))
    return opens and is_object("".join(draft.parts))


def _merged(fragments: list[Json]) -> list[Json]:
    """Reasoning blocks of OpenRouter and LiteLLM, put together again. A signature closes its block."""
    runs: list[list[Json]] = []
    for fragment in fragments:
        before = runs[-1][-1] if runs else None
        same = before and all(before.get(name) == fragment.get(name) for name in ("type", "index"))
        if before and same and not before.get("signature") and "data" not in fragment:
            runs[-1].append(fragment)
        else:
            runs.append([fragment])
    blocks = []
    for run in runs:
        block = {name: value for fragment in run for name, value in fragment.items() if value is not None}
        for name in block.keys() & {"text", "summary", "thinking"}:
            *earlier, final = (fragment.get(name) or "" for fragment in run)
            repeats = block.get("signature") and final == "".join(earlier)  # LiteLLM may send all of it again
            block[name] = final if repeats else "".join([*earlier, final])
        blocks.append(block)
    return blocks
