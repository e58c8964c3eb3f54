"""One answer, written out in each dialect. Each writer returns the whole body and the events of its stream."""

from dataclasses import dataclass

import msgspec

from tests.fake.script import Say

_FRAGMENT = 48


@dataclass
class Answer:
    say: Say
    number: int
    model: str
    usage: object  # None to report none
    signature: str
    miss: str | None
    vendor: str
    flavour: str
    withheld: list = ()
    service: str = "default"

    @property
    def id(self):
        return f"reply_{self.number:06}"

    @property
    def calls(self):
        return [(f"call_{self.number:05}_{at}", call) for at, call in enumerate(self.say.calls)]


def _cut(text):
    return [text[at : at + _FRAGMENT] for at in range(0, len(text), _FRAGMENT)]


def frame(event):
    if isinstance(event, bytes):
        return b"data: " + event + b"\n\n"
    name = f"event: {event['type']}\n".encode() if "type" in event else b""
    return name + b"data: " + msgspec.json.encode(event) + b"\n\n"


def error_body(dialect, status, message, code=None, param=None):
    kinds = {401: "authentication", 403: "permission", 404: "not_found", 429: "rate_limit", 529: "overloaded"}
    error = {"type": f"{kinds.get(status, 'api' if status >= 500 else 'invalid_request')}_error", "message": message}
    if dialect == "messages":
        return {"type": "error", "error": error | ({"details": {"error_code": code}} if code else {})}
    return {"error": error | {"code": code, "param": param}}


def messages(answer):
    say, usage = answer.say, answer.usage
    blocks = []  # each with its empty form and its deltas
    if say.thinking is not None:
        deltas = [{"type": "thinking_delta", "thinking": part} for part in _cut(say.thinking)]
        deltas.append({"type": "signature_delta", "signature": answer.signature})
        whole = {"type": "thinking", "thinking": say.thinking, "signature": answer.signature}
        blocks.append((whole, {"thinking": "", "signature": ""}, deltas))
    pages = [{"url": url, "title": title} for url, title in say.pages]
    if pages:
        search = {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {}}
        blocks.append((search, {}, [{"type": "input_json_delta", "partial_json": '{"query": "q"}'}]))
        found = [page | {"type": "web_search_result", "encrypted_content": "sealed"} for page in pages]
        blocks.append(({"type": "web_search_tool_result", "tool_use_id": "srvtoolu_1", "content": found}, {}, []))
    if say.text:
        deltas = [{"type": "citations_delta", "citation": page} for page in pages[-1:]]
        deltas += [{"type": "text_delta", "text": part} for part in _cut(say.text)]
        blocks.append(({"type": "text", "text": say.text}, {"text": ""}, deltas))
    for call_id, call in answer.calls:
        deltas = [{"type": "input_json_delta", "partial_json": part} for part in _cut(call.arguments)]
        whole = {"type": "tool_use", "id": call_id, "name": call.name, "input": msgspec.Raw(call.arguments)}
        blocks.append((whole, {"input": {}}, deltas))
    reason = {
        "end": "tool_use" if say.calls else "end_turn",
        "length": "max_tokens",
        "window": "model_context_window_exceeded",
        "pause": "pause_turn",
        "refusal": "refusal",
        "discard": "schema_enforcement_failed",
    }[say.stop]
    closing = {"stop_reason": reason, "stop_details": {"category": "cyber"} if reason == "refusal" else None}
    opening = {"id": answer.id, "type": "message", "role": "assistant", "model": answer.model, "content": []}
    opening["diagnostics"] = answer.miss and {"cache_miss_reason": {"type": answer.miss}}
    counts = usage and {
        "input_tokens": usage.uncached,
        "cache_read_input_tokens": usage.read,
        "cache_creation_input_tokens": usage.write,
        "cache_creation": {
            "ephemeral_5m_input_tokens": usage.write - usage.write_long,
            "ephemeral_1h_input_tokens": usage.write_long,
        },
        "output_tokens": usage.output,
        "speed": "fast" if answer.service == "fast" else "standard",
    }
    events = [{"type": "message_start", "message": opening | {"usage": counts and counts | {"output_tokens": 1}}}]
    events.append({"type": "ping"})
    for index, (whole, empty, deltas) in enumerate(blocks):
        events.append({"type": "content_block_start", "index": index, "content_block": whole | empty})
        events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
        events.append({"type": "content_block_stop", "index": index})
    searched = {"server_tool_use": {"web_search_requests": 1}} if pages else {}
    final = usage and {"output_tokens": usage.output} | searched
    events.append({"type": "message_delta", "delta": closing, "usage": final})
    events.append({"type": "message_stop"})
    return opening | closing | {"content": [whole for whole, _, _ in blocks], "usage": counts}, events


def responses(answer):
    say, usage = answer.say, answer.usage
    items = []  # each with its empty form, and the name and text of its deltas
    if say.thinking is not None:
        item = {"type": "reasoning", "summary": [{"type": "summary_text", "text": say.thinking}]}
        empty = {"summary": [], "encrypted_content": "partial"}
        items.append((item | {"encrypted_content": answer.signature}, empty, "reasoning_summary_text", say.thinking))
    if say.pages:
        action = {"type": "search", "sources": [{"type": "url", "url": url} for url, _ in say.pages]}
        items.append(({"type": "web_search_call", "action": action}, {"action": None}, "", ""))
    if say.text:
        cited = [{"type": "url_citation", "url": url, "title": title} for url, title in say.pages[-1:]]
        content = [{"type": "output_text", "text": say.text, "annotations": cited}]
        item = {"type": "message", "role": "assistant", "content": content}
        phase = "commentary" if say.calls else "final_answer"
        items.append((item | {"phase": phase}, {"content": []}, "output_text", say.text))
    for call_id, call in answer.calls:
        item = {"type": "function_call", "call_id": call_id, "name": call.name, "arguments": call.arguments}
        items.append((item, {"arguments": ""}, "function_call_arguments", call.arguments))
    body = {"id": answer.id, "object": "response", "model": answer.model, "status": "in_progress", "output": []}
    events = [{"type": "response.created", "response": dict(body)}]
    for index, (item, empty, name, text) in enumerate(items):
        item["id"] = f"item_{answer.number}_{index}" + "_reasoned" * (index > 0 and say.thinking is not None)
        item |= {} if item["type"] == "reasoning" else {"status": "completed"}
        where = {"output_index": index, "item_id": item["id"]}
        events.append({"type": "response.output_item.added", "output_index": index, "item": item | empty})
        events += [{"type": f"response.{name}.delta", "delta": part} | where for part in _cut(text)]
        events.append({"type": "response.output_item.done", "output_index": index, "item": item})
    reason = {"length": "max_output_tokens", "window": "max_output_tokens", "refusal": "content_filter"}.get(say.stop)
    body |= {
        "status": "incomplete" if reason else "completed",
        "incomplete_details": reason and {"reason": reason},
        "output": [item for item, *_ in items],
        "prompt_cache_diagnostics": answer.miss and {"type": "cache_miss", "reason": answer.miss},
        "service_tier": "priority" if answer.service == "fast" else answer.service,
        "input_transformations": answer.withheld,
        "usage": usage and {"input_tokens": usage.prompt, "output_tokens": usage.output},
    }
    if usage:
        body["usage"]["input_tokens_details"] = _details(answer)
        body["usage"]["total_tokens"] = usage.prompt + usage.output
    return body, [*events, {"type": f"response.{body['status']}", "response": body}]


def _details(answer):
    if answer.vendor:
        return {"cached_tokens": answer.usage.read, "cache_write_tokens": answer.usage.write}
    return None if answer.flavour == "bare" else {"cached_tokens": answer.usage.read}


def chat(answer):
    say, usage = answer.say, answer.usage
    field = "reasoning" if answer.flavour in ("vllm", "ollama", "openrouter") else "reasoning_content"
    deltas = [{"role": "assistant", "content": ""} | ({field: ""} if answer.flavour == "deepseek" else {})]
    deltas += [{field: part} for part in _cut(say.thinking or "")]
    if say.thinking and answer.vendor == "anthropic":
        name, kind, key = ("thinking_blocks", "thinking", "thinking")
        if answer.flavour == "openrouter":
            name, kind, key = ("reasoning_details", "reasoning.text", "text")
        for delta in deltas[1:]:
            delta[name] = [{"type": kind, key: delta[field]}]
        deltas.append({name: [{"type": kind, "signature": answer.signature}]})
    deltas += [{"content": part} for part in _cut(say.text)]
    if answer.flavour == "mistral":
        deltas = [{"content": [{"type": "thinking", "thinking": [{"type": "text", "text": say.thinking or ""}]}]}]
        deltas += [{"content": [{"type": "text", "text": part}]} for part in _cut(say.text)]
    calls = []
    for index, (call_id, call) in enumerate(answer.calls):
        opening = {"index": index, "id": call_id, "type": "function"}
        calls.append(opening | {"function": {"name": call.name, "arguments": call.arguments}})
        deltas.append({"tool_calls": [opening | {"function": {"name": call.name, "arguments": ""}}]})
        deltas += [{"tool_calls": [{"index": index, "function": {"arguments": p}}]} for p in _cut(call.arguments)]
    reasons = {"length": "length", "window": "length", "refusal": "content_filter"}
    reason = reasons.get(say.stop, "tool_calls" if calls else "stop")
    head = {"id": answer.id, "object": "chat.completion.chunk", "model": answer.model}
    events = [head | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]} for delta in deltas]
    events.append(head | {"choices": [{"index": 0, "delta": {}, "finish_reason": reason}]})
    counts = usage and {"prompt_tokens": usage.prompt, "completion_tokens": usage.output}
    if usage:
        counts["prompt_tokens_details"] = _details(answer)
        events.append(head | {"choices": [], "usage": counts})
    message = {"role": "assistant", "content": say.text, "tool_calls": calls}
    body = head | {"choices": [{"index": 0, "message": message, "finish_reason": reason}], "usage": counts}
    return body, [*events, b"[DONE]"]


WRITERS = {"messages": messages, "responses": responses, "chat": chat}
